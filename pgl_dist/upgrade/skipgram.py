"""Earlier releases' skip-gram keys."""

from typing import Any

from pgl_dist.config.yaml_text import read_mapping
from pgl_dist.models.skipgram.settings import DEFAULT_ROUNDS
from pgl_dist.upgrade.step import Earlier, Step


class SkipGramStep(Step):
    def keys(self, earlier: Earlier, keys: dict[str, Any]) -> None:
        """`propagate=true` without rounds meant ProNE's propagation. Format 1 had no rounds."""
        if keys["trainer"] != "skipgram":
            return
        keys.setdefault("table_dtype", "float32")
        if not keys.setdefault("propagate", False):
            keys.update(smooth_rounds=None, smooth_hops=None)
        elif _ended_by_prone(earlier):
            # Its vectors are not its tables, and without rounds its links are scored by those.
            keys.update(smooth_rounds=0, smooth_hops=None)
        elif not keys.get("smooth_rounds"):
            keys["smooth_rounds"] = DEFAULT_ROUNDS
            keys.pop("smooth_hops", None)  # which the resumed job chooses


def _ended_by_prone(earlier: Earlier) -> bool:
    """The keys are read anew, since a run that was resumed since has ended by smoothing."""
    return earlier.finished and not read_mapping(earlier.path / "config.yaml").get("smooth_rounds")
