"""Small knowledge graphs, and a NumPy twin of their step."""

import numpy as np

import pgl_dist
from pgl_dist._native.knowledge import MOST_ANSWERS, Sampler
from pgl_dist.distributed.group import Group
from pgl_dist.models.knowledge.scoring import MODELS
from pgl_dist.models.knowledge.step import EPSILON, RELATION_RATE, SQUARES, StepPlan
from pgl_dist.models.knowledge.triples import Triples
from pgl_dist.tables.sharding import Sharding
from pgl_dist.tables.store import TableSpec

# Keys that spare a test the tuning.
QUICK = {"embed_size": 32, "epoch": 12, "penalty": 0.01, "learning_rate": 0.3, "threads": 1}


def train(dataset, output="run", **keys):
    return pgl_dist.train("knowledge_graph", dataset=dataset, output=output, **{**QUICK, **keys})


def town_triples(people=240, towns=12, seed=0):
    """People live in a town, work in its firms, know others there, and are of its country."""
    random, rows = np.random.default_rng(seed), []
    for town in range(towns):
        rows.append((f"town{town}", "lies_in", f"land{town % 4}"))
        rows += [(f"firm{town}_{k}", "based_in", f"town{town}") for k in range(2)]
    for person in range(people):
        name, town = f"person{person}", person % towns
        rows.append((name, "lives_in", f"town{town}"))
        rows.append((name, "citizen_of", f"land{town % 4}"))
        rows.append((name, "works_for", f"firm{town}_{random.integers(2)}"))
        for other in random.choice(range(town, people, towns), 2, replace=False):
            if other != person:
                rows += [(name, "knows", f"person{other}"), (f"person{other}", "knows", name)]
    rows = sorted(set(rows))
    return [rows[at] for at in random.permutation(len(rows))]


def as_text(rows, separator="\t", ending="\n"):
    return "".join(separator.join(map(str, row)) + ending for row in rows)


def random_triples(count, entities, relations, seed=0, weighted=False):
    random = np.random.default_rng(seed)
    heads, kinds, tails = (
        random.integers(size, size=count, dtype=np.int32)
        for size in (entities, relations, entities)
    )
    heads[: count // 4], kinds[: count // 4] = 0, 0  # a query with many answers, itself among them
    tails[0] = 0
    weights = random.uniform(0.2, 3, count).astype(np.float32) if weighted else None
    return Triples(heads, kinds, tails, weights)


def named_part(data, part):
    triples = getattr(data, part)
    columns = triples.heads, triples.relations, triples.tails
    names = data.entities, data.relations, data.entities
    return set(
        zip(*(ids.take(rows) for ids, rows in zip(names, columns, strict=True)), strict=True)
    )


def twin_scores(model, heads, relations, tails):
    """As the papers write them, on complex numbers. The last axis is that of the columns."""
    h, r, t = (a + 1j * b for a, b in (np.split(x, 2, axis=-1) for x in (heads, relations, tails)))
    if model == "complex":
        return (h * r * t.conj()).real.sum(axis=-1)
    if model == "distmult":
        return (heads * relations * tails).sum(axis=-1)
    moved = h + r if model == "transe" else h * r / np.maximum(abs(r), 1e-30)
    return -((moved - t).real ** 2 + (moved - t).imag ** 2).sum(axis=-1) / 2


def twin_loss(model, batch, entities, relations, penalty):
    """The loss and the penalty of a batch, from its rows by slot."""

    def cubes(row):
        return (np.hypot(*np.split(row, 2)) ** 3).sum()

    loss = penalties = 0.0
    pool = np.arange(len(batch.log_chances))
    by_query = (array.reshape(-1, MOST_ANSWERS) for array in (batch.answers, batch.weights))
    for head, kind, answers, weights in zip(batch.heads, batch.relations, *by_query, strict=True):
        answers, weights = answers[answers >= 0], weights[answers >= 0]
        scores = twin_scores(model, entities[head], relations[kind], entities)
        counts = np.zeros(len(entities))
        counts[pool] = np.exp(-batch.log_chances.astype(np.float64))
        counts[[head, *answers]] = 1
        loss += weights @ (np.log(counts @ np.exp(scores)) - scores[answers])
        shared = cubes(entities[head]) + (0 if model == "rotate" else cubes(relations[kind]))
        penalties += penalty * weights @ [shared + cubes(entities[one]) for one in answers]
    return loss, penalties


def twin_gradients(model, batch, entities, relations, penalty):
    """Along each column of each row, by finite differences."""
    gradients = np.zeros_like(entities), np.zeros_like(relations)
    for rows, gradient in zip((entities, relations), gradients, strict=True):
        for place in np.ndindex(rows.shape):
            for sign in (1, -1):
                rows[place] += sign * 1e-5
                total = sum(twin_loss(model, batch, entities, relations, penalty))
                gradient[place] += sign * total / 2e-5
                rows[place] -= sign * 1e-5
    return gradients


class TrialStep:
    """One step on tables of random values, for any engine."""

    penalty, rate = 0.05, 0.1

    def __init__(self, model, width=6, entities=14, triples=44, queries=7, pool=6):
        self.model, self.width = model, width
        facts = random_triples(triples, entities, 2, weighted=True).facts(entities, 2)
        sampler = Sampler(
            facts, np.arange(entities, dtype=np.int32), entities, 0, 1, None, None, 1.0, 0.5
        )
        self.batch = sampler.batch(np.arange(queries, dtype=np.int32), pool, 1.0, 5)
        random = np.random.default_rng(1)
        scale = 2 / width**0.5
        self.start = {
            name: (
                scale * random.uniform(-1, 1, (rows, width)),
                random.uniform(1, 2, (rows, width)),
            )
            for name, rows in (("entity_table", entities), ("relation_table", 4))
        }

    def take(self, store_class, make_step, threads=1, device="cpu", steps=1):
        """The loss, and then the values and the squares of each table."""
        group, stores = Group(device), []
        for name, (values, squares) in self.start.items():
            spec = TableSpec(
                (name,), len(values), self.width, 1, range(1), "float32", "adagrad_by_value"
            )
            stores.append(store_class(spec, Sharding(1, group), 1))
            stores[-1].write_rows(name, slice(0, len(values)), values)
            stores[-1].write_rows(f"{name}.{SQUARES}", slice(0, len(values)), squares)
        tables = [store.tables[0] for store in stores]
        step = make_step(
            StepPlan(*tables, self.width, MODELS[self.model], self.penalty, group, threads)
        )
        for _ in range(steps):
            step.train(self.batch, self.rate)
        arrays = [s.read_rows(name, slice(0, s.num_rows)) for s in stores for name in s.array_names]
        return [step.take_loss(), *map(np.array, arrays)]

    def by_the_twin(self):
        batch, rows = self.batch, (self.batch.lent_rows, self.batch.relation_rows)
        tables = [[array.copy() for array in arrays] for arrays in self.start.values()]
        copies = [values[own] for (values, _), own in zip(tables, rows, strict=True)]
        gradients = twin_gradients(self.model, batch, *copies, self.penalty)
        rates = self.rate, RELATION_RATE * self.rate
        for (values, squares), own, gradient, rate in zip(
            tables, rows, gradients, rates, strict=True
        ):
            squares[own] += gradient**2
            values[own] -= rate * gradient / np.sqrt(squares[own] + EPSILON)
        return [twin_loss(self.model, batch, *copies, self.penalty)[0], *tables[0], *tables[1]]


def assert_same_step(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5)
