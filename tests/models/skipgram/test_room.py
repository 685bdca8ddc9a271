"""The memory and the disk that a job is said to need, and the memory that it gives back."""

import errno
import gc
import os
import re
import shutil
import tempfile
import weakref
from threading import current_thread

import numpy as np
import pytest

import pgl_dist
from benchmarks.measure import PGL_DIST, measure
from pgl_dist.errors import JobError
from pgl_dist.graph import adjacency
from pgl_dist.models.skipgram import footprint, output_vectors, room
from pgl_dist.models.skipgram.trainer import SkipGramTrainer
from pgl_dist.runs import checkpoints
from pgl_dist.spectral.host_shard import HostShard
from pgl_dist.storage import spool
from pgl_dist.storage.disk_rows import DiskRows
from pgl_dist.tables import host as host_tables

MB = 2**20
# A float32 table takes 8 MB.
JOB = {"dataset": "generated:nodes=8192", "embed_size": 256, "epoch": 0, "eval_every": 0}


def with_memory(monkeypatch, megabytes):
    """All of it is for the job's own arrays."""
    monkeypatch.setattr(footprint, "PROCESS_BYTES", 0)
    monkeypatch.setattr(room, "SHARE_OF_HOST", 1)
    monkeypatch.setattr("pgl_dist.devices.memory.host_memory", lambda: int(megabytes * MB))


def random_graph(nodes, edges, columns=2, **keys):
    rows = np.random.default_rng(0).integers(1, nodes + 1, size=(edges, columns))
    return pgl_dist.load_graph(rows, **keys)


def refusal(recipe, **keys):
    with pytest.raises(pgl_dist.UserError) as error:
        pgl_dist.train(recipe, **JOB | keys)
    return str(error.value)


# The tables take 16 MB, and the graph and the samplers 0.8 MB.
@pytest.mark.parametrize(
    ("keys", "megabytes", "turns", "strip_columns"),
    [
        ({}, 18, 1, 0),
        ({"memory": "12MB"}, 99, 2, 0),
        ({"memory": "3MB"}, 99, 8, 32),
        ({}, 6, 8, 32),  # half is left to the system's cache
        ({"memory": "1.6MB", "table_dtype": "float16"}, 99, 11, 16),
    ],
)
def test_tables_that_do_not_fit_are_trained_in_turns(
    keys, megabytes, turns, strip_columns, monkeypatch
):
    with_memory(monkeypatch, megabytes)
    layout = pgl_dist.train("fast", **JOB | keys).result["table_layout"]
    assert (layout["turns"], layout["strip_columns"]) == (turns, strip_columns)
    assert layout["on_disk"] == (turns > 1)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["fast", "deepwalk"])
def test_a_job_on_the_disk_learns_as_one_in_memory_and_leaves_no_files(recipe, monkeypatch):
    monkeypatch.setattr(footprint, "PROCESS_BYTES", 0)
    keys = {"dataset": "generated:nodes=3000", "epoch": 6, "eval_every": 3, "threads": 1}
    whole, in_turns = (pgl_dist.train(recipe, memory=size, **keys) for size in (None, "1.5MB"))
    assert in_turns.result["table_layout"]["turns"] > 2
    assert ("lose some quality" in str(in_turns.result["warnings"])) == (recipe == "deepwalk")
    assert in_turns.metrics["micro_f1"] > max(0.8, whole.metrics["micro_f1"] - 0.03)
    names = [{file.relative_to(r.path) for file in r.path.rglob("*")} for r in (whole, in_turns)]
    assert names[0] == names[1]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["fast", "deepwalk"])
