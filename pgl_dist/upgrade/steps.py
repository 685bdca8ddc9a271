"""The steps in their order, and what they give together."""

import json
from pathlib import Path
from typing import Any

from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.storage.versions import read_run_marker
from pgl_dist.upgrade.edge_data import EdgeDataStep
from pgl_dist.upgrade.gnn import GnnStep
from pgl_dist.upgrade.hold_outs import HoldOutsStep
from pgl_dist.upgrade.node_data import NodeDataStep
from pgl_dist.upgrade.skipgram import SkipGramStep
from pgl_dist.upgrade.step import Earlier

STEPS = (EdgeDataStep(), NodeDataStep(), HoldOutsStep(), SkipGramStep(), GnnStep())


def earlier_run(folder: Path) -> Earlier:
    """The run may have been resumed since. Its run.json then keeps what it began with."""
    marker = read_run_marker(folder)
    if "began" in marker:
        return Earlier(folder, **marker["began"])
    keys = read_mapping(folder / "config.yaml")
    return Earlier(folder, marker["format"], keys, marker.get("graph", ""))


def todays_keys(earlier: Earlier) -> dict[str, Any]:
    keys: dict[str, Any] = json.loads(json.dumps(earlier.keys))
    for step in STEPS:
        step.keys(earlier, keys)
    return keys


def todays_document(
    earlier: Earlier, name: str, content: dict[str, Any] | None
) -> dict[str, Any] | None:
    for step in STEPS:
        content = step.document(earlier, name, content)
    return content
