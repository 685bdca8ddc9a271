"""A graph on disk: graph.json and one .npy file for each array, which opening only maps."""

from pathlib import Path

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.arrays import GraphArrays
from pgl_dist.graph.arrow import from_numbers, from_utf8, to_numbers, to_utf8
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.features import feature_arrays, feature_facts, stored_features
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, NodeTypes, Split
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import replacing, sync, write_json
from pgl_dist.storage.chunks import chunks
from pgl_dist.storage.npy_writer import write_npy
from pgl_dist.storage.versions import read_versioned

GRAPH_FORMAT = 2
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
        for name, array in arrays.items():
            with (draft / f"{name}.npy").open("wb") as file:
                pieces = progress.counting(chunks(array), lambda piece: piece.nbytes)
                write_npy(file, array.dtype, array.shape, pieces)
            if durable:
                sync(draft / f"{name}.npy")
        facts = {
            "format": GRAPH_FORMAT,
            "directed": graph.directed,
            "edges": num_edges,
            "classes": None if graph.labels is None else graph.labels.classes,
            "types": None if graph.types is None else graph.types.names,
            "relations": graph.records.relation_names if graph.records else None,
            "features": feature_facts(graph.feature_matrix, graph.feature_columns),
            "arrays": {name: [array.dtype.str, *array.shape] for name, array in arrays.items()},
        }
        write_json(draft / MARKER, facts)


def read_store(folder: Path) -> tuple[GraphArrays, int]:
    """The arrays and the number of edges. Arrays are read-only maps, which processes share."""
    facts = read_versioned(folder / MARKER, GRAPH_FORMAT)
    try:
        arrays = {name: _map(folder, name, form) for name, form in facts["arrays"].items()}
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
        )
        return graph, facts["edges"]
    except (OSError, ValueError, LookupError, TypeError, EOFError) as error:
        raise UserError(f"The graph in {folder} is damaged ({error}). Save it again.") from None


def _arrays(graph: GraphArrays) -> dict[str, np.ndarray]:
    arrays = {
        "offsets": graph.offsets,
        "neighbors": graph.neighbors,
        "weights": graph.weights,
        **feature_arrays(graph.feature_matrix, graph.feature_columns),
        "labels": None if graph.labels is None else graph.labels.values,
        "types": None if graph.types is None else graph.types.values,
        **(vars(graph.split) if graph.split else {}),
        **(graph.records.to_arrays() if graph.records else {}),
    }
    if graph.ids.are_integers:
        arrays["ids"] = to_numbers(graph.ids.values)
    else:
        arrays["id_offsets"], arrays["id_bytes"] = to_utf8(graph.ids.values)
    return {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}


def _map(folder: Path, name: str, form: list[object]) -> np.ndarray:
    array = np.load(folder / f"{Path(name).name}.npy", mmap_mode="r")
    if [array.dtype.str, *array.shape] != form:
        raise ValueError(f"{name}.npy has another shape or type than {MARKER} states")
    return np.asarray(array)  # a plain view: np.memmap makes each indexing slower
