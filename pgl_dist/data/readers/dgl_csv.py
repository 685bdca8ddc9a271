"""DGL's CSV layout: a meta.yaml that lists files of edges and of nodes."""

import re
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.data.damage import reading
from pgl_dist.data.tabular.dialect import Hints
from pgl_dist.data.tabular.numbers import is_number
from pgl_dist.data.tabular.opening import open_table
from pgl_dist.data.tabular.table import Table
from pgl_dist.errors import UserError

_META = "meta.yaml"


def dgl_keys(folder: Path, keys: DataKeys) -> dict[str, Any] | None:
    """The data keys that read the folder, or None if it does not have this layout."""
    if not (folder / _META).is_file() or "edge_data" not in (meta := read_mapping(folder / _META)):
        return None
    with reading(folder / _META, "DGL's list of files", AttributeError):
        edge_files, node_files = meta["edge_data"], meta.get("node_data") or []
        hints = Hints(meta.get("separator"), header=True, encoding=keys.encoding)
        _refuse_several_graphs(open_table(folder / edge_files[0]["file_name"], hints))
        ends = {
            (e.get("src_id_field", "src_id"), e.get("dst_id_field", "dst_id")) for e in edge_files
        }
        found: dict[str, Any] = {"columns": list(*ends)} if len(ends) == 1 else {}
        tables = [open_table(folder / entry["file_name"], hints) for entry in node_files]
        roles = [_node_keys(table, entry) for table, entry in zip(tables, node_files, strict=True)]
        kinds = [entry.get("etype") or ("_V", "_E", "_V") for entry in edge_files]
        if len(kinds) == 1 and kinds[0][0] == kinds[0][2]:
            found["dataset"] = str(folder / edge_files[0]["file_name"])
            return found | ({"nodes": tables[0].where, **roles[0]} if tables else {})
        names = ("-".join(re.sub(r"[-:\s]", "_", str(word)) for word in kind) for kind in kinds)
        found["relations"] = dict(zip(names, (e["file_name"] for e in edge_files), strict=True))
        return found | _typed_node_keys(node_files, roles, keys)


def _node_keys(table: Table, entry: dict[str, Any]) -> dict[str, str]:
    """The keys for which a file of nodes has columns."""
    node, names = entry.get("node_id_field", "node_id"), table.names or []
    first = dict(zip(names, table.sample[0], strict=True)) if table.sample else {}
    masks = [name for name in names if name.endswith("_mask")]
    others = [v for k, v in first.items() if k not in (node, "label", "graph_id", *masks)]
    present = {
        "labels": "label" in names,
        "split": "train_mask" in masks,
        "features": any(is_number(cell.strip("[]").split(",")[0]) for cell in others),
    }
    found = {key: table.where for key, has in present.items() if has}
    return found if node == "node_id" else found | {"id_column": node}


def _typed_node_keys(
    entries: list[dict[str, Any]], roles: list[dict[str, str]], keys: DataKeys
) -> dict[str, Any]:
    """Each type's features, and the labels and the split of one type."""
    if keys.features or keys.labels or isinstance(keys.split, str):
        return {}
    by_type = {str(entry.get("ntype")): role for entry, role in zip(entries, roles, strict=True)}
    labelled = [kind for kind, role in by_type.items() if "labels" in role]
    if len(labelled) > 1 and not keys.label_type:
        raise UserError(
            f"The node types {', '.join(labelled)} all have labels, and a job learns those of "
            f"one. Choose it, as in label_type={labelled[0]}."
        )
    features = {kind: role["features"] for kind, role in by_type.items() if "features" in role}
    kind = keys.label_type or next(iter([*labelled, *features]), None)
    found: dict[str, Any] = {"label_type": kind, **by_type.get(kind, {})} if kind else {}
    return found | {"features": features} if set(features) - {kind} else found


def _refuse_several_graphs(edges: Table) -> None:
    if "graph_id" in (names := edges.names or []):
        graphs = edges.read({names.index("graph_id"): "t"}).texts[0].dictionary
        if len(graphs) > 1:
            raise UserError(
                f"{edges.where}: it holds {len(graphs):,} graphs, whose node ids overlap, and a "
                "job trains on one graph. Keep the rows of one graph_id."
            )
