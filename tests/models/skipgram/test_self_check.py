import pytest

import pgl_dist
from pgl_dist.models.skipgram import self_check
from pgl_dist.models.skipgram.fused_step import FusedStep
from tests.support.simd import SIMD_PATHS

VECTOR_PATHS = [path for path in SIMD_PATHS if "portable" not in str(path)]


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "adam"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_sound_vector_paths_pass_with_room_to_spare(monkeypatch, path, optimizer, dtype):
    monkeypatch.setattr(self_check, "_TOLERANCE", self_check._TOLERANCE / 10)
    for width in (1, 3, 50, 128, 5000):
        self_check.check_vector_path.__wrapped__(path, optimizer, width, dtype)


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("error", [1.01, float("nan")])
def test_a_wrong_vector_path_stops_the_job(monkeypatch, path, error):
    class WrongRate(FusedStep):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.error = 1 if arguments[-1] == "portable" else error

        def train(self, tiles, rates, keys):
            return super().train(tiles, rates * self.error, keys)

    monkeypatch.setenv("PGL_DIST_SIMD", path)
    monkeypatch.setattr(self_check, "FusedStep", WrongRate)
    self_check.check_vector_path.cache_clear()
    keys = {"dataset": "generated:nodes=50", "device": "cpu", "epoch": 1, "eval_every": 0}
    for engine in ("fused", "program"):
        with pytest.raises(pgl_dist.UserError, match=f"{path} kernel is wrong.*stock_operators"):
            pgl_dist.train("deepwalk", engine=engine, **keys)
    run = pgl_dist.train("deepwalk", engine="program", stock_operators=True, **keys)
    assert run.result["operators"] == "stock"
