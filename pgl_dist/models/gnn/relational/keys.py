"""The keys of a GNN on related tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import key
from pgl_dist.config.tables import PARTS, READING_KEYS, Database, located, stored_source
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.keys import LearnerKeys

_UNUSED_KEYS = sorted(DataKeys.model_fields.keys() - {"dataset", "task", "split", *READING_KEYS})
_FAN_OUTS = (32, 8, 1)  # from the targets outwards; the last serves all further layers
_PRIOR, _MOST_DECAY = 2, 0.01  # a fixed prior on the weights counts for less as the data grows
_STEPS_AN_EPOCH = 50
_STALE_SHARE = 0.25


class RelationalConfig(LearnerKeys):
    model: Literal["relational"] = key("relational", "A GNN on related tables.")
    trainer: Literal["relational"] = key("relational", "How to train the model.")
    tables: dict[str, Any] | None = key(
        None,
        "For each table, its `path`, `key`, `time` and `links`. `drop` lists columns to leave "
        "out, and `categories` those whose numbers are codes. Paths are looked for in `dataset`.",
        reads_data=True,
    )
    targets: dict[str, Any] | None = key(
        None,
        "What to predict: a `table`, and the `key`, `time` and `label` columns of the files "
        "`train`, `valid` and `test`. Without files, `label` is a column of the table, `split` "
        "divides its rows by time, and `hide` lists columns that a row does not see of itself.",
        reads_data=True,
    )
    broken_links: Literal["refuse", "drop"] = key(
        "refuse", "What to do with a link whose key its table lacks.", reads_data=True
    )
    task: Literal["auto", "classification", "regression"] = key(  # type: ignore[assignment]
        "auto", "`auto` takes numbers with fractions for amounts, and other labels for classes."
    )
    num_layers: int = key(
        2,
        "How many links lie between a target and the furthest rows that are summed up for it. "
        "Links to one row are followed without counting, except between two links from many.",
        ge=0,
        le=6,
    )
    fan_out: list[int] | None = key(
        None,
        "The most rows taken by one link, for each layer, the furthest first. -1 takes all. "
        "Default: 32 for the last layer, 8 for the one before, and 1 for the others.",
    )
    batch_size: int | None = key(
        None,
        "Targets in a step, over all ranks. Default: from 32 to 512, by the number of targets.",
        ge=1,
    )
    dropout: float = key(0.2, "The share of a target's hidden values dropped.", ge=0, le=0.999)
    stale_share: float | None = key(
        None,
        "The share of the training targets whose history is cut short, by up to a tenth of the "
        "training period. The model then also predicts for dates well after its tables end. "
        "Default: 0.25, or 0 for a table's own rows, which come with their history.",
        ge=0,
        le=1,
    )
    refit: int | None = key(
        None,
        "Passes over the validation targets, once they have chosen the weights and been scored. "
        "They are the latest labels that the model may learn from. Default: 10 if they are "
        "scored and lie between the training and the test targets in time, and else 0.",
        ge=0,
    )
    weight_decay: float | None = key(  # type: ignore[assignment]
        None,
        "The L2 penalty that Adam adds to every gradient. Default: 2 over the number of distinct "
        "rows among the training targets, and at most 0.01.",
        ge=0,
    )
    epoch: int = key(30, "The most passes over the training targets.", ge=0)
    learning_rate: float = key(0.003, "Adam's step size.", gt=0)
    patience: int | None = key(
        5, "Stop after this many evaluations without a better validation score.", ge=1
    )

    @property
    def database(self) -> Database:
        if not (self.tables and self.targets):
            raise UserError(
                f"The recipe relational needs the key {'targets' if self.tables else 'tables'}. "
                "`pgl-dist tables FOLDER > job.yaml` proposes a config to check and train."
            )
        return Database.parse(self.tables, self.targets)

    @property
    def fan_outs(self) -> list[int]:
        """From the targets outwards."""
        usual = [_FAN_OUTS[min(layer, len(_FAN_OUTS) - 1)] for layer in range(self.num_layers)]
        return usual if self.fan_out is None else self.fan_out[::-1]

    def defaults_for(self, targets: int, rows: int) -> dict[str, Any]:
        """The keys that depend on others, or on the training targets and their distinct rows."""
        decay = min(_PRIOR / rows, _MOST_DECAY)
        stale = _STALE_SHARE if self.database.targets.has_files else 0.0
        return {
            "stale_share": stale if self.stale_share is None else self.stale_share,
            "fan_out": self.fan_outs[::-1],
            "batch_size": self.batch_size or min(max(targets // _STEPS_AN_EPOCH, 32), 512),
            "weight_decay": decay if self.weight_decay is None else self.weight_decay,
            "eval_every": self.eval_every or (1 if self.patience else self.eval_every),
        }

    def input_paths(self) -> Iterator[Path]:
        yield from super().input_paths()
        for source in self.database.sources():
            if isinstance(source, str):
                yield located(source, self.dataset)

    def stored_sources(self) -> dict[str, Any]:
        """`tables` and `targets` as a run keeps them: with no DataFrame, and no relative path."""
        database = self.database
        tables = {
            name: _set_fields(vars(spec) | {"path": stored_source(spec.path, self.dataset)})
            for name, spec in database.tables.items()
        }
        targets = vars(database.targets)
        files = {part: stored_source(targets[part], self.dataset) for part in PARTS}
        return {"tables": tables, "targets": _set_fields(targets | files)}

    @model_validator(mode="before")
    @classmethod
    def _no_patience_without_scores(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"patience": None, **values} if values.get("eval_every") == 0 else values

    @model_validator(mode="after")
    def _keys_fit(self) -> "RelationalConfig":
        self.refuse_unused(_UNUSED_KEYS, "The recipe relational")
        has_files = self.tables and self.targets and self.database.targets.has_files
        if isinstance(self.split, str) or (self.split and has_files):
            raise ValueError(
                "Here split takes three shares, and only for targets that have no files. Remove it."
            )
        if self.class_weight and self.task == "regression":
            raise ValueError("task=regression has no classes to weigh. Remove class_weight.")
        counts = self.fan_outs
        if len(counts) != self.num_layers or any(n == 0 or not -1 <= n < 2**31 for n in counts):
            raise ValueError(
                f"fan_out={self.fan_out} needs a number for each of num_layers={self.num_layers}, "
                "which is at least 1, or -1 for all."
            )
        return self


def _set_fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entry.items() if value}
