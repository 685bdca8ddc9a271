"""Who joins a job, and whose fault a failure is while ranks join or leave."""

from unittest.mock import Mock

import pytest

from pgl_dist.devices.host import Placement
from pgl_dist.distributed import fleet_group, join
from pgl_dist.distributed.group import Group
from pgl_dist.errors import LostRank, UserError


@pytest.mark.parametrize(
    ("text", "raised"),
    [
        ("(InvalidArgument) TCP receive error. Details: Connection reset by peer.", LostRank),
        ("[gloo/transport/tcp/pair.cc] Connection closed by peer [127.0.0.1]:4000", LostRank),
        ("[gloo/transport/tcp/unbound_buffer.cc:80] TIMEOUT self_rank = none", LostRank),
        (
            "[enforce fail at gloo/transport/tcp/pair.cc:446] op.preamble.length <= op.nbytes",
            ValueError,
        ),
        ("(InvalidArgument) Bind network on :4000 failed: Address already in use", ValueError),
    ],
)
def test_only_a_broken_link_counts_as_a_lost_rank(monkeypatch, text, raised):
    def fail(_):
        raise ValueError(text)

    monkeypatch.setattr(fleet_group, "start_fleet", fail)
    with pytest.raises(raised) as failure:
        fleet_group.FleetGroup("cpu", Placement(rank=1, size=2))
    assert text in str(failure.value)


def test_a_lost_rank_stays_one_when_paddle_wraps_the_error(monkeypatch):
    monkeypatch.setattr(join, "placement", lambda: Placement(rank=1, size=2))
    monkeypatch.setattr(fleet_group, "start_fleet", lambda _: Mock(**{"add.return_value": 0}))
    monkeypatch.setattr(fleet_group, "link_host", lambda _: None)
    monkeypatch.setattr(fleet_group, "watch_hosts", lambda _: None)
    with pytest.raises(LostRank, match="closed by peer"), join.join_group("cpu") as joined:
        try:
            with joined.communicating():
                raise RuntimeError("Connection closed by peer")
        except LostRank:
            raise OSError("(External) in backward") from None


def set_variables(monkeypatch, variables):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))


@pytest.mark.parametrize(
    "variables",
    [
        "SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2",
        "SLURM_PROCID=1 SLURM_NTASKS=2",
        "SLURM_STEP_NUM_TASKS=2 PADDLE_TRAINERS_NUM=4 PADDLE_LOCAL_SIZE=4",
        "RANK=0 WORLD_SIZE=2",
        "OMPI_COMM_WORLD_SIZE=2",
        "PADDLE_NNODES=2:4",
    ],
)
def test_a_schedulers_tasks_never_each_train_the_whole_job(monkeypatch, variables):
    set_variables(monkeypatch, variables)
    with pytest.raises(UserError, match=r"--ranks 2.*fleetrun --master"), join.join_group("cpu"):
        pass


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        ("SLURM_PROCID=0 SLURM_NTASKS=2", 1),
        ("SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=1", 1),
        ("RANK=1 WORLD_SIZE=2 PGL_DIST_SEPARATE_JOBS=1", 1),
        ("SLURM_STEP_NUM_TASKS=2 PADDLE_NNODES=2 PADDLE_TRAINERS_NUM=8 PADDLE_LOCAL_SIZE=4", 8),
    ],
)
def test_a_batch_script_separate_jobs_and_joined_launchers_run(monkeypatch, variables, ranks):
    set_variables(monkeypatch, variables)
    monkeypatch.setattr(fleet_group, "FleetGroup", Group)
    with join.join_group("cpu") as group:
        assert group.size == ranks
