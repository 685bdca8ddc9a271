import numpy as np
import pytest

from pgl_dist._native.graph import simd_paths
from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.embedding.fused import FusedEngine
from pgl_dist.embedding.rule import UpdateRule
from pgl_dist.embedding.tables import Tables
from pgl_dist.embedding.trainer import settle
from pgl_dist.sampling.tiles import Tiles, window_layout
from tests.embedding.reference_step import reference_step

LAYOUT = window_layout(walk_len=11, win_size=3, pool=6, negative_weight=5)
NODES, BATCH = 40, 5
OPTIMIZERS = ["sgd", "adagrad", "adam"]


def make(engine, device="cpu", nodes=NODES, **keys):
    keys = {"batch_size": BATCH, "threads": 2, "deterministic": True, "embed_size": 20, **keys}
    config = settle(SkipGramConfig(engine=engine, init_range=0.5, **keys), Group(device))
    tables = Tables(nodes, config, 0, 1)
    tables.context.values[:NODES] = np.random.default_rng(1).normal(0, 0.3, (NODES, tables.width))
    if config.shared_embedding:
        tables.rate_scales[tables.node.name] = np.resize(np.float32([1, 0, 0.2]), nodes)
    if engine == "fused":
        kind = FusedEngine
    else:
        from pgl_dist.embedding.program_engine import ProgramEngine as kind
    return tables, kind(tables, LAYOUT, UpdateRule.of(config, 1), config, Group(device))


def some_tiles():
    """With repeats, short walks, one batch without any pair, and a short last batch."""
    nodes = np.random.default_rng(0).integers(NODES - 3, size=(17, 17), dtype=np.int32)
    nodes[1, :11] = 3
    lengths = np.array([11, 11, 4, 1, 2] + [1] * 5 + [11, 7, 11, 9, 11, 11, 3], np.int32)
    nodes[:, :11][np.arange(11) >= lengths[:, None]] = -1
    nodes[3, [0, 12]] = NODES - 1  # only in a tile without weight, so it must stay untouched
    return Tiles(nodes, lengths)


