import numpy as np
import pytest
from pyarrow import parquet

import pgl_dist
from pgl_dist.models.skipgram.fused_step import FusedStep
from pgl_dist.models.skipgram.tables import context_table, node_table
from pgl_dist.sampling.tiles import Tiles
from pgl_dist.storage.tensor_file import TensorFile
from tests.models.skipgram.reference_step import reference_step
from tests.models.skipgram.step_cases import (
    BATCH,
    KEYS,
    LAYOUT,
    OPTIMIZERS,
    RATES,
    make_tables,
    some_tiles,
)
from tests.support.graphs import graph_of
from tests.support.ranks import on_ranks
from tests.support.simd import SIMD_PATHS
from tests.support.stopping import train_until

SMALL = {"dataset": "generated:nodes=300", "embed_size": 20, "walk_len": 10, "batch_size": 50}
SMALL |= {"table_dtype": "float16", "deterministic": True, "epoch": 2, "log_every": 1}
SMALL |= {"eval_every": 0}


def half_and_exact(path, rate, **keys):
    """A float16 step, its tables, and the same tables as float32 after the exact step."""
    tables, config, sharding = make_tables(table_dtype="float16", **keys)
    exact, batch = make_tables(**keys)[0], next(some_tiles().batches(BATCH))
    for name, array in tables.arrays.items():
        exact.arrays[name][:] = array
    reference_step(exact, LAYOUT, batch, config.optimizer, rate)
    step = FusedStep(tables, LAYOUT, config, sharding, path)
    return lambda key: step.train(batch, np.float32([rate]), np.uint64([key])), tables, exact


@pytest.mark.parametrize("path", SIMD_PATHS)
@pytest.mark.parametrize(("embed_size", "shared"), [(3, False), (37, True), (64, False)])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_step_rounds_to_a_neighbour_of_the_exact_value(path, optimizer, embed_size, shared):
    keys = {"optimizer": optimizer, "embed_size": embed_size, "shared_embedding": shared}
    step, tables, exact = half_and_exact(path, RATES[0], **keys)
    before = node_table(tables).values.copy()
    step(0)
    for name, array in tables.arrays.items():
        places = np.abs(np.spacing(exact.arrays[name].astype(array.dtype))).astype(float)
        assert (np.abs(array - exact.arrays[name]) <= places + 1e-4).all(), name
    if shared:  # then every third row is frozen
        assert np.array_equal(node_table(tables).values[1::3], before[1::3])


@pytest.mark.parametrize("path", SIMD_PATHS)
def test_steps_too_small_for_float16_count_on_average(path):
    step, tables, exact = half_and_exact(path, 1e-5)
    before, moved = {name: array.copy() for name, array in tables.arrays.items()}, 0.0
    for key in range(400):
        step(key)
        moved += (node_table(tables).values.astype(float) - before[node_table(tables).name]) / 400
        for name, array in before.items():
            tables.arrays[name][:] = array
    wanted = node_table(exact).values - before[node_table(tables).name]
    assert np.mean(node_table(exact).values.astype(np.float16) == node_table(tables).values) > 0.8
    assert np.abs(moved - wanted).sum() < 0.25 * np.abs(wanted).sum()
    assert (moved * wanted).sum() == pytest.approx((wanted * wanted).sum(), rel=0.03)


@pytest.mark.parametrize("path", SIMD_PATHS)
def test_every_finite_float16_survives_a_step_of_nothing(path):
    numbers = np.arange(2**16, dtype=np.uint16).view(np.float16)
    numbers = numbers[np.isfinite(numbers)].reshape(2, -1)
    tables, *rest = make_tables(table_dtype="float16", nodes=2, embed_size=numbers.shape[1])
    node_table(tables).values[:], context_table(tables).values[:] = numbers, 0
    tiles = Tiles(np.resize(np.int32([0, 1]), (1, 17)), np.int32([11]))
    FusedStep(tables, LAYOUT, *rest, path).train(tiles, RATES[:1], KEYS[:1])
    assert np.array_equal(node_table(tables).values, numbers) and context_table(tables).values.any()


