"""Real ranks, whose kernels run on emulators in Paddle's CPU tensors, with gloo for NCCL."""

import pytest

from tests.cuda.jobs import assert_same_model, train
from tests.support.ranks import on_ranks

pytestmark = [pytest.mark.unsanitized, pytest.mark.slow]

BY_COLUMNS = {
    "sgd": {"embed_size": 50, "neg_sample_type": "inbatch"},
    "adagrad": {"optimizer": "adagrad", "shared_embedding": True},
    "line": {"model": "line", "optimizer": "adam", "learning_rate": 0.0025},
    "smoothed": {"smooth_rounds": 2},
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
AT_ONCE = {"dataset": "generated:nodes=130", "schedule": "constant", "epoch": 1, "log_every": 8}


def emulate_this_ranks_gpu():
    import paddle

    from pgl_dist.devices import choose, tensor_memory
    from pgl_dist.distributed import fleet_group
    from tests.cuda.emulator import EmulatedDevice, plug_in

    patch, set_device, start = pytest.MonkeyPatch(), paddle.set_device, fleet_group.start_fleet
    plug_in(patch, EmulatedDevice("backward"))
    patch.setattr(choose, "paddle_obstacle", lambda: None)
    patch.setattr(paddle, "set_device", lambda _: set_device("cpu"))
    patch.setattr(fleet_group, "start_fleet", lambda _: start("cpu"))
    patch.setattr(tensor_memory, "current_cuda_stream", lambda: 0)


def train_all():
    emulate_this_ranks_gpu()
    for name, keys in (BY_COLUMNS | REPLICATED).items():
        train("gpu", f"gpu/{name}", **keys)
    for name, keys in REPLICATED.items():
        train("cpu", f"cpu/{name}", **keys)
    for sharding, batch_size in (("columns", 20), ("replicated", 40)):
        keys = {"sharding": sharding, **AT_ONCE}
        train("gpu", f"gpu/{sharding}", deterministic=False, batch_size=10, **keys)
        train("cpu", f"cpu/{sharding}", batch_size=batch_size, **keys)


def test_two_ranks_give_the_cpus_tables():
    on_ranks(2, train_all)
    for name, keys in BY_COLUMNS.items():
        assert train("cpu", f"cpu/{name}", **keys).result["world_size"] == 1
    for name in [*BY_COLUMNS, *REPLICATED, "columns", "replicated"]:
        assert_same_model(f"gpu/{name}", f"cpu/{name}")
