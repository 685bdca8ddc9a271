"""Installs each peer in a virtual environment of its own, since their pins conflict."""

import subprocess
import sys
from pathlib import Path

from pgl_dist.data.cache import cache_folder

REQUIREMENTS = {
    "pecanpy": ["pecanpy==2.0.9", "numpy<2", "numba<0.62", "scipy<1.14", "setuptools<80"],
    "dgl": ["torch==2.13.0", "dgl==1.1.3", "numpy<2", "packaging", "setuptools"],
}


def peer_python(name: str) -> Path:
    folder = cache_folder() / "peers" / name
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        print(f"Installing {name} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[name]], check=True)
        done.touch()
    return python