@pytest.mark.parametrize("rounds", [0, 3])
def test_a_stopped_job_resumes_to_the_same_bytes_and_keeps_its_dtype(rounds):
    keys = {**SMALL, "optimizer": "adagrad", "smooth_rounds": rounds}
    unbroken = pgl_dist.train("deepwalk", output="unbroken", threads=1, **keys)
    train_until(4, "deepwalk", output="stopped", **keys)
    with pytest.raises(pgl_dist.UserError, match="table_dtype was float16"):
        pgl_dist.train(
            "deepwalk", output="stopped", resume=True, **keys | {"table_dtype": "float32"}
        )
    resumed = pgl_dist.train("deepwalk", output="stopped", resume=True, threads=2, **keys)
    assert resumed.embeddings.dtype == np.float32
    assert resumed.embeddings.tobytes() == unbroken.embeddings.tobytes()
    (last,) = (resumed.path / "checkpoint").glob("step-*")
    assert TensorFile(last / "node_embedding_part0").dtype == np.float16
    assert TensorFile(last / "node_embedding_part0.adagrad").dtype == np.float32


def test_a_float16_run_serves_and_starts_another():
    run = pgl_dist.train("deepwalk", output="half", **SMALL)
    keys = {**SMALL, "table_dtype": "float32", "epoch": 0}
    assert np.array_equal(
        pgl_dist.train("deepwalk", init_from="half", **keys).embeddings, run.embeddings
    )
    assert np.load(run.export("half.npz"))["embeddings"].dtype == np.float32


def test_smoothing_in_float16_stays_close_to_float32():
    keys = {**SMALL, "epoch": 0, "smooth_rounds": 3, "embed_size": 70}
    half = pgl_dist.train("deepwalk", output="half", **keys).embeddings
    keys |= {"table_dtype": "float32", "init_from": "half"}
    single = pgl_dist.train("deepwalk", **keys).embeddings
    assert np.array_equal(half, half.astype(np.float16))
    assert np.einsum("ij,ij->i", half, single).min() > 0.999


def test_an_export_is_float16_on_request(cli):
    run = pgl_dist.train("deepwalk", output="run", **SMALL | {"table_dtype": "float32"})
    expected = run.embeddings.astype(np.float16)
    assert cli("export", "run", "--output", "half.npz", "--dtype", "float16")[0] == 0
    assert np.load("half.npz")["embeddings"].tobytes() == expected.tobytes()
    vectors = parquet.read_table(run.export("half.parquet", dtype="float16"))["vector"]
    assert vectors.combine_chunks().flatten().to_numpy().tobytes() == expected.tobytes()
    for name, dtype, cause in [("a.tsv", "float16", "Only parquet"), ("a.npz", "int8", "Choose")]:
        with pytest.raises(pgl_dist.UserError, match=cause):
            run.export(name, dtype=dtype)
    large = pgl_dist.train("deepwalk", graph_of([(0, 1)]), epoch=0, init_range=1e6)
    with pytest.raises(pgl_dist.UserError, match="float16 cannot"):
        large.export("large.npz", dtype="float16")


def test_the_program_refuses_float16():
    with pytest.raises(pgl_dist.UserError, match="Set engine=fused"):
        pgl_dist.train("deepwalk", engine="program", **SMALL)


def train_on_ranks():
    for sharding in ("columns", "replicated"):
        pgl_dist.train("deepwalk", output=sharding, sharding=sharding, **SMALL)


@pytest.mark.slow
def test_ranks_round_as_one_rank_does():
    on_ranks(2, train_on_ranks)
    one = pgl_dist.train("deepwalk", **SMALL)
    assert np.mean(pgl_dist.load_run("columns").embeddings == one.embeddings) > 0.9
    assert pgl_dist.load_run("replicated").result["loss"] == pytest.approx(one.result["loss"], 0.05)
