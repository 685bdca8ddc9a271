"""`tensorboard=true`: the records of metrics.jsonl as TensorBoard's curves."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from pgl_dist.errors import UserError
from pgl_dist.runs.contents import CURVES, CURVES_SUFFIX
from pgl_dist.runs.folder import RunFolder


def require_tensorboard() -> None:
    if find_spec("tensorboardX") is None:
        raise UserError(
            "tensorboard=true needs tensorboardX. Run: pip install 'pgl-dist[tensorboard]'"
        )


class Curves:
    """Each number of a record is the scalar KIND/NAME, such as epoch/loss, by the step."""

    def __init__(self, folder: RunFolder, earlier: Iterable[dict[str, Any]]) -> None:
        """The curves begin anew from `earlier`, so that steps taken twice are drawn once."""
        from tensorboardX import SummaryWriter

        folder.remove_curves()
        self._writer = SummaryWriter(
            str(folder.path / CURVES), flush_secs=5, filename_suffix=CURVES_SUFFIX
        )
        for record in earlier:
            self.add(record)

    def add(self, record: dict[str, Any]) -> None:
        for name, value in record.items():
            named = {f"{name}/{k}": v for k, v in value.items()} if isinstance(value, dict) else {}
            for tag, number in (named or {name: value}).items():
                if isinstance(number, int | float) and tag not in ("step", "epoch"):
                    self._writer.add_scalar(f"{record['kind']}/{tag}", number, record["step"])

    def close(self) -> None:
        self._writer.close()
