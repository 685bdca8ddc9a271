"""What `--ranks` starts, and what that exposes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pgl_dist
from pgl_dist.devices.process import python_command
from pgl_dist.distributed import launch
from pgl_dist.distributed.join import join_group
from tests.devices.mock_host import mock_host
from tests.distributed import cut_link
from tests.support.paths import ROOT
from tests.support.ranks import on_ranks, start_command
from tests.training.kill_jobs import children, is_alive, wait_until

TINY = ["deepwalk", "dataset=generated:nodes=50", "eval_every=0", "output=run"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_gpu_ranks_take_the_first_visible_cards_and_cpu_ranks_see_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2,7")
    on_gpu, on_cpu = (launch.rank_environment(1, 2, 4000, device) for device in ("gpu", "cpu"))
    assert (on_gpu["CUDA_VISIBLE_DEVICES"], on_gpu["FLAGS_selected_gpus"]) == ("5,2,7", "1")
    assert on_cpu["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.slow
@pytest.mark.older_stack
def test_ranks_ignore_the_working_folder_and_a_pods_variables(monkeypatch, write):
    for module in ("typer", "runpy", "paddle", "pgl_dist"):
        write(f"{module}.py", "open('ran', 'w')")
    pod = {"POD_IP": "127.0.0.2", "PADDLE_MASTER": "127.0.0.2:1", "PADDLE_NNODES": "2"}
    pod |= {"MASTER_ADDR": "127.0.0.2", "MASTER_PORT": "1"}
    words = [*python_command("pgl_dist"), "train", *TINY, "epoch=1", "--ranks=2"]
    subprocess.run(words, env=os.environ | pod, check=True)
    assert pgl_dist.load_run("run").result["world_size"] == 2
    assert not Path("ran").exists()


@linux_only
@pytest.mark.slow
def test_a_killed_launcher_leaves_no_file_and_no_rank(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))
    with start_command("train", *TINY, "epoch=1000000", "--ranks=2") as job:
        try:
            assert any("2 ranks" in line for line in job.stdout)
            ranks = children(job.pid)
        finally:
            job.kill()
    assert len(ranks) == 2
    wait_until(lambda: not any(map(is_alive, ranks)))
    assert not list(Path("temporary").iterdir())


def own_addresses():
    """Of this process's TCP sockets, listening or connected, in the kernel's hexadecimal."""
    own = {os.path.realpath(file).rpartition("/")[2] for file in Path("/proc/self/fd").iterdir()}
    lines = [line for table in Path("/proc/net").glob("tcp*") for line in table.open()]
    rows = map(str.split, lines)
    return [row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in own]


def join_and_list_servers():
    # As fleetrun leaves them without --host.
    os.environ["PADDLE_MASTER"] = os.environ["PADDLE_MASTER"].replace("127.0.0.1", "127.0.0.2")
    os.environ.pop("GLOO_SOCKET_IFNAME", None)
    with join_group("cpu"):
        assert set(own_addresses()) == {"0100007F"}


@linux_only
@pytest.mark.slow
@pytest.mark.older_stack
def test_the_ranks_of_one_host_listen_on_loopback_only():
    on_ranks(2, join_and_list_servers)


def join_after_the_caller():
    import paddle

    os.environ.update(PADDLE_DISTRI_BACKEND="gloo", GLOO_SOCKET_IFNAME="lo")
    paddle.distributed.init_parallel_env()
    with join_group("cpu") as group:
        assert group.gather_json(group.rank) == [0, 1]


@linux_only
@pytest.mark.slow
@pytest.mark.older_stack
def test_a_program_may_have_joined_its_ranks_by_itself():
    on_ranks(2, join_after_the_caller)


CONNECT = """
import socket, sys
for port in sys.argv[1:]:
    with socket.socket() as link:
        print(link.connect_ex(("10.99.0.1", int(port))) == 0)
"""


@pytest.mark.slow
@pytest.mark.skipif(not cut_link.can_make_namespaces(), reason="needs root and iproute2")
def test_another_host_cannot_connect_to_ranks_that_plain_fleetrun_started():
    with cut_link.network(f"pgl-dist-{os.getpid()}") as (_, hosts):
        here, there = (["ip", "netns", "exec", host] for host in hosts[:2])
        words = [sys.executable, "-m", "paddle.distributed.launch", "--host", "10.99.0.1"]
        words += ["--nproc_per_node", "2", ROOT / "train_distributed_gpu.py", *TINY[1:]]
        words += ["epoch=1000000", "device=cpu"]
        job = subprocess.Popen([*here, *words], stdout=subprocess.PIPE, text=True)
        assert any("2 ranks" in line for line in job.stdout)
        servers = subprocess.check_output([*here, "ss", "-Hltn"], text=True).splitlines()
        ports = [server.split()[3].rpartition(":")[2] for server in servers]
        reached = subprocess.check_output([*there, sys.executable, "-c", CONNECT, *ports])
    job.communicate()
    assert set(reached.split()) == {b"False"}


@pytest.mark.parametrize(("visible", "device"), [(None, "gpu"), ("", "cpu")])
def test_ranks_are_told_the_launchers_choice(monkeypatch, cli, visible, device):
    calls = []
    mock_host(monkeypatch, ["A100"] * 2, paddle="3.3", visible=visible)
    monkeypatch.setattr(launch, "launch", lambda *arguments: calls.append(arguments))
    assert cli("train", "deepwalk", "device=auto", "--ranks", 2)[0] == 0
    assert calls == [(["train", "deepwalk", f"device={device}"], 2, device)]


@pytest.mark.slow
def test_without_paddle_one_rank_may_restart_and_two_are_refused(monkeypatch, cli, write):
    write("no-paddle/paddle.py", "raise ModuleNotFoundError('no Paddle', name='paddle')")
    monkeypatch.syspath_prepend(Path("no-paddle").absolute())
    mock_host(monkeypatch)
    words = ["train", *TINY, "epoch=1"]
    assert cli(*words, "--restarts", 1)[0] == 0
    assert Path("run/embeddings.npy").exists()
    code, _, err = cli(*words, "--ranks", 2)
    assert code == 2 and "needs Paddle" in err
