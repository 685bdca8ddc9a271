"""Ids for a DataFrame, in the form in which they came, so that it joins the user's own tables."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from pgl_dist.errors import UserError

Ids = Literal["auto", "text", "native"]


@dataclass(frozen=True)
class IdForm:
    """How a run's ids came."""

    kinds: tuple[str, ...] = ()
    # By kind, or under None: whether they were integers. Text files do not say.
    were_integers: Mapping[str | None, bool] = field(default_factory=dict)
    bare_kind: str = ""  # of an id that is written without one, as a given history's user is

    @classmethod
    def of_store(cls, facts: Mapping[str, Any]) -> "IdForm":
        """From the graph.json or the partition.json of a run's graph."""
        spec = facts.get("spec", {}).get("edges", {})
        tables = [(spec.get("node_types") or [None, None], spec)]
        for name, layout in spec.get("files", {}).items():
            tables.append(([name.split("-")[end] for end in (0, -1)], layout))
        integers: dict[str | None, bool] = {}
        for kinds, layout in tables:
            for kind, was_integer in zip(kinds, layout.get("integer_ids", ()), strict=False):
                integers[kind] = was_integer and integers.get(kind, True)
        return cls(tuple(facts.get("types") or ()), integers)

    def is_native(self, ids: Ids) -> bool:
        if ids not in ("auto", "text", "native"):
            raise UserError(f"ids is {ids!r}. Give auto, text or native.")
        return ids == "native" or (ids == "auto" and bool(self.were_integers))

    def native(self, ids: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray | None, np.ndarray]:
        """Each id's kind, if the run has kinds, and the id without it."""
        import pyarrow.compute as pc

        if not self.kinds:
            return None, self._values(ids, None)
        known = "|".join(map(re.escape, self.kinds))
        parts = pc.extract_regex(ids, f"^(?:(?P<kind>{known}):)?(?P<id>.*)$")
        kinds, bare = (pc.struct_field(parts, name) for name in ("kind", "id"))
        kinds = pc.if_else(pc.equal(kinds, ""), self.bare_kind, kinds)
        names = kinds.to_numpy(zero_copy_only=False)
        values = np.empty(len(ids), object)
        are_numbers = True
        for kind in pc.unique(kinds).to_pylist():
            own = self._values(bare.filter(pc.equal(kinds, kind)), kind)
            values[names == kind] = own
            are_numbers &= own.dtype != object
        return names, values.astype(np.int64) if are_numbers else values

    def _values(self, texts: pa.Array | pa.ChunkedArray, kind: str | None) -> np.ndarray:
        if self.were_integers.get(kind, True):
            with suppress(pa.ArrowInvalid):
                numbers = texts.cast(pa.int64())
                if numbers.cast(texts.type).equals(texts):  # 007 stays as it is
                    return np.asarray(numbers)
        return np.asarray(texts.to_numpy(zero_copy_only=False))
