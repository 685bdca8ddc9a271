import signal
from unittest.mock import patch

import pytest

import pgl_dist
from pgl_dist.errors import Stopped
from pgl_dist.runs.folder import RunFolder


def train_until(step, recipe, **keys):
    """Trains until rank 0 logs `step`, where it gets a real SIGTERM."""
    log = RunFolder.log_metrics

    def log_and_signal(folder, record):
        log(folder, record)
        if record["kind"] == "step" and record["step"] == step:
            signal.raise_signal(signal.SIGTERM)

    with patch.object(RunFolder, "log_metrics", log_and_signal), pytest.raises(Stopped):
        pgl_dist.train(recipe, **keys)
