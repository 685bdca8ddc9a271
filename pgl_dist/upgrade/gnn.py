"""Earlier releases' GNN keys. Format 2 stored them as they were settled, and needs no change."""

import json
from typing import Any

from pgl_dist.models.gnn import FAMILY
from pgl_dist.upgrade.step import Earlier, Step


class GnnStep(Step):
    def keys(self, earlier: Earlier, keys: dict[str, Any]) -> None:
        if keys.get("trainer") not in FAMILY.trainers or earlier.format > 1:
            return
        keys["weight_unit"] = 1.0
        if _logged_accuracy(earlier):  # with several labels a node, `auto` is the metric it had
            keys["metric"] = "accuracy"


def _logged_accuracy(earlier: Earlier) -> bool:
    log = earlier.path / "metrics.jsonl"
    lines = log.read_bytes().splitlines() if log.exists() else []
    return any("accuracy" in json.loads(line) for line in lines[:1])
