"""Installs and runs each peer in an environment of its own, since their pins conflict."""

import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Measurement, ProcessFailed, measure
from pgl_dist.data.cache.folder import cache_folder


class Peer(NamedTuple):
    title: str
    pip: Sequence[str]
    conda: Sequence[str] = ()  # what pip cannot install


_TORCH = ("python=3.11", "pip", "pytorch=2.7.1=cpu*")
PEERS = {
    "pecanpy": Peer(
        "PecanPy", ["pecanpy==2.0.9", "numpy<2", "numba<0.62", "scipy<1.14", "setuptools<80"]
    ),
    "fastnode2vec": Peer("fastnode2vec", ["fastnode2vec==0.0.7", "gensim==4.4.0"]),
    "ensmallen": Peer("GRAPE", ["ensmallen==0.8.100"]),
    "implicit": Peer("implicit", ["implicit==0.7.3"]),
    "faiss": Peer("faiss", ["faiss-cpu==1.16.1"]),
    "cleora": Peer("Cleora", ["pycleora==3.2.1", "numpy", "scipy"]),
    "prone": Peer("ProNE", ["nodevectors==0.1.23", "numpy<2"]),
    "dgl": Peer("DGL", ["torch==2.13.0", "dgl==1.1.3", "numpy<2", "packaging", "setuptools"]),
    "pyg": Peer(
        "PyG",
        ["torch-geometric==2.7.0"],
        [*_TORCH, "pyg-lib=0.4.0=cpu*"],
    ),
    "lightgbm": Peer("LightGBM", ["lightgbm==4.6.0", "pandas", "scikit-learn"]),
    "pykeen": Peer("PyKEEN", ["pykeen==1.11.1"], _TORCH),
    "torchbiggraph": Peer("PyTorch-BigGraph", ["torchbiggraph==1.0.0", "setuptools<80"], _TORCH),
}


class PeerFailed(Exception):
    """Its text takes the place of the peer's figures in a table."""


def run_peer(name: str, module: str, arguments: Sequence[object], threads: int) -> Measurement:
    """Measures `python -m module` in the peer's environment."""
    environment = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "RAYON", "NUMBA")}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[1]), "DGLBACKEND": "pytorch"}
    command = [peer_python(name), "-m", module, *arguments]
    try:
        return measure(command, environment)
    except ProcessFailed as failure:
        print(failure, file=sys.stderr)
        raise PeerFailed(f"Did not run: {failure.reason}") from None


def peer_python(name: str) -> Path:
    folder = cache_folder() / "peers" / name
    if not (folder / "installed").exists() and (reason := _install(name, folder)):
        raise PeerFailed(f"Did not install: {reason}")
    return folder / "bin" / "python"


@cache
def _install(name: str, folder: Path) -> str | None:
    """Returns the reason if it fails. A process tries once."""
    peer = PEERS[name]
    create: list[object] = [sys.executable, "-m", "venv", "--clear", folder]
    if peer.conda:
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if conda is None:
            return "it needs micromamba, mamba or conda on the PATH"
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = [conda, "create", "--yes", "--prefix", folder, *channel, *peer.conda]
    print(f"Installing {peer.title} in {folder}", file=sys.stderr)
    try:
        measure(create)
        measure([folder / "bin" / "python", "-m", "pip", "install", "-q", *peer.pip])
    except ProcessFailed as failure:
        print(failure, file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        return failure.reason
    (folder / "installed").touch()
    return None
