import pytest

import pgl_dist
from benchmarks import gpu as benchmark


@pytest.mark.unsanitized
def test_fast_is_timed_by_phase_on_both_devices(emulated):
    rows = benchmark.compare_fast(pgl_dist.generate_graph(nodes=150))
    seconds = {name: list(map(float, times)) for name, *times in rows}
    assert {"Reading the graph", "Training", "Smoothing"} < set(seconds)
    assert seconds["The whole job"][0] > seconds["Training"][0] > 0