def assert_equals_reference(engine, step=BATCH, **keys):
    tables, made = make(engine, **keys)
    expected, _ = make("fused", **{**keys, "device": "cpu"})
    tiles, rates = some_tiles(), np.array([0.05, 0.04, 0.03, 0.02], np.float32)
    loss = made.train(tiles, rates)
    made.to_host()
    expected_loss = sum(
        reference_step(expected, LAYOUT, batch, keys["optimizer"], rates[i * step // BATCH])
        for i, batch in enumerate(tiles.batches(step))
    )
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for name, view in expected.views_by_block().items():
        np.testing.assert_allclose(tables.views_by_block()[name], view, 1e-4, 1e-4, err_msg=name)


@pytest.mark.older_stack
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_program_equals_numpy(device, optimizer, shared):
    assert_equals_reference("program", device=device, optimizer=optimizer, shared_embedding=shared)


@pytest.mark.older_stack
def test_rows_are_read_and_written_alike_when_a_device_holds_its_own_copy():
    rows, rates, results = np.int32([7, 3, 30]), np.full(4, 0.05, np.float32), []
    for own_copy in (False, True):
        tables, engine = make("program")
        engine._on_gpu, engine._scope = own_copy, import_paddle().static.Scope()
        engine.from_host()
        name, start = tables.node.name, tables.node.values.copy()
        engine.train(some_tiles(), rates)
        engine.write_rows(name, rows, 2 * engine.read_rows(name, rows))
        engine.train(some_tiles(), rates)
        assert np.array_equal(tables.node.values, start) == own_copy
        engine.to_host()
        results.append(tables.node.values)
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize("path", simd_paths())
@pytest.mark.parametrize(
    ("embed_size", "shared"), [(3, False), (20, True), (112, False), (64, True)]
)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_vector_path_equals_numpy(monkeypatch, optimizer, embed_size, shared, path):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    keys = {"optimizer": optimizer, "embed_size": embed_size, "shared_embedding": shared}
    assert_equals_reference("fused", **keys)


@pytest.mark.parametrize("window", [1, 2, 3, 6, 10])
def test_the_band_is_shifted_into_few_blocks(monkeypatch, window):
    monkeypatch.setitem(globals(), "LAYOUT", window_layout(11, window, 6, 5))
    pairs = np.argwhere(LAYOUT.weights(11)[:, :11])
    band = min(len({(i // 4, (j + shift) // 4) for i, j in pairs}) for shift in range(4))
    assert make("fused")[1]._kernel.values_a_tile == 16 * (band + 3 * 2)
    assert_equals_reference("fused", optimizer="sgd", embed_size=32)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_one_lock_free_thread_steps_walk_by_walk(optimizer):
    keys = {"optimizer": optimizer, "deterministic": False, "threads": 1, "embed_size": 32}
    assert_equals_reference("fused", step=1, **keys)


@pytest.mark.older_stack
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_program_makes_nothing_as_large_as_a_table(optimizer):
    rows = 10_007
    main = make("program", nodes=rows, optimizer=optimizer)[1].program.main
    block = main.global_block()
    if hasattr(block, "vars"):  # Paddle 2.6
        large = [v for v in block.vars.values() if rows in v.shape and not v.persistable]
    else:
        in_place = ("builtin.parameter", "pd_op.index_add_")
        results = (v for op in block.ops if op.name() not in in_place for v in op.results())
        large = [v for v in results if v.is_dense_tensor_type() and rows in v.shape]
    assert not large


@pytest.mark.parametrize(("place", "value"), [((0, 0), NODES), ((0, 16), -1), ((2, 3), -7)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_the_kernel_refuses_rows_outside_the_tables(deterministic, place, value):
    tiles = some_tiles()
    tiles.nodes[place] = value
    with pytest.raises(IndexError):
        make("fused", deterministic=deterministic)[1].train(tiles, np.ones(4, np.float32))


def test_the_kernel_refuses_malformed_tiles():
    engine, tiles, rates = make("fused")[1], some_tiles(), np.ones(4, np.float32)
    with pytest.raises(IndexError):
        engine.train(Tiles(tiles.nodes, tiles.shapes + 1), rates)
    with pytest.raises(ValueError, match="shape"):
        engine.train(Tiles(tiles.nodes[:, 1:], tiles.shapes), rates)


@pytest.mark.parametrize(
    ("parts", "begin", "end"),
    [((0, 17), 0, 1), ((2, 16), 0, 1), ((2, 17), -1, 1), ((2, 17), 0, 18)],
)
def test_the_kernel_refuses_logits_outside_the_batch(parts, begin, end):
    kernel, tiles = make("fused")[1]._kernel, some_tiles()
    values = np.zeros((17, kernel.values_a_tile), np.float32)
    kernel.score(tiles.nodes, tiles.shapes, values)
    with pytest.raises(ValueError, match="batch"):
        kernel.weigh(np.zeros((*parts, kernel.values_a_tile), np.float32), begin, end, values)


def test_the_rate_falls_linearly_or_stays():
    assert UpdateRule("sgd", 1.0, True, 4).rates(range(1, 4)).tolist() == [0.75, 0.5, 0.25]
    assert UpdateRule("sgd", 1.0, False, 4).rates(range(2)).tolist() == [1, 1]


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_ranks_hold_disjoint_shares_of_one_table(ranks):
    config = settle(SkipGramConfig(threads=1), Group("cpu"))
    whole, shares = Tables(9, config, 0, 1), [Tables(9, config, r, ranks) for r in range(ranks)]
    assert np.array_equal(np.hstack([share.node.values for share in shares]), whole.node.values)
    assert max(share.width for share in shares) == 16 * -(-8 // ranks)


def test_the_program_is_looked_up_once_and_leaves_paddles_flags(monkeypatch):
    from paddle import get_flags
    from paddle.base import executor

    names = ["FLAGS_new_executor_serial_run", "FLAGS_eager_delete_tensor_gb"]
    engine, flags, calls = make("program")[1], get_flags(names), []
    key = executor._get_strong_program_cache_key_for_new_exe
    monkeypatch.setattr(executor, key.__name__, lambda *a: calls.append(a) or key(*a))
    engine.train(some_tiles(), np.full(4, 0.01, np.float32))
    assert len(calls) == 1
    assert get_flags(names) == flags
