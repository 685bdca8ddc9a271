"""Applies a finished run on related tables to rows at a time."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from pgl_dist.config.families import check_config
from pgl_dist.config.tables import READING_KEYS
from pgl_dist.data.related.load import load_newer, with_asked_rows
from pgl_dist.data.related.propose import reading_keys
from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.host import default_threads
from pgl_dist.devices.paddle_runtime import paddle_state_restored
from pgl_dist.errors import UserError
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.gnn.learner import load_weights
from pgl_dist.models.gnn.relational.encoders import SCALES_FORMAT
from pgl_dist.models.gnn.relational.feed import Feed
from pgl_dist.models.gnn.relational.keys import RelationalConfig
from pgl_dist.models.gnn.relational.model import RelationalModel
from pgl_dist.models.gnn.relational.trainer import SCALES_FILE
from pgl_dist.runs.predictions import Predictions
from pgl_dist.runs.run import Run
from pgl_dist.storage.versions import read_run_marker, read_versioned


@paddle_state_restored()
def predict_rows(
    run: Run, rows: Any, tables: Any, given: Mapping[str, Any], device: str
) -> Predictions:
    """See `Run.predict`."""
    if device not in ("auto", "cpu", "gpu"):
        raise UserError(f"device is {device!r}. Give auto, cpu or gpu.")
    given = dict(given)
    if tables is not None and "dataset" in given:
        raise UserError("The newer tables were given twice. Give one folder of them.")
    tables = given.pop("dataset", tables)
    broken = given.pop("broken_links", run.config.broken_links)
    keys = reading_keys({name: run.config[name] for name in READING_KEYS} | given, "predict")
    settled = {"broken_links": broken, "threads": default_threads()}
    config = check_config({**read_run_marker(run.path)["keys"], **settled}, "predict")
    assert isinstance(config, RelationalConfig) and run.graph and run.graph.sets and run.labels
    database, sets, labels = config.database, run.graph.sets, run.labels
    if tables is not None:
        sets = load_newer(database, sets, tables, keys, broken == "drop")
    rows = os.fspath(rows) if isinstance(rows, os.PathLike) else rows
    sets, asked = with_asked_rows(database, sets, rows, keys, broken == "drop")

    feed = Feed(config, sets, read_versioned(run.file(SCALES_FILE), SCALES_FORMAT)["scales"])
    targets = np.arange(len(sets.targets))
    sample = feed.rows_of(targets[:0])
    model = RelationalModel(config, sample, len(labels.classes), choose_device(device))
    load_weights(run, model)
    outputs = feed.outputs(model, targets)
    asked = asked or {"row": NodeIds.counting(len(targets) + 1).text(1)}
    ids = NodeIds(next(iter(asked.values())).cast(pa.large_string()).fill_null(""))
    if labels.numeric:
        return Predictions(ids, outputs, "targets", labels.classes, asked)
    return Predictions(ids, softmax(outputs, axis=1), "class", labels.classes, asked)
