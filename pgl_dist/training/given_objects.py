"""What Python gives `train` in the place of files. No config can hold it, so it goes beside one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pgl_dist.config.data import IN_PYTHON, DataKeys
from pgl_dist.config.run import RunKeys
from pgl_dist.data.load import is_object, load_dataset, with_rights_of
from pgl_dist.data.request import NODE_KEYS
from pgl_dist.data.spec import with_file_keys
from pgl_dist.graph.graph import Graph

_OF_THE_GRAPH = ("dataset", "relations", *NODE_KEYS)
_TAKE_OBJECTS = (*_OF_THE_GRAPH, "test_edges", "init_from")
# These data keys still apply to a graph once it is loaded.
_AFTER_LOADING = ("task", "normalize_features", "split_seed")


def set_aside(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys, with a mark in the place of each object, and those objects by key."""
    objects = {name: keys[name] for name in _TAKE_OBJECTS if is_object(name, keys.get(name))}
    by_type = objects.get("features")
    if isinstance(by_type, Mapping) and not any(is_object("features", v) for v in by_type.values()):
        del objects["features"]  # a file for each type
    marks: dict[str, Any] = dict.fromkeys(objects, IN_PYTHON)
    if "dataset" in objects:
        marks["dataset"] = None
    if "relations" in objects:
        marks["relations"] = dict.fromkeys(objects["relations"], IN_PYTHON)
    return {**keys, **marks}, objects


def with_loaded_graph(
    config: RunKeys, objects: Mapping[str, Any]
) -> tuple[RunKeys, Graph | None, dict[str, Any]]:
    """The config of a job on the graph that the objects make, that graph, and the other objects."""
    own = {name: objects[name] for name in _OF_THE_GRAPH if name in objects}
    others = {name: value for name, value in objects.items() if name not in own}
    source = own.pop("dataset", None)
    if not own and (source is None or isinstance(source, Graph)):
        return config, source, others
    shares = config.split if isinstance(config.split, list) else None
    later = [*(own.keys() - {"relations"}), "split_seed", *(["split"] if shares else [])]
    graph = load_dataset(config.changed(**dict.fromkeys(later)), source, own)
    graph = replace(graph, spec=with_file_keys(graph.spec, config.model_dump()))
    used = {name: None for name in DataKeys.model_fields if name not in _AFTER_LOADING}
    loaded = config.changed(**{**used, "split": shares})
    loaded.note_typed(config.typed_keys)
    return loaded, with_rights_of(graph, config, own), others
