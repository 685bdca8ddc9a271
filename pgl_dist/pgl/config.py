"""Translates a config of PGL's DeepWalk example, keeping what it means there."""

import logging
from typing import Any

from pgl_dist.config.keys import check_keys
from pgl_dist.errors import UserError
from pgl_dist.models.skipgram.keys import SkipGramConfig

log = logging.getLogger(__name__)

# What PGL fixes in code or in the defaults of its flags.
_IMPLIED = {
    "dataset": "BlogCatalog",
    "epoch": 400,
    "optimizer": "adam",
    "schedule": "constant",
    "init_range": 1.0,
    "neg_pool": 64,  # PGL draws negatives for each pair, and a small pool's noise slows Adam
    "sharding": "columns",
    "deterministic": True,  # Adam's rate is set for whole batches, not for single walks
}
_UNUSED = ("cpu_batch_size", "multiclass_learning_rate")


def is_pgl_config(values: dict[str, Any]) -> bool:
    return "model_name" in values


def translate(values: dict[str, Any], world_size: int, where: str) -> dict[str, Any]:
    ours = {**_IMPLIED, **values}
    model = ours.pop("model_name")
    if str(model).lower() != "deepwalk":
        raise UserError(
            f"{where}: model_name is '{model}', but only PGL's Deepwalk config is translated. "
            "Start from a recipe instead: `pgl-dist config` lists them."
        )
    unused = [name for name in _UNUSED if ours.pop(name, None) is not None]
    checked = check_keys(SkipGramConfig, ours, where)
    ours["batch_size"] = (checked.batch_size or 64) * world_size
    ours.setdefault("neg_weight", 1 / checked.neg_num)
    log.info(
        "%s is a PGL config: Adam at a constant rate, batch_size for each rank, and all "
        "negatives weighing as one pair.%s",
        where,
        f" Unused: {', '.join(unused)}." if unused else "",
    )
    return ours
