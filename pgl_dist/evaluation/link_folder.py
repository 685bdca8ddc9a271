"""A run's links/ folder: its link test, and the edges that it trained on."""

import csv
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.evaluation.links import LinkTest
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.storage.atomic import remove, replacing, write_json
from pgl_dist.storage.versions import read_versioned

LINKS, LINKS_FORMAT = "links", 2
_ARCS_A_WRITE = 1 << 18


def write_links(run: Path, test: LinkTest | None, trained_on: Graph) -> None:
    """Without a `test`, only the graph is kept, for `recommend` to leave its edges out."""
    remove(run / LINKS)
    with replacing(run / LINKS) as draft:
        draft.mkdir()
        facts = {"format": LINKS_FORMAT, "relation": test.relation if test else None}
        write_json(draft / "links.json", facts)
        replace(
            trained_on, feature_matrix=None, feature_columns=None, labels=None, split=None
        ).save(draft / "graph")
        if test:
            arrays: dict[str, Any] = {
                name: rows for name, rows in vars(test).items() if isinstance(rows, np.ndarray)
            }
            np.savez(draft / "test.npz", **arrays)
            _write_edges(draft / "train.csv", trained_on)


def read_training_graph(run: Path) -> Graph | None:
    """None if the run has no links/ folder, or one of format 1, which holds no graph."""
    if not (run / LINKS).exists():
        return None
    if read_versioned(run / LINKS / "links.json", LINKS_FORMAT)["format"] < 2:
        return None
    return open_graph(run / LINKS / "graph")


def read_relation(run: Path) -> str | None:
    """The name of the relation that the run's test ranked, if it has one."""
    path = run / LINKS / "links.json"
    return read_versioned(path, LINKS_FORMAT).get("relation") if path.exists() else None


def read_links(run: Path, num_nodes: int) -> LinkTest:
    facts = read_versioned(run / LINKS / "links.json", LINKS_FORMAT)
    path = run / LINKS / "test.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:
            sampled = stored["edges"], stored["non_edges"], stored["rankings"]
            test = LinkTest(*sampled, stored.get("wanted"), facts.get("relation"))
        checked = [(rows, 0) for rows in sampled]
        if test.wanted is not None and len(test.wanted):
            checked += [(test.wanted, -1)]
        for rows, lowest in checked:
            if (
                rows.dtype != np.int32
                or rows.shape[1] < 2
                or not lowest <= rows.min() <= rows.max() < num_nodes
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
