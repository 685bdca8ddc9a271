"""`make gpu-bundle`: packs what `make gpu` needs on a host with no network."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from pgl_dist.data.datasets.named import pgl_data

BUNDLE = Path(__file__).resolve().parents[1] / "gpu-bundle"
# What the GPU tests and the benchmark import, beyond CuPy and the usual scientific packages.
PACKAGES = [
    "chardet",
    "easydict",
    "filelock",
    "hypothesis",
    "pybind11",
    "pydantic",
    "pytest",
    "pytest-timeout",
    "python-dateutil",
    "pyyaml",
    "requests",
    "setuptools",
    "threadpoolctl",
    "typer",
    "zlib-ng",
]
GRAPHS = ["BlogCatalog", "cora"]
PLATFORMS = ["manylinux_2_28_x86_64", "manylinux2014_x86_64"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.12", help="The version on the GPU's host.")
    options = parser.parse_args()
    if BUNDLE.exists():
        shutil.rmtree(BUNDLE)
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    pip += [f"--python-version={options.python}", f"--dest={BUNDLE / 'wheels'}"]
    pip += [f"--platform={platform}" for platform in PLATFORMS]
    subprocess.run([*pip, *PACKAGES], check=True)
    for name in GRAPHS:
        shutil.copytree(pgl_data() / name, BUNDLE / "graphs" / name)
    size = sum(file.stat().st_size for file in BUNDLE.rglob("*"))
    print(f"{BUNDLE} holds {size / 1e6:.0f} MB. Copy it with the clone, then run: make gpu")


if __name__ == "__main__":
    main()
