"""A run's links/ folder: its link test, and the edges that it trained on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pgl_dist.evaluation.links import LinkTest
from pgl_dist.graph.arrow import from_numbers
from pgl_dist.graph.graph import Graph
from pgl_dist.storage.atomic import remove, replacing, write_json
from pgl_dist.storage.versions import read_versioned

LINKS, LINKS_FORMAT = "links", 3
_ARCS_A_WRITE = 1 << 18


def write_links(run: Path, test: LinkTest, trained_on: Graph) -> None:
    remove(run / LINKS)
    with replacing(run / LINKS) as draft:
        draft.mkdir()
        write_json(draft / "links.json", {"format": LINKS_FORMAT, "relation": test.relation})
        replace(
            trained_on, feature_matrix=None, feature_columns=None, labels=None, split=None
        ).save(draft / "graph")
        np.savez(
            draft / "test.npz",
            edges=test.edges,
            non_edges=test.non_edges,
            rankings=test.rankings,
            wanted=test.wanted,
        )
        _write_edges(draft / "train.csv", trained_on)


def read_links(folder: Path) -> LinkTest:
    """From a links/ folder whose checksums have been verified."""
    relation = read_versioned(folder / "links.json", LINKS_FORMAT)["relation"]
    with np.load(folder / "test.npz") as arrays:
        return LinkTest(**arrays, relation=relation)


def _write_edges(path: Path, graph: Graph) -> None:
    # Slow to import, and most jobs hold no edges out.
    from pgl_dist.storage.table_writer import Cells, write_lines

    cells = Cells(",", guard=True)
    with path.open("wb") as file:
        for start in range(0, len(graph.neighbors), _ARCS_A_WRITE):
            arcs = np.arange(start, min(start + _ARCS_A_WRITE, len(graph.neighbors)))
            sources = np.searchsorted(graph.offsets, arcs, side="right") - 1
            once = graph.directed | (sources <= graph.neighbors[arcs])
            arcs, sources = arcs[once], sources[once]
            columns = [graph.ids.take(rows).values for rows in (sources, graph.neighbors[arcs])]
            if graph.weights is not None:
                columns.append(from_numbers(graph.weights[arcs]))
            write_lines(file, [cells.of(column) for column in columns], ",")
