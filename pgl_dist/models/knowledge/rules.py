"""What two kinds of rule add to a score, each by as much as validation has shown to pay.

Path rules, which csrc/knowledge/rules.h explains, give a *bonus* to the entities that they propose.
And an entity is *taken* in a relation if it answers another query of it in training, as a person
does who has a birthplace already. Its score is then *shifted*. Vectors cannot learn that, since
they are trained on just the triples that make it so.
"""

import zipfile
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgl_dist._native.knowledge import BANDS, Facts, find_rules, propose
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import pair_keys
from pgl_dist.ranking.lists import RowSets
from pgl_dist.sampling.keys import stream_key
from pgl_dist.storage.atomic import replacing
from pgl_dist.storage.checksums import Damaged
from pgl_dist.storage.versions import NewerFormat

RULES_FORMAT = 1
# What validation chooses among. A tie goes to the earlier.
SHIFTS = (0.0, -0.5, 0.5, -1.0, 1.0, -2.0, 2.0, -3.5, -6.0)
FACTORS = (0.0, 0.5, 1.0, 2.0, 3.5, 6.0, 10.0)
WEIGHINGS = list(product(SHIFTS, FACTORS))
_CONFIDENCE_SCALE = 10
# A relation's factor leans on all relations' scores, as if they were so many more of its queries.
_SHARED_QUERIES = 10
# Its shift is its own, and each unit of it must gain so much in the sum of its reciprocal ranks.
_LEAST_GAIN = 0.1


class Bonuses(NamedTuple):
    """By query, the entities that its rules propose, and what each one's score gains."""

    entities: RowSets
    values: np.ndarray


@dataclass(frozen=True)
class Rules:
    """Relations are numbered with their inverses, as in Facts."""

    paths: np.ndarray  # int32 [rules, 4], in order: the relation and its path, which -1 pads
    confidences: np.ndarray  # float32 [rules, BANDS]
    factors: np.ndarray  # of the bonuses: float32, by relation
    shifts: np.ndarray  # the same

    @classmethod
    def none(cls, facts: Facts) -> "Rules":
        zeros = np.zeros(facts.num_relations, np.float32)
        return cls(np.empty((0, 4), np.int32), np.empty((0, BANDS), np.float32), zeros, zeros)

    @classmethod
    def counted(cls, facts: Facts, seed: int, group: Group, threads: int) -> "Rules":
        """With factors and shifts of 1. Each rank counts those of some relations."""
        own = np.arange(group.rank, facts.num_relations, group.size, dtype=np.int32)
        found = find_rules(facts, own, stream_key(seed, "rules"), threads)
        by_rank = group.gather_json([array.ravel().tolist() for array in found])
        paths = np.concatenate([np.array(own[0], np.int32) for own in by_rank]).reshape(-1, 4)
        confidences = np.concatenate([np.array(own[1], np.float32) for own in by_rank])
        order = np.argsort(paths[:, 0], kind="stable")
        ones = np.ones(facts.num_relations, np.float32)
        return cls(paths[order], confidences.reshape(-1, BANDS)[order], ones, ones)

    def bonuses(
        self,
        facts: Facts,
        heads: np.ndarray,
        relations: np.ndarray,
        threads: int,
        *,
        for_known: bool = False,
    ) -> Bonuses:
        """`facts` are the training triples. Their answers get a bonus only `for_known`."""
        offsets, entities, confidences = propose(
            facts, self.paths, self.confidences, heads, relations, for_known, threads
        )
        factors = np.repeat(self.factors[relations], np.diff(offsets))
        values = factors * np.log1p(_CONFIDENCE_SCALE * confidences)
        return Bonuses(RowSets(offsets, entities), values)

    def taken(self, facts: Facts) -> RowSets:
        """By relation that has a shift, the entities that answer it in `facts`."""
        shifted = self.shifts[facts.relations] != 0
        pairs = np.unique(pair_keys(facts.relations[shifted], facts.ends[shifted]))
        return RowSets.of_pairs(pairs >> 32, pairs.astype(np.int32), facts.num_relations)

    def weighed(self, relations: np.ndarray, ranks: np.ndarray) -> "Rules":
        """`ranks` is [validation queries, WEIGHINGS]. Paths that gain nothing are dropped.

        Choosing the shift and then the factor follows chance less than choosing both at once.
        """
        reciprocals = 1 / ranks.reshape(-1, len(SHIFTS), len(FACTORS))
        sums = np.zeros((len(self.factors), len(SHIFTS), len(FACTORS)))
        np.add.at(sums, relations, reciprocals)
        usual_factor = sums[:, 0].sum(axis=0).argmax()
        shifts = (sums[:, :, usual_factor] - _LEAST_GAIN * np.abs(SHIFTS)).argmax(axis=1)
        by_factor = sums[np.arange(len(sums)), shifts]
        by_factor += _SHARED_QUERIES * by_factor.sum(axis=0) / len(relations)
        factors = np.array(FACTORS, np.float32)[by_factor.argmax(axis=1)]
        return self._with_weights(factors, np.array(SHIFTS, np.float32)[shifts])

    def weighed_as(self, earlier: "Rules", numbers: np.ndarray) -> "Rules":
        """`numbers` has each relation's in `earlier`. A new one has -1, and gets a usual factor."""
        factors = np.append(earlier.factors, np.median(earlier.factors))
        shifts = np.append(earlier.shifts, np.float32(0))
        return self._with_weights(factors[numbers], shifts[numbers])

    def _with_weights(self, factors: np.ndarray, shifts: np.ndarray) -> "Rules":
        kept = factors[self.paths[:, 0]] > 0
        return Rules(self.paths[kept], self.confidences[kept], factors, shifts)

    def write(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, format=RULES_FORMAT, **vars(self))

    @classmethod
    def read(cls, path: Path) -> "Rules":
        try:
            with path.open("rb") as file, np.load(file) as stored:
                if stored["format"] > RULES_FORMAT:
                    raise NewerFormat(f"A later release has written {path}. Upgrade pgl-dist.")
                return cls(*(stored[field.name] for field in fields(cls)))
        except (ValueError, LookupError, EOFError, zipfile.BadZipFile):
            raise Damaged(path, "it holds no rules") from None
