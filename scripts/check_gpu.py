"""`make gpu`: builds the package in place, and runs the GPU tests and the GPU benchmark.

It needs no network, and leaves its Python as it was. Other arguments go to benchmarks.gpu.
"""

import argparse
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUNDLE = ROOT / "gpu-bundle"
UNPACKED = ROOT / "build" / "gpu-packages"
# What the bundle leaves to the host, by the name that is imported.
OWN_PACKAGES = {"pyarrow": "pyarrow", "scipy": "scipy", "sklearn": "scikit-learn"}
REQUIRE_PACKAGES = """
import sys
try:
    import easydict, hypothesis, pybind11, pydantic, pytest_timeout, setuptools
except ImportError as error:
    sys.exit(f"{error}. Run make gpu-bundle where there is a network, and copy its folder here.")
"""
REQUIRE_GPU = """
import sys
from pgl_dist.devices.cuda import obstacle
sys.exit(obstacle() and f"make gpu needs a GPU, but {obstacle()}.")
"""


def python(*arguments: str) -> int:
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, check=False).returncode


def use_bundled_packages() -> None:
    shutil.rmtree(UNPACKED, ignore_errors=True)
    for wheel in BUNDLE.glob("wheels/*.whl"):
        shutil.unpack_archive(wheel, UNPACKED, "zip")
    paths = [str(UNPACKED), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def tests(emulated: bool) -> list[str]:
    """pytest's arguments."""
    if emulated:
        return ["--without-paddle", "-m", "quality and not cupy", "tests/cuda"]
    if find_spec("paddle"):
        return ["-m", "cupy or gpu"]
    print("Paddle is not installed, so its tests and those of two ranks are left out.")
    return ["--without-paddle", "-m", "cupy", "tests/cuda"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emulated", action="store_true", help="Rehearse without a card.")
    emulated = parser.parse_known_args()[0].emulated
    if missing := [name for module, name in OWN_PACKAGES.items() if find_spec(module) is None]:
        sys.exit(
            f"{sys.executable} lacks: {', '.join(missing)}. Install them, or name another Python: "
            "make gpu GPU_PYTHON=path/to/python"
        )
    use_bundled_packages()
    build = ["setup.py", "--quiet", "build_ext", "--inplace"]
    if python("-c", REQUIRE_PACKAGES) or python(*build):
        return 1
    if not emulated and python("-c", REQUIRE_GPU):
        return 1
    failed = python("-m", "pytest", "-ra", "--require-quality", *tests(emulated))
    return python("-m", "benchmarks.gpu", *sys.argv[1:]) or failed


if __name__ == "__main__":
    sys.exit(main())
