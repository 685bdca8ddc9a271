"""A graph on disk: graph.json and one .npy file for each array, with its checksum."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.arrays import GraphArrays, SourceRun
from pgl_dist.graph.arrow import from_numbers, from_utf8, to_numbers, to_utf8
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.features import feature_arrays, feature_facts, stored_features
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, NodeTypes, Split
from pgl_dist.graph.sets import Sets
from pgl_dist.progress import phase
from pgl_dist.storage.array_files import checksum_of_array, map_array, store_array
from pgl_dist.storage.atomic import replacing, sync
from pgl_dist.storage.checksums import Checksum, Damaged
from pgl_dist.storage.privacy import WITHHELD, withhold
from pgl_dist.storage.versions import NewerFormat, digest, read_sealed, write_sealed

GRAPH_FORMAT = 3
MARKER = "graph.json"


def is_store(folder: Path) -> bool:
    return (folder / MARKER).is_file() and (folder / "offsets.npy").is_file()


def write_store(graph: GraphArrays, num_edges: int, folder: Path, *, durable: bool = True) -> None:
    """The folder appears whole or not at all. It must be new or empty.

    Unless it is `durable`, that holds only while the machine keeps its power.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Save the graph to a new folder.")
    if folder.resolve() == Path.cwd():  # a rename would take it from under the running program
        raise UserError(f"{folder} is the current folder. Save the graph to a new folder in it.")
    arrays = _arrays(graph)
    total = sum(array.nbytes for array in arrays.values())
    with replacing(folder) as draft, phase("Saving the graph", total) as progress:
        draft.mkdir()
        withhold(draft, graph.spec.get(WITHHELD, 0))
        checksums = {}
        for name, array in arrays.items():
            checksums[name] = store_array(draft / f"{name}.npy", array)
            if durable:
                sync(draft / f"{name}.npy")
            progress.advance(array.nbytes)
        facts = {
            "format": GRAPH_FORMAT,
            **_content(graph, arrays, checksums),
            "edges": num_edges,
            "spec": graph.spec,
            "source_runs": graph.source_runs,
        }
        write_sealed(draft / MARKER, facts)


def fingerprint(graph: GraphArrays) -> str:
    """Names all that a graph holds, whatever files it came from. Stored runs compare it."""
    arrays = _arrays(graph)
    checksums = {name: checksum_of_array(array) for name, array in arrays.items()}
    return digest(_content(graph, arrays, checksums))


def read_store(folder: Path, trusted: bool) -> tuple[GraphArrays, int]:
    """The arrays and the number of edges. Arrays are read-only maps, which processes share."""
    facts = read_sealed(folder / MARKER, GRAPH_FORMAT)
    try:
        arrays = {name: _map(folder, name, facts, trusted) for name in facts["arrays"]}
        if "ids" in arrays:
            ids = from_numbers(arrays["ids"])
        else:
            ids = from_utf8(arrays["id_offsets"], arrays["id_bytes"])
        labels = Labels(arrays["labels"], tuple(facts["classes"])) if "labels" in arrays else None
        parts = [arrays[part] for part in ("train", "valid", "test") if part in arrays]
        matrix, columns = stored_features(arrays, facts.get("features"))
        graph = GraphArrays(
            ids=NodeIds(ids),
            offsets=arrays["offsets"],
            neighbors=arrays["neighbors"],
            weights=arrays.get("weights"),
            directed=facts["directed"],
            feature_matrix=matrix,
            feature_columns=columns,
            labels=labels,
            split=Split(*parts) if parts else None,
            types=NodeTypes(arrays["types"], tuple(facts["types"])) if "types" in arrays else None,
            records=EdgeRecords.from_arrays(arrays, facts.get("relations") or ()),
            dislikes=arrays.get("dislikes"),
            spec=facts.get("spec", {}),
            source_runs=tuple(SourceRun(*run) for run in facts.get("source_runs", ())),
            sets=Sets.from_arrays(arrays, facts["sets"]) if "sets" in facts else None,
        )
        return graph, facts["edges"]
    except (Damaged, NewerFormat):
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError) as error:
        raise UserError(f"The graph in {folder} is damaged ({error}). Save it again.") from None


def _arrays(graph: GraphArrays) -> dict[str, np.ndarray]:
    arrays = {
        "offsets": graph.offsets,
        "neighbors": graph.neighbors,
        "weights": graph.weights,
        "dislikes": graph.dislikes,
        **feature_arrays(graph.feature_matrix, graph.feature_columns),
        "labels": None if graph.labels is None else graph.labels.values,
        "types": None if graph.types is None else graph.types.values,
        **(vars(graph.split) if graph.split else {}),
        **(graph.records.to_arrays() if graph.records else {}),
        **(graph.sets.to_arrays() if graph.sets else {}),
    }
    if graph.ids.are_integers:
        arrays["ids"] = to_numbers(graph.ids.values)
    else:
        arrays["id_offsets"], arrays["id_bytes"] = to_utf8(graph.ids.values)
    return {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}


def _content(
    graph: GraphArrays, arrays: Mapping[str, np.ndarray], checksums: Mapping[str, Checksum]
) -> dict[str, Any]:
    return {
        "directed": graph.directed,
        "classes": None if graph.labels is None else graph.labels.classes,
        "types": None if graph.types is None else graph.types.names,
        "relations": graph.records.relation_names if graph.records else None,
        "features": feature_facts(graph.feature_matrix, graph.feature_columns),
        "arrays": {name: [array.dtype.str, *array.shape] for name, array in arrays.items()},
        "checksums": checksums,
        **({"sets": graph.sets.facts()} if graph.sets else {}),
    }


def _map(folder: Path, name: str, facts: Mapping[str, Any], trusted: bool) -> np.ndarray:
    path = folder / f"{Path(name).name}.npy"
    array = map_array(path, facts.get("checksums", {}).get(name), trusted=trusted)
    if [array.dtype.str, *array.shape] != facts["arrays"][name] or not array.flags.c_contiguous:
        raise Damaged(path, f"it has another shape or type than {MARKER} states")
    return array
