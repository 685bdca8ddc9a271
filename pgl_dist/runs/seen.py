"""A run's record of the edges and labels that it has learned from, itself or through others."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgl_dist.data.cache.exports import exported_from
from pgl_dist.evaluation.seen import Seen, SeenByRun
from pgl_dist.graph.graph import Graph, build_graph, open_graph
from pgl_dist.graph.node_data import Split
from pgl_dist.graph.run_vectors import run_file, run_has
from pgl_dist.runs.contents import SEEN
from pgl_dist.storage.atomic import replacing

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

_NO_ROWS = np.empty(0, np.int32)


def seen_by(run: "Run") -> Seen:
    """By the run itself, and by the runs that it was built on."""
    trained = validated = _NO_ROWS
    if run.fitted.trained_on_labels:
        split = run.graph.split if run.graph else None
        if split:
            trained, validated = split.train, split.valid
        elif run.labels:
            trained = run.labels.labelled_rows()
    own = SeenByRun(str(run.path), run.ids, run.training_graph, trained, validated)
    return Seen((own, *inherited_seen(run.path).by_run))


def seen_by_export(file: Path) -> Seen:
    """By the run that exported a file of vectors. Of any other file, nothing is known."""
    export = exported_from(file)
    return read_seen(Path(export.path)) if export else Seen()


def inherited_seen(run: Path) -> Seen:
    """By the runs that a run was built on."""
    if run_has(run, SEEN):
        run_file(run, SEEN)  # a part that is lost must not pass for one that saw nothing
    return read_seen(run)


def read_seen(run: Path) -> Seen:
    """What `write_seen` stored, in a run or in the record of an export."""
    by_run = []
    for folder in sorted((run / SEEN).glob("[0-9]*")):
        graph = open_graph(folder)
        split = graph.split or Split(_NO_ROWS, _NO_ROWS, _NO_ROWS)
        edges = graph if graph.spec["edges_known"] else None
        by_run.append(SeenByRun(graph.spec["run"], graph.ids, edges, split.train, split.valid))
    return Seen(tuple(by_run))


def write_seen(run: Path, seen: Seen) -> None:
    """A graph store for each run, which shares its bytes with that run's own."""
    if (run / SEEN).exists():
        return
    with replacing(run / SEEN) as draft:
        draft.mkdir()
        for number, one in enumerate(seen.by_run):
            known = one.graph or build_graph(one.ids, _NO_ROWS, _NO_ROWS)
            edges = Graph(known.ids, known.offsets, known.neighbors, None, known.directed)
            spec = {"run": one.run, "edges_known": one.graph is not None}
            split = Split(one.trained.astype(np.int32), one.validated.astype(np.int32), _NO_ROWS)
            replace(edges, split=split, spec=spec).save(draft / str(number))
