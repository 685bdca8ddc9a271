"""`make gpu`: builds the package in place, and runs the GPU tests and the GPU benchmark.

It installs nothing, so it works with no network. Arguments go to benchmarks.gpu.
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# By the name that is imported, where the package has another. These are all that the tests and the
# benchmark reach, which is fewer than pgl-dist requires.
NEEDED = {
    **{"cupy": "cupy-cuda12x (or cupy-cuda13x)", "sklearn": "scikit-learn", "yaml": "pyyaml"},
    "pytest_timeout": "pytest-timeout",
    **{name: name for name in ("easydict", "hypothesis", "pyarrow", "pybind11", "pydantic")},
    **{name: name for name in ("pytest", "scipy", "setuptools", "threadpoolctl", "typer")},
}
REQUIRE_GPU = """
import sys
from pgl_dist.devices.cuda import obstacle
sys.exit(obstacle() and f"make gpu needs a GPU, but {obstacle()}.")
"""


def python(*arguments: str) -> int:
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, check=False).returncode


def main() -> int:
    if missing := [package for module, package in NEEDED.items() if find_spec(module) is None]:
        sys.exit(
            f"{sys.executable} lacks: {', '.join(missing)}. Install them, or name another Python: "
            "make gpu GPU_PYTHON=path/to/python"
        )
    build = ["setup.py", "--quiet", "build_ext", "--inplace", f"--parallel={os.cpu_count() or 1}"]
    if python(*build) or python("-c", REQUIRE_GPU):
        return 1
    if find_spec("paddle"):
        failed = python("-m", "pytest", "-ra", "-m", "cupy or gpu")
    else:
        print("Paddle is not installed, so its tests and those of two ranks are left out.")
        failed = python("-m", "pytest", "-ra", "-m", "cupy", "tests/cuda")
    return python("-m", "benchmarks.gpu", *sys.argv[1:]) or failed


if __name__ == "__main__":
    sys.exit(main())
