"""Nearest neighbours by cosine."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import NodeIds
from pgl_dist.ranking.lists import RowSets
from pgl_dist.ranking.scorers import cosine_scorer
from pgl_dist.runs.answers import Answers
from pgl_dist.runs.search import Search

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run


def nearest(
    run: "Run",
    sources: np.ndarray,
    top: int,
    node_type: str | None,
    *,
    approximate: bool = False,
    threads: int | None = None,
) -> Answers:
    """The nearest other nodes of each of `sources`, among all nodes or those of a type."""
    ids = run.ids
    candidates = np.arange(len(ids)) if node_type is None else _rows_of_type(ids, node_type)

    def itself(rows: np.ndarray) -> RowSets:
        """Excludes each source from its own list. Targets are indices into `candidates`."""
        places = np.searchsorted(candidates, rows)
        lines = np.flatnonzero(candidates.take(places, mode="clip") == rows)
        return RowSets.of_pairs(lines, places[lines], len(rows))

    unit = cosine_scorer(run.vector_file.read)
    scorer = replace(unit, read_targets=lambda places: unit.read_targets(candidates[places]))
    search = Search(scorer, sources, range(len(candidates)), itself, top, threads, largest_score=1)
    return search.answers(ids, ids if node_type is None else ids.take(candidates), approximate)


def _rows_of_type(ids: NodeIds, name: str) -> np.ndarray:
    import pyarrow.compute as pc

    text = ids.text()
    rows = np.flatnonzero(to_numbers(pc.starts_with(text, f"{name}:").cast(pa.int8())))
    if len(rows):
        return rows
    typed = text.filter(pc.match_substring(text, ":"))
    types = pc.unique(pc.list_element(pc.split_pattern(typed, ":"), 0))[:20].to_pylist()
    known = f"Its types are: {', '.join(types)}." if types else "Its nodes have no types."
    raise UserError(f"The run has no node of the type '{name}'.{suggestion(name, types)} {known}")
