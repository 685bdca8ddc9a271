"""A job's limits and caches on a cluster's hosts."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import pytest

from pgl_dist import UserError
from pgl_dist.devices import cgroups, cuda, host
from pgl_dist.devices.choose import choose_device
from pgl_dist.devices.memory import host_memory
from tests.devices.mock_host import mock_host

V1 = "5:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job/step\n1:name=systemd:/other\n0::/other"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step",
            {
                "slurm/memory.max": "9000",
                "slurm/job/memory.max": "5000",
                "slurm/job/step/memory.max": "max",
                "slurm/job/cpu.max": "250000 100000",
                "slurm/job/step/cpu.max": "max 100000",
                "slurm/other/memory.max": "1",
            },
        ),
        (
            V1,
            {
                "memory/slurm/job/memory.limit_in_bytes": "5000",
                "memory/memory.limit_in_bytes": str(2**63 - 4096),
                "cpu/slurm/job/cpu.cfs_quota_us": "250000",
                "cpu/slurm/job/cpu.cfs_period_us": "100000",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
        ("0::/not/mounted/here", {"memory.max": "5000", "cpu.max": "300000 100000"}),
    ],
)
def test_the_jobs_own_cgroup_limits_memory_and_threads(monkeypatch, write, membership, files):
    for name, text in files.items():
        write(f"cgroup/{name}", text + "\n")
    monkeypatch.setattr(cgroups, "_ROOT", Path("cgroup"))
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", write("membership", membership))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (host_memory(), host.default_threads()) == (5000, 3)


@pytest.fixture
def no_home(monkeypatch, write, tmp_path):
    """Not even root can make a folder inside a file."""
    monkeypatch.setenv("HOME", str(write("file", "") / "home"))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for name in ("XDG_CACHE_HOME", "CUPY_CACHE_DIR"):
        os.environ.pop(name, None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_without_a_home_the_caches_are_in_a_private_folder(no_home, tmp_path):
    folder = host.cache_home()
    assert folder.parent == tmp_path and folder.stat().st_mode & 0o777 == 0o700
    with host.home_with(".cache"):
        assert Path.home() == folder
    assert Path.home().name == "home"
    folder.chmod(0o777)
    with pytest.raises(UserError, match="open to other users"):
        host.cache_home()


@pytest.mark.slow
@pytest.mark.skipif(find_spec("cupy") is None, reason="needs the extra cuda12 or cuda13")
def test_cupy_is_imported_without_a_home(no_home, tmp_path):
    code = "import pgl_dist.devices.cuda as c; c.has_nvidia_driver = lambda: True; c.obstacle()"
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.glob("pgl-dist-cache-*/.cupy/kernel_cache"))


@pytest.mark.parametrize("kind", [OSError, type("CompileException", (Exception,), {})])
def test_an_error_of_cupy_is_a_reason_and_no_crash(monkeypatch, kind):
    mock_host(monkeypatch, ["H100"], cupy=True)
    monkeypatch.setattr(cuda, "open_device", Mock(side_effect=kind("the cause")))
    assert choose_device("auto", "fused") == "cpu"
    with pytest.raises(UserError, match="the cause"):
        choose_device("gpu", "fused")