def test_a_job_gives_its_disk_back_when_it_returns(recipe, monkeypatch):
    with_memory(monkeypatch, 3)
    gc.collect()
    gc.disable()
    try:
        pgl_dist.train(recipe, **JOB | {"epoch": 1, "walk_len": 4})
        assert not any(type(held) is DiskRows for held in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.slow
def test_steps_without_walks_are_not_recorded_as_a_loss_of_zero(monkeypatch):
    with_memory(monkeypatch, 3)
    run = pgl_dist.train("fast", **JOB | {"epoch": 1, "batch_size": 50, "log_every": 1})
    steps = [record for record in run.history if record["kind"] == "step"]
    assert len(steps) < run.history[-1]["step"] and all(record["loss"] for record in steps)
    assert sum(record["samples"] for record in steps) == 8192


def test_columns_that_are_asked_for_are_not_dealt_in_turns(monkeypatch):
    monkeypatch.setattr(footprint, "PROCESS_BYTES", 0)
    keys = {"dataset": "generated:nodes=3000", "epoch": 1, "threads": 1, "sharding": "columns"}
    runs = [pgl_dist.train({}, memory=size, eval_every=0, **keys) for size in (None, "1.5MB")]
    assert runs[1].result["table_layout"]["on_disk"]
    assert runs[0].embeddings.tobytes() == runs[1].embeddings.tobytes()


@pytest.mark.parametrize("keys", [{"model": "line"}, {"smooth_rounds": 2}])
def test_tables_that_cannot_be_dealt_are_mapped_and_give_the_same_bytes(keys, monkeypatch, caplog):
    monkeypatch.setattr(footprint, "PROCESS_BYTES", 0)
    keys = keys | {"dataset": "generated:nodes=3000", "epoch": 1, "deterministic": True}
    runs = [pgl_dist.train({}, memory=size, eval_every=0, **keys) for size in (None, "1.5MB")]
    assert "in files that are read at random" in caplog.text
    assert runs[0].embeddings.tobytes() == runs[1].embeddings.tobytes()


@pytest.mark.parametrize(
    ("memory", "problem"),
    [
        (
            "100MB",
            r"needs at least 16\d MB \(160 MB for the program.*may take 100 MB.*Raise memory\.$",
        ),
        (700, "a size with its unit"),
        (1.5, "a size with its unit"),
        ("50%", "such as 700MB"),
    ],
)
def test_a_memory_that_no_layout_keeps_to_is_refused(memory, problem):
    assert re.search(problem, refusal("fast", memory=memory))


@pytest.mark.slow
def test_a_process_keeps_to_its_memory():
    keys = ["dataset=generated:nodes=100000", "embed_size=512", "epoch=1", "smooth_rounds=1"]
    job = measure([*PGL_DIST, "train", "fast", *keys, "eval_every=0", "memory=250MB"])
    assert "on the disk" in job.output and 100 < job.own_mb < 250  # its tables take 390 MB


@pytest.mark.slow
def test_a_refusal_names_the_keys_that_then_fit(monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=28 * MB))
    with_memory(monkeypatch, 12)
    message = refusal("fast")
    assert "16 MB for a checkpoint, 16 MB for the tables" in message
    ways = message.partition("would fit: ")[2].rstrip(".").split("; ")
    assert ways == ["table_dtype=float16", "shared_embedding=true", "embed_size=224"]
    for keys in ({"table_dtype": "float16"}, {"shared_embedding": True}, {"embed_size": 224}):
        assert len(pgl_dist.train("fast", **JOB | keys).embeddings) == 8192


def test_every_phase_counts(monkeypatch):
    with_memory(monkeypatch, 20)
    keys = JOB | {"epoch": 2, "walk_len": 4, "smooth_rounds": 1, "embed_size": 256}
    monkeypatch.setattr(SkipGramTrainer, "evaluate", lambda _: {})
    runs = [pgl_dist.train("fast", **keys | {"eval_every": every}) for every in (None, 1)]
    assert [run.result["table_layout"]["strip_columns"] for run in runs] == [0, 32]


@pytest.mark.parametrize(("megabytes", "beside"), [(18, False), (999, True)])
def test_a_small_host_does_not_smooth_beside_the_tables(megabytes, beside, monkeypatch):
    with_memory(monkeypatch, megabytes)
    threads = []
    monkeypatch.setattr(output_vectors, "smooth", lambda *_: threads.append(current_thread()))
    pgl_dist.train("fast", **JOB | {"epoch": 1})
    assert (threads != [current_thread()]) == beside


def test_a_directed_graph_needs_memory_only_for_the_part_of_its_copy_that_is_held(monkeypatch):
    keys = {"graph": random_graph(2000, 500_000, directed=True), "dataset": None, "embed_size": 8}
    with_memory(monkeypatch, 6)  # beside the graph, 12 bytes an arc are more, and 4 are less
    monkeypatch.setattr(adjacency, "host_memory", lambda: 4 * MB)
    assert len(pgl_dist.train("fast", **JOB | keys).embeddings) == 2000
    with_memory(monkeypatch, 1)
    assert "for the undirected graph" in refusal("fast", **keys)


