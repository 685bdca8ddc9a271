"""The partition folder, whose format is in docs/formats.md."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.arrays import SourceRun
from pgl_dist.graph.edge_records import EdgeRecords
from pgl_dist.graph.features import (
    FEATURE_ARRAYS,
    feature_arrays,
    feature_facts,
    is_sparse,
    stack_rows,
    stored_features,
)
from pgl_dist.graph.graph import Graph, build_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels, NodeTypes
from pgl_dist.graph.store import fingerprint
from pgl_dist.partition.part import Part, cut_parts, split_of, whole_part
from pgl_dist.partition.plan import Plan, assign_owners
from pgl_dist.progress import phase
from pgl_dist.sampling.blocks import offsets_of
from pgl_dist.storage.atomic import DRAFT_SUFFIX, link_or_copy, remove
from pgl_dist.storage.crc import file_checksum
from pgl_dist.storage.versions import read_sealed, write_sealed

PARTITION_FORMAT = 3
MARKER = "partition.json"
_ARRAYS = ("offsets", "neighbors", "halo", "rows", "in_degree", "out_degree", "roles")
_REDO = "Make the folder again with pgl-dist partition."


def is_partition_folder(path: str | Path | None) -> bool:
    return path is not None and Path(path, MARKER).expanduser().is_file()


def write_partitions(graph: Graph, plan: Plan, folder: Path, data_keys: dict[str, Any]) -> None:
    """Fills an empty folder."""
    with phase(f"Cutting the graph into {plan.parts} parts"):
        owners = assign_owners(graph, plan)
    whole = whole_part(graph)
    summaries = []
    with phase("Writing the parts", plan.parts) as progress:
        for part in cut_parts(whole, owners, plan.parts):
            others = _arrays_of_no_part(graph) if part.index == 0 else {}
            summaries.append(_write_part(part, others, folder / f"part{part.index}"))
            progress.advance()
    cut_arcs = sum(summary["cut_arcs"] for summary in summaries)
    marker = {
        "format": PARTITION_FORMAT,
        "graph": fingerprint(graph),
        **asdict(plan),
        "data_keys": data_keys,
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "cut_edges": cut_arcs if graph.directed else cut_arcs // 2,
        "directed": graph.directed,
        "classes": graph.labels.classes if graph.labels else None,
        "features": feature_facts(graph.feature_matrix, graph.feature_columns),
        "split_sizes": [int((whole.roles == role).sum()) for role in range(3)],
        "types": graph.types.names if graph.types else None,
        "relations": graph.records.relation_names if graph.records else None,
        "spec": graph.spec,
        "source_runs": graph.source_runs,
        "by_part": summaries,
    }
    write_sealed(folder / MARKER, marker)


def _arrays_of_no_part(graph: Graph) -> dict[str, np.ndarray | None]:
    """Training reads none of these, but a finished run answers from them."""
    records = graph.records.to_arrays() if graph.records else {}
    types = graph.types.values if graph.types else None
    return {**records, "types": types, "dislikes": graph.dislikes}


def _write_part(part: Part, others: dict[str, np.ndarray | None], folder: Path) -> dict[str, Any]:
    folder.mkdir()
    arrays = others | {name: getattr(part, name) for name in (*_ARRAYS, "weights")}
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
    starts: np.ndarray  # as in `Part`
    marker: dict[str, Any]

    @classmethod
    def open(cls, path: str | Path) -> "PartitionFolder":
        path = Path(path).expanduser()
        marker = read_sealed(path / MARKER, PARTITION_FORMAT)
        try:
            # The first folders lack this field.
            marker.setdefault("balance", "nodes" if marker["method"] == "metis" else None)
            plan = Plan(*(marker[name] for name in Plan.__dataclass_fields__))
            starts = offsets_of([summary["nodes"] for summary in marker["by_part"]])
            sound = len(starts) == plan.parts + 1 and starts[-1] == marker["nodes"]
            sound &= {"graph", "directed", "classes", "split_sizes"} <= set(marker)
            sound &= all(isinstance(summary["crc32"], dict) for summary in marker["by_part"])
            sound &= isinstance(marker["data_keys"], dict)
        except (LookupError, TypeError, ValueError):
            sound = False
        if not sound:
            raise UserError(f"{path / MARKER} is damaged. {_REDO}")
        return cls(path, plan, starts, marker)

    @property
    def normalized(self) -> bool:
        """Whether the features were scaled before they were cut."""
        return bool(self.marker["data_keys"].get("normalize_features"))

    @property
    def source_runs(self) -> tuple[SourceRun, ...]:
        return tuple(SourceRun(*run) for run in self.marker.get("source_runs", ()))

    def read(self, index: int) -> Part:
        """Touches no other part's files, so a host needs only those of its own ranks."""
        arrays = self.arrays(index, [*_ARRAYS, "weights", "labels", *FEATURE_ARRAYS])
        labels = arrays.get("labels")
        matrix, columns = stored_features(arrays, self.marker.get("features"))
        return Part(
            index=index,
            starts=self.starts,
            directed=self.marker["directed"],
            ids=NodeIds.read(self._verified(index, "nodes.txt")),
            weights=arrays.get("weights"),
            features=matrix,
            feature_columns=columns,
            labels=None if labels is None else Labels(labels, tuple(self.marker["classes"])),
            **{name: arrays[name] for name in _ARRAYS},
        )

    def files(self, index: int) -> dict[str, int]:
        """The CRC-32 of each of a part's files, by name."""
        return dict(self.marker["by_part"][index]["crc32"])

    def arrays(self, index: int, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Read-only maps of those of the arrays that the part has."""
        return {
            name: np.asarray(np.load(self._verified(index, f"{name}.npy"), mmap_mode="r"))
            for name in names
            if name in _ARRAYS or f"{name}.npy" in self.files(index)
        }

    def keep_as(self, target: Path, group: Group) -> None:
        """Links or copies the folder to a path that all hosts share. Call it on every rank.

        Each rank brings its own part, which may be the only one on its host.
        """
        if group.on_first(target.exists):
            return
        draft = target.with_name(f".{target.name}{DRAFT_SUFFIX}")
        group.on_first(lambda: remove(draft))
        own = f"part{group.rank}"
        (draft / own).mkdir(parents=True)
        for name in self.files(group.rank):
            link_or_copy(self.path / own / Path(name).name, draft / own / Path(name).name)
        group.wait()
        if group.rank == 0:
            shutil.copyfile(self.path / MARKER, draft / MARKER)
            draft.rename(target)
        group.wait()

    def _verified(self, index: int, name: str) -> Path:
        file = self.path / f"part{index}" / name
        if not file.is_file():
            raise UserError(f"{file} is missing. Copy it to this host, or make the folder again.")
        if file_checksum(file) != self.files(index).get(name):
            raise UserError(f"{file} is damaged, or belongs to another partition. {_REDO}")
        return file


def read_whole(path: str | Path) -> Graph:
    """The graph that was cut, with the same rows."""
    folder = PartitionFolder.open(path)
    parts = [folder.read(index) for index in range(folder.plan.parts)]
    first = parts[0]
    own_rows = [part.rows[: part.size] for part in parts]

    def by_row(pieces: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.empty((first.num_nodes, *pieces[0].shape[1:]), pieces[0].dtype)
        for rows, piece in zip(own_rows, pieces, strict=True):
            joined[rows] = piece
        return joined

    order = np.argsort(np.concatenate(own_rows))
    numbered = all(part.ids.are_integers for part in parts)
    ids = pa.concat_arrays([part.ids.values if numbered else part.ids.text() for part in parts])
    weights = [part.weights for part in parts if part.weights is not None]
    graph = build_graph(
        NodeIds(ids).take(order),
        np.concatenate([part.rows[part.neighbors] for part in parts]),
        np.concatenate([np.repeat(p.rows[: p.size], np.diff(p.offsets)) for p in parts]),
        np.concatenate(weights) if weights else None,
        directed=True,  # both arcs of an undirected edge are already here
    )
    graph = replace(graph, directed=first.directed)
    if first.features is not None:
        pieces = [part.features for part in parts if part.features is not None]
        matrix = stack_rows(pieces)[order] if is_sparse(first.features) else by_row(pieces)
        graph = replace(graph, feature_matrix=matrix)
    if first.feature_columns:
        codes = by_row([part.feature_columns.codes for part in parts if part.feature_columns])
        graph = replace(graph, feature_columns=replace(first.feature_columns, codes=codes))
    if first.labels:
        values = by_row([part.labels.values for part in parts if part.labels])
        graph = replace(graph, labels=replace(first.labels, values=values))
    if any(folder.marker["split_sizes"]):
        graph = replace(graph, split=split_of(by_row([p.roles[: p.size] for p in parts])))
    marker = folder.marker  # what belongs to no part is with part 0
    records = [Path(name).stem for name in folder.files(0) if name.startswith("record_")]
    arrays = folder.arrays(0, [*records, "types", "dislikes"])
    return replace(
        graph,
        types=NodeTypes(arrays["types"], tuple(marker["types"])) if "types" in arrays else None,
        records=EdgeRecords.from_arrays(arrays, marker.get("relations") or ()),
        dislikes=arrays.get("dislikes"),
        spec=marker.get("spec", {}),
        source_runs=folder.source_runs,
    )
