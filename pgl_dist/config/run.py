"""Keys that every trainer has."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from pydantic import PrivateAttr, model_validator

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import key


class RunKeys(DataKeys):
    """A trainer's schema narrows `model` and `trainer`, and may restate a default."""

    # If not, the trainer reads its own data, and finds what Python gave in `Inputs.objects`.
    reads_graph: ClassVar[bool] = True

    model: str = key(..., "What to train.")
    trainer: str = key(..., "How to train it.")
    output: str | None = key(
        None, "The run folder. Default: a new folder under ./runs.", file=True, free=True
    )
    overwrite: bool = key(
        False, "Replace the run that `output` holds, once the new one is whole.", free=True
    )
    epoch: int = key(10, "Passes over the training data.", ge=0)
    learning_rate: float = key(0.01, "The optimizer's step size.", gt=0)
    seed: int = key(0, "Seeds every random choice.", ge=0)
    threads: int | None = key(
        None, "Threads of each rank. Default: its share of the cores.", free=True, ge=1, le=4096
    )
    device: Literal["auto", "cpu", "gpu"] = key(
        "auto", "`auto` takes the rank's GPU if there is one that the job can use.", free=True
    )
    log_every: int = key(200, "Steps between records in metrics.jsonl.", free=True, ge=1)
    eval_every: int | None = key(
        None,
        "Epochs between evaluations. Default: only at the end. 0: never, nor at the end.",
        free=True,
        ge=0,
    )
    profile: bool = key(
        False,
        "Print Paddle's operator table and a Python call tree, and write a trace to the run's "
        "profile folder.",
        free=True,
    )
    tensorboard: bool = key(
        False, "Also write the records as curves, to the run's tensorboard folder.", free=True
    )
    resume: bool = key(False, "Continue from the checkpoint in `output`, if it has one.", free=True)
    checkpoint_seconds: float = key(
        600.0, "Seconds of training between checkpoints. 0: at every chance.", free=True, ge=0
    )

    _typed_keys: frozenset[str] = PrivateAttr(frozenset())

    @property
    def typed_keys(self) -> frozenset[str]:
        """Those that the user put over the recipe or the file. A changed copy has none."""
        return self._typed_keys

    def note_typed(self, names: Iterable[str]) -> None:
        self._typed_keys = frozenset(names)

    @property
    def gpu_engine(self) -> str:
        """What would run on a GPU: `program` is Paddle, `fused` our kernels, and `auto` either."""
        return "program"

    @model_validator(mode="after")
    def _resume_or_overwrite(self) -> "RunKeys":
        if self.resume and self.overwrite:
            raise ValueError(
                "resume=true keeps a run and overwrite=true replaces it. Set only one."
            )
        if self.overwrite and not self.output:
            raise ValueError("overwrite=true needs output=, the folder whose run it replaces.")
        return self
