import numpy as np
import pytest

from pgl_dist.devices.half import as_type, copy_rows
from tests.support.simd import SIMD_PATHS

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 32)


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize("columns", [slice(None), slice(3, 22)])
def test_conversions_are_numpys(path, columns, monkeypatch):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    halves = EVERY_HALF[:, columns]
    np.testing.assert_array_equal(as_type(halves, np.float32), halves.astype(np.float32))
    exact = EVERY_HALF.astype(np.float32)
    with np.errstate(all="ignore"):
        ties = (exact + np.roll(exact, 1)) / 2
        for floats in (exact, ties, np.nextafter(ties, 0), ties * 1.37, exact + 16):
            expected = floats[:, columns].astype(np.float16)
            np.testing.assert_array_equal(as_type(floats[:, columns], np.float16), expected)


def test_a_copy_keeps_to_its_columns():
    target = np.zeros((3, 40), np.float16)
    copy_rows(np.ones((3, 19), np.float32), target[:, 5:24])
    assert target[:, 5:24].all() and target.sum() == 3 * 19
