"""The partition folder, whose format is in docs/partitions.md."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.errors import UserError
from pgl_dist.graph.features import FEATURE_ARRAYS, feature_arrays, feature_facts, stored_features
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.partition.book import Book
from pgl_dist.partition.cut import cut_parts
from pgl_dist.partition.part import Part, whole_part
from pgl_dist.partition.plan import Plan, assign_owners
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import write_json
from pgl_dist.storage.tensor_file import file_checksum
from pgl_dist.storage.versions import read_versioned

PARTITION_FORMAT = 2
MARKER = "partition.json"
_ARRAYS = ("offsets", "neighbors", "halo", "rows", "in_degree", "out_degree", "roles")
_REDO = "Make the folder again with pgl-dist partition."


def is_partition_folder(path: str | Path) -> bool:
    return Path(path, MARKER).expanduser().is_file()


def write_partitions(
    graph: Graph, plan: Plan, folder: Path, data_keys: dict[str, Any], whole: Part | None = None
) -> None:
    """Fills an empty folder. Pass `whole_part(graph)` if it is at hand, to save hashing twice."""
    with phase(f"Cutting the graph into {plan.parts} parts"):
        owners = assign_owners(graph, plan)
    whole = whole or whole_part(graph)
    summaries = []
    with phase("Writing the parts", plan.parts) as progress:
        for part in cut_parts(whole, owners, plan.parts):
            summaries.append(_write_part(part, folder / f"part{part.index}"))
            progress.advance()
    cut_arcs = sum(summary["cut_arcs"] for summary in summaries)
    marker = {
        "format": PARTITION_FORMAT,
        "graph": whole.fingerprint,
        **asdict(plan),
        "data_keys": data_keys,
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "cut_edges": cut_arcs if graph.directed else cut_arcs // 2,
        "directed": graph.directed,
        "classes": graph.labels.classes if graph.labels else None,
        "features": feature_facts(graph.feature_matrix, graph.feature_columns),
        "split_sizes": whole.split_sizes,
        "by_part": summaries,
    }
    write_json(folder / MARKER, marker)


def _write_part(part: Part, folder: Path) -> dict[str, Any]:
    folder.mkdir()
    arrays = {name: getattr(part, name) for name in (*_ARRAYS, "weights")}
    arrays |= feature_arrays(part.features, part.feature_columns)
    arrays["labels"] = part.labels.values if part.labels else None
    for name, array in arrays.items():
        if array is not None:
            np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
    with (folder / "nodes.txt").open("wb") as file:
        file.writelines(part.ids.lines())
    return {
        "nodes": part.size,
        "train": int((part.roles[: part.size] == 0).sum()),
        "arcs": len(part.neighbors),
        "cut_arcs": int((part.neighbors >= part.size).sum()),
        "boundary": len(part.halo),
        "crc32": {file.name: file_checksum(file) for file in sorted(folder.iterdir())},
    }


@dataclass(frozen=True)
class PartitionFolder:
    path: Path
    plan: Plan
    book: Book
    marker: dict[str, Any]

    @classmethod
    def open(cls, path: str | Path) -> "PartitionFolder":
        path = Path(path).expanduser()
        marker = read_versioned(path / MARKER, PARTITION_FORMAT)
        try:
            # The first folders lack this field.
            marker.setdefault("balance", "nodes" if marker["method"] == "metis" else None)
            plan = Plan(*(marker[name] for name in Plan.__dataclass_fields__))
            book = Book.of_sizes([summary["nodes"] for summary in marker["by_part"]])
            sound = book.parts == plan.parts and book.starts[-1] == marker["nodes"]
            sound &= {"graph", "directed", "classes", "split_sizes"} <= set(marker)
            sound &= all(isinstance(summary["crc32"], dict) for summary in marker["by_part"])
            sound &= isinstance(marker["data_keys"], dict)
        except (LookupError, TypeError, ValueError):
            sound = False
        if not sound:
            raise UserError(f"{path / MARKER} is damaged. {_REDO}")
        return cls(path, plan, book, marker)

    @property
    def normalized(self) -> bool:
        """Whether the features were scaled before they were cut."""
        return bool(self.marker["data_keys"].get("normalize_features"))

    def read(self, index: int) -> Part:
        """Touches no other part's files, so a host needs only those of its own ranks."""
        folder, checksums = self.path / f"part{index}", self.marker["by_part"][index]["crc32"]
        arrays = {}
        for name in (*_ARRAYS, "weights", "labels", *FEATURE_ARRAYS):
            if name in _ARRAYS or f"{name}.npy" in checksums:
                file = _verified(folder / f"{name}.npy", checksums)
                arrays[name] = np.asarray(np.load(file, mmap_mode="r"))
        labels = arrays.get("labels")
        matrix, columns = stored_features(arrays, self.marker.get("features"))
        return Part(
            index=index,
            book=self.book,
            directed=self.marker["directed"],
            fingerprint=self.marker["graph"],
            split_sizes=tuple(self.marker["split_sizes"]),
            ids=NodeIds.read(_verified(folder / "nodes.txt", checksums)),
            weights=arrays.get("weights"),
            features=matrix,
            feature_columns=columns,
            labels=None if labels is None else Labels(labels, tuple(self.marker["classes"])),
            **{name: arrays[name] for name in _ARRAYS},
        )


def _verified(file: Path, checksums: dict[str, int]) -> Path:
    if not file.is_file():
        raise UserError(f"{file} is missing. Copy it to this host, or make the folder again.")
    if file_checksum(file) != checksums.get(file.name):
        raise UserError(f"{file} is damaged, or belongs to another partition. {_REDO}")
    return file
