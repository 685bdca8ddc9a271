import os
import re
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.paths import GPU_BUNDLE, ROOT, SHARED_DATA

# Test processes share the cores, where idle BLAS and OpenMP threads would spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Paddle 2.6 rounds a GPU's products to TF32, which the tests' tolerances do not allow for.
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"

NO_PADDLE = re.compile(r"^E .*(This job needs Paddle|No module named 'paddle')", re.M)

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--without-paddle", action="store_true", help="skip modules that import it")
    parser.addoption("--require-quality", action="store_true", help="fail if one is skipped")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["PGL_DIST_DATA"] = str(tmp_path_factory.mktemp("cache"))
    # `make gpu` gives its bundled packages by this variable.
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    paths = [ROOT, *(ROOT / path for path in inherited if path)]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))


@pytest.fixture(autouse=True)
def _empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data():
    """A folder of public graphs. The tests that need it are skipped without it."""
    if not SHARED_DATA.is_dir():
        assert "PGL_DIST_TEST_DATA" not in os.environ, f"{SHARED_DATA} is not a folder"
        pytest.skip("set PGL_DIST_TEST_DATA to a folder of the public test graphs")
    return SHARED_DATA


@pytest.fixture(scope="session")
def named_graphs():
    """A folder with BlogCatalog and cora, as the package fetches them. It is kept between runs."""
    from pgl_dist import UserError
    from pgl_dist.data.datasets.named import pgl_data

    if (GPU_BUNDLE / "graphs").is_dir():
        return GPU_BUNDLE / "graphs"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGL_DIST_DATA", str(ROOT / "build" / "test-data"))
        try:
            return pgl_data()
        except UserError as error:
            if "could not download" not in str(error):
                raise
            pytest.skip(str(error))


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def cli(capsys):
    """Runs pgl-dist in this process, and returns (exit code, output, errors)."""
    from pgl_dist.cli import main

    def run(*words):
        with pytest.raises(SystemExit) as exit_:
            main([str(word) for word in words])
        return (exit_.value.code, *capsys.readouterr())

    return run


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    excused = collector.config.getoption("--without-paddle")
    if excused and report.failed and NO_PADDLE.search(report.longreprtext):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, "needs Paddle")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    required = item.config.getoption("--require-quality") and item.get_closest_marker("quality")
    if required and report.skipped:
        report.outcome, report.longrepr = "failed", f"A quality test was skipped: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    if not SHARED_DATA.is_dir():
        terminalreporter.line("PGL_DIST_TEST_DATA would add tests on further real graphs.")


def pytest_runtest_setup(item):
    from pgl_dist.devices import cuda
    from pgl_dist.devices.choose import paddle_obstacle

    for marker, obstacle in [("gpu", paddle_obstacle), ("cupy", cuda.obstacle)]:
        if item.get_closest_marker(marker) and (reason := obstacle()):
            pytest.skip(reason)
