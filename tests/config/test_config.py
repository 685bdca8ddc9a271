import logging

import numpy as np
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.overrides import parse_overrides
from pgl_dist.config.recipes import recipes, summary
from pgl_dist.config.yaml_text import format_yaml, parse_yaml
from pgl_dist.job_config import build_config

PGL_CONFIG = """model_name: Deepwalk
neg_num: 20
batch_size: 512
cpu_batch_size: 32
learning_rate: 0.0025
multiclass_learning_rate: 0.025
"""


@pytest.mark.parametrize("name", recipes())
def test_each_recipe_is_valid_and_described(name):
    config = pgl_dist.load_config(name)
    assert build_config(config, {}) == build_config(name, {})
    assert summary(recipes()[name]).endswith(".")


def test_command_line_beats_file_and_file_beats_default(write):
    path = write("job.yaml", "epoch: 3\nwalk_len: 7\nlearning_rate: 1e-3\n")
    config = build_config(path, parse_overrides(["epoch=010", "output=2024"]))
    assert (config.epoch, config.walk_len, config.win_size) == (10, 7, 10)
    assert (config.learning_rate, config.output) == (0.001, "2024")


def test_python_values_stand_for_yaml_ones(tmp_path):
    config = build_config("deepwalk", {"epoch": np.int64(2), "output": tmp_path})
    assert (config.epoch, config.output) == (2, str(tmp_path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 1\nepoch: 2\n", "line 2.*'epoch' is given twice"),
        ("walk_length: 3\n", "unknown key 'walk_length'. Did you mean 'walk_len'"),
        ("epoch: -1\n", "epoch=-1 is not allowed"),
        ("epoch: true\n", "epoch=True is not allowed"),
        ("learning_rate: .nan\n", "learning_rate"),
        ("optimizer: lion\n", "'sgd', 'adagrad' or 'adam'"),
        ("model: deepwalker\n", "Did you mean 'deepwalk'"),
        ("embed_size: 4\nnum_emb_part: 8\n", "lower num_emb_part"),
        ("resume: true\noverwrite: true\n", "only one"),
        ("- a\n", "key: value"),
        ("epoch: !!python/name:os.getcwd\n", "not valid YAML"),
    ],
)
def test_mistakes_are_named(write, text, message):
    with pytest.raises(UserError, match=message) as error:
        pgl_dist.load_config(write("job.yaml", text))
    assert "job.yaml" in str(error.value)


def test_written_yaml_reads_back():
    values = {"a": "1e5", "b": "08", "c": 1e-5, "d": None, "e": "北京", "f": [1, 2]}
    assert parse_yaml(format_yaml(values), "text") == values


def test_pgl_config_keeps_its_meaning(write, monkeypatch, caplog):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "4")
    with caplog.at_level(logging.INFO):
        config = pgl_dist.load_config(write("pgl.yaml", PGL_CONFIG))
    assert (config.optimizer, config.schedule, config.epoch) == ("adam", "constant", 400)
    assert (config.batch_size, config.neg_weight, config.init_range) == (2048, 0.05, 1.0)
    assert "Unused: cpu_batch_size, multiclass_learning_rate" in caplog.text