def test_alias_tables_that_do_not_fit_are_refused_before_they_are_made(monkeypatch):
    graph = random_graph(2000, 100_000, columns=3)
    with_memory(monkeypatch, 1)
    monkeypatch.delattr("pgl_dist.models.skipgram.trainer.make_sampler")
    assert "Set weighted=false" in refusal("fast", graph=graph, dataset=None)


def test_a_graph_that_does_not_fit_beside_the_tables_is_warned_of(monkeypatch, caplog):
    graph = pgl_dist.load_graph(JOB["dataset"])
    graph.save("stored")
    with_memory(monkeypatch, 16.5)
    pgl_dist.train("fast", **JOB | {"dataset": "stored"})
    assert "read from the disk again and again" in caplog.text


def test_the_disk_is_checked_before_training(monkeypatch, caplog):
    usage = shutil.disk_usage(".")

    def with_disk(megabytes):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=megabytes * MB))

    with_disk(23)
    assert re.search(r"writes about 24 MB \(16 MB for a checkpoint.*23 MB free", refusal("fast"))
    with_disk(0)
    assert refusal("fast").endswith("on another disk.")
    with_disk(25)
    run = pgl_dist.train("fast", output="run", **JOB)
    assert "a second checkpoint needs 32 MB" in caplog.text
    assert sum(file.stat().st_size for file in run.path.glob("model/*")) // MB == 16
    with_disk(23)  # the run that is replaced stays until the new one is whole
    assert "23 MB free" in refusal("fast", output="run", overwrite=True)
    pgl_dist.train("fast", output="run", resume=True, **JOB)


@pytest.mark.parametrize(("megabytes", "most"), [(31, 1), (32, 2), (47, 2), (48, 3), (999, 3)])
def test_a_job_keeps_only_the_checkpoints_that_its_disk_holds(megabytes, most, monkeypatch):
    usage, counts, write = shutil.disk_usage("."), [], checkpoints.write_manifest
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=megabytes * MB))

    def count_and_write(draft, *arguments):
        counts.append(len(list(draft.parent.iterdir())))
        write(draft, *arguments)

    monkeypatch.setattr(checkpoints, "write_manifest", count_and_write)
    pgl_dist.train("fast", **JOB | {"epoch": 1}, walk_len=4, log_every=32, checkpoint_seconds=0)
    assert max(counts) == most


def test_a_disk_that_tells_no_size_is_not_taken_for_a_full_one(monkeypatch):
    unknown = shutil.disk_usage(".")._replace(total=0, used=0, free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: unknown)
    assert len(pgl_dist.train("deepwalk", **JOB).embeddings) == 8192


def test_a_disk_that_fills_during_smoothing_is_reported_and_the_job_resumes(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    keys = {"graph": random_graph(100, 1000, directed=True), "output": "run"}
    monkeypatch.setattr(spool, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(adjacency, "SHARE_OF_MEMORY", 2000 / adjacency.host_memory())
    with monkeypatch.context() as patch, pytest.raises(JobError, match=r"no room.*resume=true"):
        patch.setattr(tempfile, "TemporaryFile", full)
        pgl_dist.train("fast", **keys)
    assert len(pgl_dist.train("fast", resume=True, **keys).embeddings) == 100


@pytest.mark.parametrize("keys", [{"table_dtype": "float16"}, {"model": "line"}, {"holdout": 0.1}])
def test_large_tables_are_gone_before_smoothing_and_the_vectors_are_the_same(keys, monkeypatch):
    keys = {"dataset": "generated:nodes=500", "deterministic": True, "smooth_rounds": 2, **keys}
    recipe = keys.pop("model", "deepwalk")
    beside = pgl_dist.train(recipe, epoch=2, **keys)
    tables, held = [], []
    zero_table, map_rows = host_tables.zero_table, HostShard.map_rows

    def watched_table(*given):
        tables.append(weakref.ref((table := zero_table(*given)).base))
        return table

    def watched_map(*given):
        held.extend(table for table in tables if table() is not None)
        return map_rows(*given)

    monkeypatch.setattr(output_vectors, "MOST_BYTES_BESIDE_TABLES", 0)
    monkeypatch.setattr(host_tables, "zero_table", watched_table)
    monkeypatch.setattr(HostShard, "map_rows", watched_map)
    after = pgl_dist.train(recipe, epoch=2, **keys)
    assert len(tables) >= 2 and not held
    assert after.embeddings.tobytes() == beside.embeddings.tobytes()
    assert after.metrics == beside.metrics
