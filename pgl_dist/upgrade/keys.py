"""What an earlier run's keys meant, in today's keys."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.data.load import edge_file
from pgl_dist.data.nodes import layout
from pgl_dist.data.nodes.features import distinct_names
from pgl_dist.data.nodes.files import open_source
from pgl_dist.data.nodes.labels import asked_labels, chosen_labels
from pgl_dist.data.nodes.splits import mask_columns, part_columns
from pgl_dist.data.readers.edge_list import open_edges, read_edge_list
from pgl_dist.data.readers.ends import find_ends, is_numeric
from pgl_dist.data.readers.formats import format_of
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import EdgeTable, Table
from pgl_dist.errors import UserError
from pgl_dist.models.recommend.keys import FEATURE_KEYS, UNUSED_KEYS
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.upgrade.earlier import Earlier

_READING_KEYS = ("format", "header", "separator", "skip_lines", "comment", "encoding")
_GROUP = Pattern("(node )?(category|group|community)( id| name)?")  # were taken for labels
# The recipes that have changed since format 3, as they were.
_SMOOTHED = {"model": "deepwalk", "embed_size": 128, "init_range": 0.02}
_RECIPES_OF_FORMAT_3: dict[str | None, dict[str, Any]] = {
    "fast": {
        **_SMOOTHED,
        "epoch": 3,
        "walk_len": 20,
        "win_size": 5,
        "neg_num": 1,
        "neg_pool": 8,
        "learning_rate": 0.2,
        "smooth_rounds": 6,
    },
    "best": {
        **_SMOOTHED,
        "epoch": 40,
        "walk_len": 40,
        "win_size": 10,
        "neg_num": 5,
        "neg_pool": 24,
        "learning_rate": 0.015,
        "smooth_rounds": 5,
        "smooth_hops": 2,
    },
    "recommend": {"model": "recommend", "embed_size": 256},
}
_SMOOTHING_OF_FORMAT_3 = {"link_score": "dot", "smooth_detail": 0.0}
_RECOMMENDER_EPOCHS = 3  # the default until format 4


def todays_keys(earlier: Earlier) -> dict[str, Any]:
    """Keys that today mean what the stored ones meant."""
    keys: dict[str, Any] = json.loads(json.dumps(earlier.keys))
    if not earlier.stands_alone:
        keys = _keys_of_format_3(earlier, keys)
    if keys.get("propagate"):
        keys |= _SMOOTHING_OF_FORMAT_3
    return keys


def keys_that_train(earlier: Earlier, given: Mapping[str, Any]) -> dict[str, Any]:
    """Today's keys for a file that has `given`, and that described the run or has been edited."""
    keys = todays_keys(earlier)
    if keys.get("propagate") and keys.get("smooth_rounds") == 0:  # it ended by ProNE
        del keys["smooth_rounds"]
    edits = {name: value for name, value in given.items() if value != earlier.keys.get(name)}
    return keys | {name: value for name, value in edits.items() if value is not None}


