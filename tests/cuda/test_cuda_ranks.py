"""Real ranks, whose kernels run on emulators in Paddle's CPU tensors, with gloo for NCCL."""

import numpy as np
import pytest

import pgl_dist
from pgl_dist.devices.host import placement
from tests.cuda.jobs import assert_same_model, train
from tests.support.graphs import graph_of
from tests.support.ranks import on_ranks

pytestmark = [pytest.mark.unsanitized, pytest.mark.slow]

BY_COLUMNS = {
    "sgd": {"embed_size": 50, "neg_sample_type": "inbatch"},
    "adagrad": {"optimizer": "adagrad", "shared_embedding": True},
    "line": {"model": "line", "optimizer": "adam", "learning_rate": 0.0025},
    "smoothed": {"smooth_rounds": 2},
    "smoothed-line": {"model": "line", "smooth_rounds": 2, "epoch": 1},
    "strips": {"embed_size": 300, "epoch": 1},
    "large-tiles": {"dataset": "generated:nodes=6", "walk_len": 130, "neg_pool": 420, "epoch": 1},
}
REPLICATED = {
    f"replicated-{optimizer}": {"sharding": "replicated", "optimizer": optimizer, **more}
    for optimizer, more in [
        ("sgd", {"merge_every": 4}),
        ("adagrad", {}),
        ("adam", {"learning_rate": 0.0025, "shared_embedding": True}),
    ]
}
WEIGHTED_EDGES = np.random.default_rng(0).integers(101, size=(300, 3))
# A GPU's step is synchronous, as the program's is.
ROWS = {
    "rows": {"smooth_rounds": 2, "optimizer": "adagrad"},
    "rows-weighted": {"graph": graph_of(WEIGHTED_EDGES, nodes=101), "epoch": 1},
    "rows-inbatch": {"neg_sample_type": "inbatch", "optimizer": "adam", "learning_rate": 0.0025},
}
DEALT = {"sharding": "rows", "deterministic": False}
AT_ONCE = {"dataset": "generated:nodes=130", "schedule": "constant", "epoch": 1, "log_every": 8}


def emulate_this_ranks_gpu():
    import paddle

    from pgl_dist.devices import choose, tensor_memory
    from pgl_dist.distributed import fleet_group, joint_upload
    from pgl_dist.models.skipgram.cuda import step
    from tests.cuda.emulator import EmulatedDevice, plug_in

    patch, set_device, start = pytest.MonkeyPatch(), paddle.set_device, fleet_group.start_fleet
    plug_in(patch, EmulatedDevice("backward"))
    patch.setattr(choose, "paddle_obstacle", lambda: None)
    patch.setattr(paddle, "set_device", lambda _: set_device("cpu"))
    patch.setattr(fleet_group, "start_fleet", lambda _: start("cpu"))
    patch.setattr(tensor_memory, "current_cuda_stream", lambda: 0)
    patch.setattr(paddle.distributed, "alltoall_single", alltoall_by_gathers)
    patch.setattr(step, "PART_TILES", 8)
    patch.setattr(joint_upload, "_CHUNKS_A_CALL", 2**-14)  # 128 values of each rank


def alltoall_by_gathers(in_tensor, out_tensor, in_split_sizes, out_split_sizes):
    """gloo has no all-to-all. Here every rank gets all messages, and picks its own."""
    import paddle

    rank, sizes, messages = paddle.distributed.get_rank(), [], []
    paddle.distributed.all_gather(sizes, paddle.to_tensor(in_split_sizes))
    ends = np.cumsum([[0, *own.tolist()] for own in sizes], axis=1)
    sent = in_tensor.numpy()
    padded = np.pad(sent, (0, ends.max() - len(sent))).view(np.uint8)
    paddle.distributed.all_gather(messages, paddle.to_tensor(padded))
    got = [
        m.numpy().view(sent.dtype)[e[rank] : e[rank + 1]]
        for m, e in zip(messages, ends, strict=True)
    ]
    assert list(map(len, got)) == out_split_sizes
    paddle.assign(paddle.to_tensor(np.concatenate(got)), out_tensor)


def train_all():
    emulate_this_ranks_gpu()
    for name, keys in (BY_COLUMNS | REPLICATED).items():
        train("gpu", f"gpu/{name}", **keys)
    for name, keys in REPLICATED.items():
        train("cpu", f"cpu/{name}", **keys)
    for name, keys in ROWS.items():
        train("gpu", f"gpu/{name}", **DEALT, **keys)
        train("cpu", f"cpu/{name}", engine="program", **DEALT, **keys)
    train("gpu", "half", table_dtype="float16", **DEALT, **ROWS["rows"])
    for sharding, batch_size in (("columns", 20), ("replicated", 40)):
        keys = {"sharding": sharding, **AT_ONCE}
        if sharding == "replicated":
            keys["merge_every"] = 99  # a merge would cut the GPU's long steps short
        train("gpu", f"gpu/{sharding}", deterministic=False, batch_size=10, **keys)
        train("cpu", f"cpu/{sharding}", batch_size=batch_size, **keys)
    train_with_one_full_gpu()


def train_with_one_full_gpu():
    """Where the graph does not fit one card, the hosts draw the walks of both."""
    from pgl_dist.models.skipgram.cuda import engine

    if placement().rank == 1:
        engine._SPARE_BYTES = 2**60
    train("gpu", "walked-on-hosts", **DEALT, **ROWS["rows"])


def test_two_ranks_give_the_cpus_tables():
    on_ranks(2, train_all)
    for name, keys in BY_COLUMNS.items():
        assert train("cpu", f"cpu/{name}", **keys).result["world_size"] == 1
    for name in [*BY_COLUMNS, *REPLICATED, *ROWS, "columns", "replicated"]:
        assert_same_model(f"gpu/{name}", f"cpu/{name}")
    assert_same_model("walked-on-hosts", "cpu/rows")
    half, single = (pgl_dist.load_run(name).embeddings for name in ("half", "gpu/rows"))
    np.testing.assert_allclose(half, single, atol=0.05)
