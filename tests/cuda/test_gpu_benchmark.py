import numpy as np
import pytest

import pgl_dist
from benchmarks import gpu as benchmark
from benchmarks.stock_step import StockStep
from pgl_dist.models.skipgram.tables import context_table, node_table
from pgl_dist.sampling.tiles import Tiles
from tests.models.skipgram.step_cases import LAYOUT, NODES, RATES, assert_is_reference, make_tables

pytestmark = [pytest.mark.unsanitized, pytest.mark.slow]


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.cupy)])
def test_the_stock_operators_take_the_same_step(library):
    xp, tables = pytest.importorskip(library), make_tables()[0]
    nodes = np.random.default_rng(0).integers(NODES, size=(5, 17), dtype=np.int32)
    step = StockStep(xp, node_table(tables).values, context_table(tables).values, LAYOUT)
    loss = float(step.train(xp.asarray(nodes), float(RATES[0])))
    for table, values in ((node_table(tables), step.node), (context_table(tables), step.context)):
        table.values[:] = values.tolist()
    assert_is_reference(tables, loss, Tiles(nodes, np.full(5, 11, np.int32)))


def test_the_benchmark_fills_its_table(emulated):
    graph, bandwidth = pgl_dist.generate_graph(nodes=100), benchmark.copy_bandwidth(emulated, 999)
    rows = benchmark.compare(np, graph, bandwidth, epoch=1, embed_size=8, walk_len=6)
    assert len(rows) == 4 and rows[0][3] == "1.00" and 0 < float(rows[0][4]) <= 1
    assert all(int(row[2].replace(",", "")) > int(row[1].replace(",", "")) > 0 for row in rows)