def keys_that_resume(
    earlier: Earlier, recipe: str | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Today's keys for a job that resumes the run from a recipe, or else from a file."""
    if not earlier.stands_alone:
        return keys_that_train(earlier, {} if recipe else given)
    # Nothing more is taken from the run, so that another job is refused as it is today.
    keys = dict(given)
    if recipe in _RECIPES_OF_FORMAT_3:
        keys = {"dataset": given.get("dataset"), **_RECIPES_OF_FORMAT_3[recipe]}
    if earlier.keys["trainer"] == "recommender":
        keys.setdefault("epoch", _RECOMMENDER_EPOCHS)
    if earlier.keys.get("propagate"):
        keys |= _SMOOTHING_OF_FORMAT_3
    return keys


def _keys_of_format_3(earlier: Earlier, keys: dict[str, Any]) -> dict[str, Any]:
    pin_edge_keys(keys)
    pin_node_keys(earlier, keys)
    if keys.get("holdout_by") == "time":
        keys["holdout_by"] = "latest"
    if keys["trainer"] == "recommender":
        unused = (*UNUSED_KEYS, *FEATURE_KEYS)
        return {name: value for name, value in keys.items() if name not in unused}
    if keys["trainer"] == "skipgram":
        _pin_smoothing(earlier, keys)
    elif earlier.format == 1:  # later GNN runs store theirs
        keys["weight_unit"] = 1.0
    return keys


def pin_edge_keys(keys: dict[str, Any]) -> None:
    """Every row was an edge, and every id stayed as it was typed."""
    dataset, relations = keys.get("dataset"), keys.get("relations")
    if not (dataset or relations) or is_partition_folder(dataset):
        return
    keys |= {"rating_column": "none", "dislike_relations": [], "exact_ids": True}
    keys["node_types"] = keys.get("node_types") or []
    with suppress(UserError):  # data that is gone or damaged is reported where it is needed
        if relations:
            paths = [Path(dataset or ".") / file for file in relations.values()]
        else:
            paths = [path] if (path := edge_file(str(dataset))) else []
        _pin_layout(paths, keys)


def _pin_layout(paths: list[Path], keys: dict[str, Any]) -> None:
    """A table's own statement of direction had no effect, and types did not choose columns."""
    reading = check_keys(DataKeys, {name: keys.get(name) for name in _READING_KEYS}, "config")
    if not paths or any(format_of(p, reading.format).read is not read_edge_list for p in paths):
        return
    keys["directed"] = bool(keys.get("directed"))
    tables = [open_edges(path, reading) for path in paths]
    if keys.get("columns") or not all(table.sample for table in tables):
        return
    choices = {_edge_columns(table, keys) for table in tables}
    if len(choices) == 1 and (columns := choices.pop()):
        keys["columns"] = [column + 1 for column in columns]


def _edge_columns(table: EdgeTable, keys: dict[str, Any]) -> tuple[int, ...]:
    """Empty where no key is needed."""
    roles = {key: keys.get(key) for key in ("relation_column", "time_column")}
    taken = {table.column(one, key) for key, one in roles.items() if one and one != "none"}
    ends = find_ends(table, taken)
    if table.names:
        is_typed = keys["node_types"] or keys.get("relations")
        return ends if is_typed else ()
    third = table.filled[-1]  # it was the weight even if it held Unix times
    is_weight = table.filled == [*ends, third] and third not in taken and is_numeric(table, third)
    return (*ends, third) if is_weight and keys.get("weighted") is not False else ()


def pin_node_keys(earlier: Earlier, keys: dict[str, Any]) -> None:
    if keys.get("labels"):
        keys["exact_classes"] = True
    if not earlier.is_gnn:
        keys["normalize_features"] = None
        return
    keys.setdefault("scale_features", "none")
    keys.setdefault("encode_categories", False)
    if keys.get("feature_columns") == "numbers":
        keys["feature_columns"] = None
    if keys.get("features"):
        keys["missing_features"] = "zero"
        keys.update(_feature_columns(earlier, keys))


def _feature_columns(earlier: Earlier, keys: dict[str, Any]) -> dict[str, Any]:
    """Keys that read a table of features as it was read.

    Dates and amounts were categories. Before schemas there were only numbers, masks among them.
    """
    try:
        reading = DataKeys.among(keys, "config")
        source = Path(str(reading.features))
        if isinstance(reading.features, dict) or (source / "run.json").exists():
            return {}
        table, _ = open_source(source, "features", reading)
        if not (isinstance(table, Table) and table.names):
            return {}
        _, columns = layout.id_and_others(table, reading, "its features", wide=True)
        apart = layout.label_columns(table) + table.named(_GROUP) + part_columns(table)
        if reading.labels == reading.features:
            apart += chosen_labels(table, reading)[1]
        names = distinct_names(table)
        columns = [c for c in columns if c not in apart and names[c] not in asked_labels(reading)]
        if reading.feature_columns:
            columns = [table.column(name, "feature_columns") for name in reading.feature_columns]
    except UserError:  # the data is gone
        return {}
    if earlier.keys.get("feature_columns", "numbers") == "numbers":
        return {"feature_columns": [c + 1 for c in columns if layout.has_values(table, c)]}
    if not reading.feature_columns:
        columns = [column for column in columns if column not in mask_columns(table)]
    schema = earlier.schema
    numeric = {name.partition("[")[0] for name in schema["tables"][0]["names"]} if schema else names
    texts = [names[column] for column in columns if names[column].partition("[")[0] not in numeric]
    return {"feature_columns": [c + 1 for c in columns], "category_columns": texts or None}


def _pin_smoothing(earlier: Earlier, keys: dict[str, Any]) -> None:
    """`propagate=true` without rounds meant ProNE's propagation. Format 1 had no rounds."""
    keys.setdefault("table_dtype", "float32")
    if not keys.setdefault("propagate", False):
        keys.update(smooth_rounds=None, smooth_hops=None)
    elif _ended_by_prone(earlier):
        # Its vectors are not its tables, and without rounds its links are scored by those.
        keys.update(smooth_rounds=0, smooth_hops=None)
    elif not keys.get("smooth_rounds"):
        # The first job that resumes it chooses both, and later ones inherit them.
        keys.pop("smooth_rounds", None)
        keys.pop("smooth_hops", None)


def _ended_by_prone(earlier: Earlier) -> bool:
    """The keys are read anew, since a run that was resumed since has ended by smoothing."""
    return earlier.finished and not read_mapping(earlier.path / "config.yaml").get("smooth_rounds")
