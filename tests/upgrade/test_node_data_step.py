"""GNN runs of format 2 whose table reads otherwise today.

It has dates, a column called group, a column of parts, the label `unknown`, and missing rows.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pgl_dist
from tests.support.paths import ROOT

STORED = ROOT / "tests" / "fixtures" / "node_data_format_2"


@pytest.mark.parametrize("recipe", ["gcn_full", "sage_sampled"])
def test_a_stopped_run_resumes_with_its_own_reading_and_split(recipe):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    run = pgl_dist.train(f"{recipe}/config.yaml", resume=True)
    np.testing.assert_allclose(run.embeddings, np.load(f"{recipe}.npy"), atol=1e-4)
    assert run.predict().names == ("0", "1.0", "unknown")


def test_changed_features_are_refused():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Path("nodes.csv").write_text(Path("nodes.csv").read_text().replace("-01-01", "-02-01", 1))
    with pytest.raises(pgl_dist.UserError, match="has changed"):
        pgl_dist.train("gcn_full/config.yaml", resume=True)
