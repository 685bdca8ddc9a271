import gc
import weakref

import numpy as np
import pytest

from pgl_dist.devices.host import Placement
from pgl_dist.distributed.group import Group
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.rule import UpdateRule
from pgl_dist.models.skipgram.settings import settle
from pgl_dist.models.skipgram.tables import (
    make_sharding,
    make_store,
    model_parts,
    node_table,
)
from pgl_dist.sampling.tiles import Tiles, window_layout
from pgl_dist.tables.host import HostTables
from tests.models.skipgram.step_cases import (
    BATCH,
    KEYS,
    LAYOUT,
    NODES,
    OPTIMIZERS,
    RATES,
    assert_is_reference,
    make_tables,
    some_tiles,
)
from tests.support.simd import SIMD_PATHS


def make(engine, layout=LAYOUT, **keys):
    kind = FusedStep
    if engine == "program":
        from pgl_dist.models.skipgram.program_step import ProgramStep as kind
    tables, config, sharding = make_tables(engine=engine, **keys)
    return tables, kind(tables, layout, config, sharding)


def assert_equals_reference(engine, layout=LAYOUT, step=BATCH, **keys):
    tables, made = make(engine, layout, **keys)
    keys.pop("stock_operators", None)
    loss = made.train(some_tiles(), RATES, KEYS)
    assert_is_reference(tables, loss, some_tiles(), layout, step, **keys)


@pytest.mark.older_stack
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("stock", [False, True])
def test_the_program_equals_numpy(stock, optimizer, shared):
    keys = {"stock_operators": stock, "optimizer": optimizer, "shared_embedding": shared}
    assert_equals_reference("program", **keys)


@pytest.mark.older_stack
def test_the_fused_program_is_one_operator_that_the_executor_runs():
    tables, step = make("program")
    block = step.program.main.global_block()
    kinds = [op.type if hasattr(block, "vars") else op.name() for op in block.ops]
    working = [kind for kind in kinds if kind not in ("pd_op.data", "builtin.parameter")]
    assert [kind[:3] for kind in working] == ["py_"]
    before = node_table(tables).values.copy()
    step.train(some_tiles(), RATES, KEYS)
    persistable = np.array(step._tensor(node_table(tables).name))
    assert np.array_equal(persistable, node_table(tables).values)
    assert not np.array_equal(persistable, before)


@pytest.mark.older_stack
@pytest.mark.filterwarnings("ignore:no variable in your model")
def test_a_predictor_can_be_made_beside_a_fused_program(tmp_path):
    import paddle

    from pgl_dist.devices.paddle_runtime import static_mode

    tables, step = make("program")
    with static_mode(), paddle.static.program_guard(paddle.static.Program()):
        values, executor = paddle.static.data("x", [2]), paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(str(tmp_path / "model"), values, 2 * values, executor)
    (model,) = (path for path in tmp_path.iterdir() if path.suffix in (".json", ".pdmodel"))
    predictor = paddle.inference.create_predictor(paddle.inference.Config(str(model), ""))
    predictor.get_input_handle("x").copy_from_cpu(np.float32([1, 3]))
    predictor.run()
    doubled = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    assert doubled.tolist() == [2, 6]
    assert_is_reference(tables, step.train(some_tiles(), RATES, KEYS), some_tiles())


@pytest.mark.older_stack
@pytest.mark.parametrize("stock", [False, True])
def test_programs_keep_to_their_own_tables_and_let_go_of_them(stock):
    first, first_step = make("program", stock_operators=stock)
    second, second_step = make("program", stock_operators=stock, embed_size=8)
    second_loss = second_step.train(some_tiles(), RATES, KEYS)
    assert_is_reference(first, first_step.train(some_tiles(), RATES, KEYS), some_tiles())
    assert_is_reference(second, second_loss, some_tiles(), embed_size=8)
    table = weakref.ref(node_table(first).values)
    del first, first_step
    gc.collect()
    assert table() is None


@pytest.mark.older_stack
def test_an_error_in_a_fused_operator_comes_out_as_itself_and_ends_the_step():
    (tables, step), tiles = make("program"), some_tiles()
    tiles.nodes[0, 0] = NODES
    with pytest.raises(IndexError, match="not a row"):
        step.train(tiles, RATES, KEYS)
    assert_is_reference(tables, step.train(some_tiles(), RATES, KEYS), some_tiles())
    step._set(node_table(tables).name, node_table(tables).values.copy())
    with pytest.raises(RuntimeError, match="left the memory"):
        step.train(some_tiles(), RATES, KEYS)


@pytest.mark.older_stack
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_program_steps_on_tables_in_paddles_own_memory(device, optimizer):
    from pgl_dist.tables.paddle_tensors import PaddleTables

    keys = {"stock_operators": True, "device": device, "optimizer": optimizer}
    assert_equals_reference("program", store=PaddleTables, **keys)


