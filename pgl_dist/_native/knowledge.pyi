import numpy as np

MOST_ANSWERS: int
BANDS: int

class Facts:
    """Relation r is 2 r here, and its inverse 2 r + 1. The arrays are by arc, and read-only."""

    num_entities: int
    num_relations: int
    offsets: np.ndarray  # by entity
    relations: np.ndarray
    ends: np.ndarray
    weights: np.ndarray  # empty if the triples had none
    def __init__(
        self,
        heads: np.ndarray,
        relations: np.ndarray,
        tails: np.ndarray,
        weights: np.ndarray | None,
        num_entities: int,
        num_relations: int,
        threads: int,
        /,
    ) -> None: ...
    def has(self, heads: np.ndarray, relations: np.ndarray, ends: np.ndarray, /) -> np.ndarray: ...
    def count(self, heads: np.ndarray, relations: np.ndarray, /) -> np.ndarray: ...
    # Offsets by query, and the entities.
    def answers(
        self, heads: np.ndarray, relations: np.ndarray, /
    ) -> tuple[np.ndarray, np.ndarray]: ...

class Batch:
    """A rank's queries in a step. Its entities have slots, and so do its relations.

    The entities' slots are in two sections, the pool and then all others, and each is by owner.
    """

    heads: np.ndarray  # slots, by query
    relations: np.ndarray
    answers: np.ndarray  # MOST_ANSWERS slots for each query, which -1 pads
    weights: np.ndarray  # beside the answers
    log_chances: np.ndarray  # by slot of the pool
    relation_rows: np.ndarray  # by slot, and the same on all ranks
    borrowed_counts: list[int]  # by section and rank, the slots whose rows it owns
    lent_counts: list[int]  # by section and rank, this one included, the rows that it borrows
    lent_rows: np.ndarray  # in that order
    changed_rows: np.ndarray  # the distinct `lent_rows`
    lent_slots: np.ndarray  # of each of `lent_rows`, its place in `changed_rows`
    slots: int
    arcs: int
    weight: float

class Sampler:
    def __init__(
        self,
        facts: Facts,
        places: np.ndarray,
        rank_rows: int,
        rank: int,
        ranks: int,
        chosen: np.ndarray | None,
        scales: np.ndarray | None,
        unit_weight: float,
        by_degree: float,
        /,
    ) -> None: ...
    def __len__(self) -> int: ...
    def batch(self, queries: np.ndarray, pool: int, share: float, key: int, /) -> Batch: ...

class Step:
    def __init__(
        self,
        terms: np.ndarray,
        unit_relations: bool,
        by_distance: bool,
        width: int,
        penalty: float,
        epsilon: float,
        simd: str,
        threads: int,
        /,
    ) -> None: ...
    def gather(self, table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None: ...
    def gradients(
        self,
        batch: Batch,
        entities: np.ndarray,
        relations: np.ndarray,
        by_entity: np.ndarray,
        by_relation: np.ndarray,
    ) -> float: ...
    def apply(
        self,
        values: np.ndarray,
        squares: np.ndarray,
        rows: np.ndarray,
        gradients: list[np.ndarray],
        slots: np.ndarray,
        rate: float,
    ) -> None: ...

# The paths, and their confidences.
def find_rules(
    facts: Facts, relations: np.ndarray, key: int, threads: int, /
) -> tuple[np.ndarray, np.ndarray]: ...

# Offsets by query, the entities, and their confidences.
def propose(
    facts: Facts,
    paths: np.ndarray,
    confidences: np.ndarray,
    heads: np.ndarray,
    relations: np.ndarray,
    keeps_known: bool,
    threads: int,
    /,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

class Ranking:
    """csrc/knowledge/ranking.h describes the arguments. Lists are offsets and entities."""

    def __init__(
        self,
        known: Facts,
        heads: np.ndarray,
        relations: np.ndarray,
        answers: np.ndarray,
        queries: np.ndarray,
        answer_vectors: np.ndarray,
        taken: tuple[np.ndarray, np.ndarray],
        shifts: np.ndarray,
        proposed: tuple[np.ndarray, np.ndarray],
        bonuses: np.ndarray,
        weighings: list[tuple[float, float]],
        /,
    ) -> None: ...
    def add(
        self, entities: np.ndarray, vectors: np.ndarray, simd: str, threads: int, /
    ) -> None: ...
    # By query and then by weighing, the entities that have passed the answer so far.
    def passed(self) -> np.ndarray: ...
