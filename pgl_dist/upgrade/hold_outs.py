"""How earlier releases held edges out, and stored them.

They drew pairs by their positions, and a held-out pair could keep its other relations and the arc
that leads back. What they called holdout_by=time is now `latest`.
"""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgl_dist.config.run import RunKeys
from pgl_dist.data.load import load_dataset
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.evaluation.held_out import HeldOut
from pgl_dist.evaluation.holdout import latest_edges, listed_edges
from pgl_dist.evaluation.link_folder import LINKS, LINKS_FORMAT
from pgl_dist.evaluation.links import MOST_EDGES, LinkTest, draw_test
from pgl_dist.graph.graph import Graph, arc_sources, link_keys, with_arcs
from pgl_dist.graph.relations import with_records
from pgl_dist.ranking.relation import Relation, choose_relation
from pgl_dist.runs.run import Run
from pgl_dist.sampling.keys import generator
from pgl_dist.storage.versions import read_versioned
from pgl_dist.training.trainer import Inputs
from pgl_dist.upgrade.earlier import Earlier, earlier_fingerprint, named_adjacencies

_PROTOCOL = (
    "The test pairs are those that an earlier release held out. Training may hold their other "
    "relations and reverse arcs, and an input run may have trained on them."
)


def has_its_edges(earlier: Earlier, graph: Graph) -> bool:
    """For a run that is no GNN, whether `graph` is the data that it was trained on."""
    try:
        return _is_its_data(earlier, graph, earlier_hold_out(graph, earlier.keys))
    except UserError:
        return False


def resumed_hold_out(
    earlier: Earlier, config: RunKeys, inputs: Inputs, group: Group
) -> tuple[RunKeys, Inputs]:
    """With the edges held out as when the run began. Other data is refused."""
    if earlier.is_gnn and config.task != "link":
        return config, inputs
    if getattr(config, "holdout_by", None) == "time" == earlier.keys.get("holdout_by"):
        config = config.changed(holdout_by="latest")  # the job is given as it began
    graph = group.first_on_each_host(lambda: load_dataset(config, inputs.graph))
    held = earlier_hold_out(graph, config.model_dump())
    if not earlier.is_gnn and not _is_its_data(earlier, graph, held):
        raise UserError(
            f"The run in {earlier.path} began on other data, so it cannot be resumed on this. "
            "Give it the data that it began with, or start a new run with init_from= set to it."
        )
    return config, replace(inputs, held_out=held)


def earlier_hold_out(graph: Graph, keys: Mapping[str, Any]) -> HeldOut:
    """`keys` are a run's, as it stored them or in today's form."""
    known, test = _split(graph, keys)
    trained_on, valid = known, None
    if keys.get("task") == "link" and keys.get("valid_holdout"):
        share = min(keys["valid_holdout"], MOST_EDGES / known.num_edges)
        changes = {"holdout": share, "test_edges": None, "seed": keys["seed"] + 1}
        trained_on, valid = _split(known, {**keys, **changes})
    if test and keys["trainer"] == "recommender":
        test = _within_relation(test, known)
    return HeldOut(known, trained_on, test, valid, {"links": _PROTOCOL} if test else {})


def earlier_link_test(run: Run) -> LinkTest | None:
    """Its links/ has no checksums, and in format 1 no `wanted` or relation."""
    path = run.path / LINKS / "test.npz"
    if not (run.config.get("holdout") or run.config.get("test_edges")):
        return None
    relation = read_versioned(path.with_name("links.json"), LINKS_FORMAT).get("relation")
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = {"wanted": np.empty((0, 2), np.int32), **stored}
        test = LinkTest(**arrays, relation=relation)
        if any(rows.max(initial=0) >= len(run.ids) for rows in arrays.values()):
            raise ValueError("it does not hold rows of this run")
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    if run.config.trainer == "recommender" and run.training_graph:
        return _within_relation(test, run.training_graph)
    return test


def _within_relation(test: LinkTest, known: Graph) -> LinkTest:
    """A recommender scores only its own relation's pairs, and only from their sources."""
    relation = choose_relation(known, {}, test.relation)
    return draw_test(known, test.wanted, relation, generator(0, "holdout"))


def _is_its_data(earlier: Earlier, graph: Graph, held: HeldOut) -> bool:
    if earlier.format == 1 and earlier.fingerprint == earlier_fingerprint(held.known):
        return True
    wanted = held.test.wanted if held.test and not _draws_from_all(earlier.keys) else None
    relations = named_adjacencies(graph, earlier.keys)
    return earlier.fingerprint == earlier_fingerprint(graph, wanted, *relations)


def _draws_from_all(keys: Mapping[str, Any]) -> bool:
    by_time = keys.get("holdout_by", "random") != "random"
    return not (by_time or keys.get("test_edges") or keys.get("target_relation"))


def _split(graph: Graph, keys: Mapping[str, Any]) -> tuple[Graph, LinkTest | None]:
    if not (keys.get("holdout") or keys.get("test_edges")):
        return graph, None
    relation, random = choose_relation(graph, keys), generator(keys["seed"], "holdout")
    if _draws_from_all(keys):
        arcs, pair_of_arc = _pairs(Relation(graph, None, None, None))
        held = np.zeros(pair_of_arc.max() + 1, bool)
        held[random.choice(len(held), round(keys["holdout"] * len(held)), replace=False)] = True
        arcs = arcs[held[pair_of_arc]]
        return _without(graph, arcs, None, ordered=False), draw_test(graph, arcs, relation, random)
    if keys.get("test_edges"):
        arcs = listed_edges(relation, keys).arcs
    elif keys["holdout_by"] != "random":
        arcs = latest_edges(relation, keys["holdout"]).arcs
    else:
        arcs, pair_of_arc = _pairs(relation)
        count = pair_of_arc.max() + 1
        held = random.permutation(count) < round(keys["holdout"] * count)
        arcs = arcs[held[pair_of_arc]]
    known = _without(graph, arcs[arcs[:, 1] >= 0], relation.label, ordered=graph.directed)
    return known, draw_test(graph, arcs, relation, generator(keys["seed"], "holdout", 1))


def _pairs(relation: Relation) -> tuple[np.ndarray, np.ndarray]:
    """The relation's arcs but for loops, and the position of each one's pair."""
    graph = relation.own_graph
    arcs = np.column_stack([arc_sources(graph), graph.neighbors])
    arcs = arcs[relation.holds(*arcs.T) & (arcs[:, 0] != arcs[:, 1])]
    pairs = link_keys(*arcs.T)
    return arcs, np.unique(pairs, return_inverse=True)[1]


def _without(graph: Graph, arcs: np.ndarray, label: str | None, *, ordered: bool) -> Graph:
    records = graph.records
    pairs = link_keys(*arcs.T, ordered=ordered)
    if records is None:
        every = link_keys(arc_sources(graph), graph.neighbors, ordered=ordered)
        return with_arcs(graph, ~np.isin(every, pairs))
    held = np.isin(link_keys(records.sources, records.targets, ordered=ordered), pairs)
    if label is not None:
        held &= records.in_relations([label])
    return with_records(graph, records.take(~held))
