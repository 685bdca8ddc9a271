"""A run's links/ folder: its link test, and the edges that it trained on, for other tools."""

import csv
import zipfile
from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.evaluation.holdout import LinkTest
from pgl_dist.graph.graph import Graph
from pgl_dist.storage.atomic import remove, replacing, write_json
from pgl_dist.storage.versions import read_versioned

LINKS, LINKS_FORMAT = "links", 1
_ARCS_A_WRITE = 1 << 18


def write_links(run: Path, test: LinkTest, trained_on: Graph) -> None:
    remove(run / LINKS)
    with replacing(run / LINKS) as draft:
        draft.mkdir()
        write_json(draft / "links.json", {"format": LINKS_FORMAT})
        np.savez(draft / "test.npz", **vars(test))
        _write_edges(draft / "train.csv", trained_on)


def read_links(run: Path, num_nodes: int) -> LinkTest:
    read_versioned(run / LINKS / "links.json", LINKS_FORMAT)
    path = run / LINKS / "test.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:
            test = LinkTest(stored["edges"], stored["non_edges"], stored["rankings"])
        for rows in vars(test).values():
            if (
                rows.dtype != np.int32
                or rows.shape[1] < 2
                or not 0 <= rows.min() <= rows.max() < num_nodes
            ):
                raise ValueError("it does not hold rows of this run")
    except (OSError, ValueError, LookupError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} is missing or damaged ({error}). Restore it from a copy."
        ) from None
    return test


def _write_edges(path: Path, graph: Graph) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for start in range(0, len(graph.neighbors), _ARCS_A_WRITE):
            arcs = np.arange(start, min(start + _ARCS_A_WRITE, len(graph.neighbors)))
            sources = np.searchsorted(graph.offsets, arcs, side="right") - 1
            once = graph.directed | (sources <= graph.neighbors[arcs])
            arcs, sources = arcs[once], sources[once]
            columns = [list(graph.ids.take(rows)) for rows in (sources, graph.neighbors[arcs])]
            if graph.weights is not None:
                columns.append(graph.weights[arcs].astype(str).tolist())
            writer.writerows(zip(*columns, strict=True))
