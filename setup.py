"""Builds the native kernels, and chooses which Paddle wheel to require."""

import os
import shlex
import sys
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension
from setuptools import find_packages, setup

REQUIRES = [
    "chardet>=7.8",
    "easydict>=1.10",
    "filelock>=3.24",
    "networkx>=3",
    "numpy>=1.24",
    "pyarrow>=16",
    "pydantic>=2.6",
    "pyinstrument>=4.6",
    "pymetis>=2025.2",
    "pyoxigraph>=0.5",
    "python-dateutil>=2.8.2",
    "pyyaml>=6",
    "requests>=2.31",
    "rich>=13.8",
    "scikit-learn>=1.3,<1.10",  # which deprecates the solver that tests our probe
    "scipy>=1.11",
    "threadpoolctl>=3.5",
    "typer>=0.26",
    "zlib-ng>=0.5",
]
# The CPU and GPU wheels install the same files, so at most one may be required.
PADDLE = {
    "cpu": ["paddlepaddle>=3.3,<3.4"],
    "gpu": ["paddlepaddle-gpu==2.6.2", "protobuf<7", "numpy<2.4", "setuptools"],
    "gpu3": ["paddlepaddle-gpu>=3.3,<3.4"],  # which is only in Paddle's own index
    "none": [],
}
# NVRTC compiles the CUDA kernels on the user's machine, so their source is installed.
KERNEL_FILES = "pgl_dist.devices.kernel_files"
DATA_FOLDERS = {"pgl_dist.config.recipe_files": "configs", KERNEL_FILES: "csrc"}
# Never -march=native: the vector width is chosen at run time, so one build serves every CPU.
COMPILE_FLAGS = ["-O3", "-ffp-contract=fast", "-fno-math-errno", "-pthread", "-Wno-psabi"]


def paddle_requirements() -> list[str]:
    choice = os.environ.get("PGL_DIST_PADDLE", "cpu")
    if choice not in PADDLE:
        raise SystemExit(f"PGL_DIST_PADDLE is {choice!r}. Set it to one of: {', '.join(PADDLE)}.")
    if choice == "gpu" and sys.version_info >= (3, 13):
        raise SystemExit("Paddle 2.6.2 needs Python 3.12 or older. Use PGL_DIST_PADDLE=gpu3.")
    return PADDLE[choice]


def files(folder: Path, *patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in folder.glob(pattern))


def extension(folder: Path) -> Pybind11Extension:
    """The module pgl_dist._native.NAME, from the folder csrc/NAME."""
    return Pybind11Extension(
        f"pgl_dist._native.{folder.name}",
        files(folder, "*.cpp"),
        depends=files(folder, "*.h", "*.inc") + files(Path("csrc/base"), "*"),
        include_dirs=["csrc"],
        cxx_std=17,
        extra_compile_args=COMPILE_FLAGS + shlex.split(os.environ.get("PGL_DIST_CXXFLAGS", "")),
        extra_link_args=["-pthread"],
    )


# Most of a module's time goes to its one file of bindings, so whole modules are built side by side.
jobs = int(os.environ.get("PGL_DIST_BUILD_JOBS") or 0) or os.cpu_count() or 1
setup(
    options={"build_ext": {"parallel": jobs}},
    install_requires=REQUIRES + paddle_requirements(),
    packages=[*find_packages(include=["pgl_dist*"]), *DATA_FOLDERS],
    package_dir=DATA_FOLDERS,
    package_data={"": ["*.yaml", "*.css", "*.pyi", "py.typed"], KERNEL_FILES: ["*/*.h", "*/*.cu*"]},
    ext_modules=[extension(path.parent) for path in sorted(Path("csrc").glob("*/bindings.cpp"))],
)