@pytest.mark.older_stack
def test_rows_written_between_steps_reach_the_program():
    from pgl_dist.tables.paddle_tensors import PaddleTables

    rows, results = np.int32([7, 3, 30]), []
    for store in (HostTables, PaddleTables):
        tables, step = make("program", store=store, stock_operators=True)
        view = tables.view(node_table(tables).name)
        step.train(some_tiles(), RATES, KEYS)
        tables.write_rows(view.name, rows, 2 * view.read(rows)[:, 2:9], slice(2, 9))
        step.train(some_tiles(), RATES, KEYS)
        results.append(view.read(slice(None)))
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize(
    ("embed_size", "shared"), [(3, False), (20, True), (112, False), (64, True)]
)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_vector_path_equals_numpy(monkeypatch, optimizer, embed_size, shared, path):
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    keys = {"optimizer": optimizer, "embed_size": embed_size, "shared_embedding": shared}
    assert_equals_reference("fused", **keys)


@pytest.mark.parametrize("window", [1, 2, 3, 6, 10])
def test_the_band_is_shifted_into_few_blocks(window):
    layout = window_layout(11, window, 6, 5)
    pairs = np.argwhere(layout.weights(11)[:, :11])
    band = min(len({(i // 4, (j + shift) // 4) for i, j in pairs}) for shift in range(4))
    assert make("fused", layout)[1]._kernel.values_per_tile == 16 * (band + 3 * 2)
    assert_equals_reference("fused", layout, optimizer="sgd", embed_size=32)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_one_lock_free_thread_steps_walk_by_walk(optimizer):
    keys = {"optimizer": optimizer, "deterministic": False, "threads": 1, "embed_size": 32}
    assert_equals_reference("fused", step=1, **keys)


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize("embed_size", [16, 112])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_lock_free_sgd_gives_the_bytes_of_batches_of_one_walk(monkeypatch, embed_size, dtype, path):
    """The two are separate code, and the walks repeat nodes and end early."""
    monkeypatch.setenv("PGL_DIST_SIMD", path)
    tiles, results = some_tiles(), []
    rates = np.full(len(tiles), 0.5, np.float32)  # high enough that repeated nodes are damped
    for deterministic in (False, True):
        keys = {"optimizer": "sgd", "threads": 1, "batch_size": 1, "embed_size": embed_size}
        tables, step = make("fused", deterministic=deterministic, table_dtype=dtype, **keys)
        step.train(tiles, rates, np.arange(len(tiles), dtype=np.uint64))
        results.append([table.values for table in tables.tables])
    np.testing.assert_array_equal(*results)


@pytest.mark.older_stack
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_program_makes_nothing_as_large_as_a_table(optimizer):
    rows = 10_007
    main = make("program", nodes=rows, optimizer=optimizer, stock_operators=True)[1].program.main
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
        make("fused", deterministic=deterministic)[1].train(tiles, np.ones(4, np.float32), KEYS)


def test_the_kernel_refuses_malformed_tiles():
    engine, tiles, rates = make("fused")[1], some_tiles(), np.ones(4, np.float32)
    with pytest.raises(IndexError):
        engine.train(Tiles(tiles.nodes, tiles.shapes + 1), rates, KEYS)
    with pytest.raises(ValueError, match="shape"):
        engine.train(Tiles(tiles.nodes[:, 1:], tiles.shapes), rates, KEYS)


@pytest.mark.parametrize(
    ("parts", "begin", "end"),
    [((0, 17), 0, 1), ((2, 16), 0, 1), ((2, 17), -1, 1), ((2, 17), 0, 18)],
)
def test_the_kernel_refuses_logits_outside_the_batch(parts, begin, end):
    kernel, tiles = make("fused")[1]._kernel, some_tiles()
    values = np.zeros((17, kernel.values_per_tile), np.float32)
    kernel.score(tiles.nodes, tiles.shapes, values)
    with pytest.raises(ValueError, match="batch"):
        kernel.weigh(np.zeros((*parts, kernel.values_per_tile), np.float32), begin, end, values)


@pytest.mark.parametrize("engine", ["auto", "fused"])
def test_stock_operators_need_the_program(engine):
    with pytest.raises(ValueError, match="only with engine=program"):
        SkipGramConfig(engine=engine, stock_operators=True)


def test_the_rate_falls_linearly_or_stays():
    assert UpdateRule("sgd", 1.0, True, 4).rates(range(1, 4)).tolist() == [0.75, 0.5, 0.25]
    assert UpdateRule("sgd", 1.0, False, 4).rates(range(2)).tolist() == [1, 1]


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_ranks_hold_disjoint_shares_of_one_table(ranks):
    config = settle(SkipGramConfig(threads=1), Group("cpu"))
    groups = [Group("cpu"), *(Group("cpu", Placement(rank, ranks)) for rank in range(ranks))]
    part = model_parts(config)[0]
    whole, *shares = (
        make_store(HostTables, 9, config, make_sharding(config, g), part) for g in groups
    )
    assert np.array_equal(
        np.hstack([node_table(share).values for share in shares]), node_table(whole).values
    )
    assert max(share.width for share in shares) == 16 * -(-8 // ranks)


def test_the_program_is_looked_up_once_and_leaves_paddles_flags(monkeypatch):
    from paddle import get_flags
    from paddle.base import executor

    names = ["FLAGS_new_executor_serial_run", "FLAGS_eager_delete_tensor_gb"]
    engine, flags, calls = make("program")[1], get_flags(names), []
    key = executor._get_strong_program_cache_key_for_new_exe
    monkeypatch.setattr(executor, key.__name__, lambda *a: calls.append(a) or key(*a))
    engine.train(some_tiles(), np.full(4, 0.01, np.float32), KEYS)
    assert len(calls) == 1
    assert get_flags(names) == flags
