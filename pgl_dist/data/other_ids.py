"""Graph files that spell each node in two ways: by an id, and by an attribute such as `name`."""

from dataclasses import replace

import pyarrow as pa

from pgl_dist.data.notes import note, warn
from pgl_dist.data.raw import RawGraph, as_ids, coded
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import NodeIds


def spelled_as(raw: RawGraph, wanted: list[pa.Array], where: str) -> RawGraph:
    """Renames the nodes if the node files, whose ids are `wanted`, know them only by a name."""
    if not raw.other_ids:
        return raw
    own = NodeIds(raw.sources.dictionary)
    if _knows_any(own, wanted):
        return raw
    for attribute, names in raw.other_ids.items() if wanted else ():
        if _knows_any(NodeIds(ids := as_ids(names, where)), wanted):
            note(f"{where}: nodes go by their attribute '{attribute}', as in the node files.")
            sources, targets = (
                coded(to_numbers(e.indices), ids) for e in (raw.sources, raw.targets)
            )
            labels = raw.labels and replace(raw.labels, ids=coded(own.rows_of(raw.labels.ids), ids))
            return replace(raw, sources=sources, targets=targets, labels=labels)
    attribute, names = next(iter(raw.other_ids.items()))
    if raw.made_up_ids and names != list(own):
        warn(
            f"{where}: nodes go by ids such as '{own[0]}'. Set id_attribute={attribute} to call "
            f"them by names such as '{names[0]}', or id_attribute=id to keep the ids."
        )
    return raw


def _knows_any(ids: NodeIds, wanted: list[pa.Array]) -> bool:
    return any((ids.rows_of(some) >= 0).any() for some in wanted)
