"""The partition folder, whose format is in docs/formats.md."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError
from pgl_dist.graph.arrays import SourceRun
from pgl_dist.graph.features import FEATURE_ARRAYS, feature_arrays, feature_facts, stored_features
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.graph.store import fingerprint
from pgl_dist.partition.part import Part, cut_parts, offsets_of, whole_part
from pgl_dist.partition.plan import Plan, assign_owners
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import DRAFT_SUFFIX, link_or_copy, remove
from pgl_dist.storage.crc import file_checksum
from pgl_dist.storage.versions import read_sealed, write_sealed

PARTITION_FORMAT = 3
MARKER = "partition.json"
_ARRAYS = ("offsets", "neighbors", "halo", "rows", "in_degree", "out_degree", "roles")
_REDO = "Make the folder again with pgl-dist partition."


def is_partition_folder(path: str | Path) -> bool:
    return Path(path, MARKER).expanduser().is_file()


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
