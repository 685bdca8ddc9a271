"""Small logs of users and items, and plain references for lists and their scores."""

import math

import numpy as np

import pgl_dist

TYPES = ["user", "item"]


def taste_log(users=120, items=80, each=12, groups=4, seed=0):
    """[edges, 2]. Most of a user's items are of its own group, and low items are more popular."""
    random = np.random.default_rng(seed)
    alike = np.arange(users)[:, None] % groups == np.arange(items) % groups
    appeal = 3 * alike - 0.5 * np.log1p(np.arange(items)) + random.gumbel(size=(users, items))
    chosen = np.argsort(-appeal, axis=1)[:, :each]
    return np.column_stack([np.repeat(np.arange(users), each), chosen.ravel()])


def log_graph(edges, **keys):
    return pgl_dist.load_graph(np.asarray(edges), node_types=TYPES, **keys)


def csv_text(rows, header="user,item"):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def plain_list(scores, candidates, top):
    """The best of `candidates` by `scores`. A tie goes to the lower one."""
    return sorted(candidates, key=lambda target: (-scores[target], target))[:top]


def plain_metrics(lists, wanted):
    """Recall@20 and NDCG@20. Both arguments are by source."""
    recalls, ndcgs = [], []
    for source, targets in wanted.items():
        places = [n for n, target in enumerate(lists.get(source, [])[:20]) if target in targets]
        ideal = sum(1 / math.log2(n + 2) for n in range(min(20, len(targets))))
        recalls.append(len(places) / len(targets))
        ndcgs.append(sum(1 / math.log2(n + 2) for n in places) / ideal)
    return {"recall@20": np.mean(recalls), "ndcg@20": np.mean(ndcgs)}


def by_source(rows):
    """The targets of each source, in order, from pairs or from rows of `recommend`."""
    lists = {}
    for row in rows:
        lists.setdefault(row[0], []).append(row[1 if len(row) == 2 else 2])
    return lists
