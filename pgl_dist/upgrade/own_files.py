"""Runs of formats 1 and 2 did not list their files, so those are known by their names."""

import re
from pathlib import Path

from pgl_dist.errors import UserError
from pgl_dist.storage.tensor_file import TensorFile

_ALWAYS = re.compile(
    r"run\.json|result\.json|scores\.json|schema\.json|config\.yaml|metrics\.jsonl|nodes\.txt"
    r"|embeddings\.npy|input_vectors\.npy|labels\.npz"
    r"|checkpoint/(step-\d+(\.earlier)?|partial|discarded)/[^/]+"
    r"|profile/(trace-\d+\.json|calls-\d+\.html)"
)
_LINKS = re.compile(r"links/(links\.json|test\.npz|train\.csv|graph/(graph\.json|\w+\.npy))")


def is_own(run: Path, name: str) -> bool:
    """`name` is a file's path inside the run."""
    if _LINKS.fullmatch(name):
        return (run / "links" / "links.json").exists()
    if not name.startswith("model/"):
        return bool(_ALWAYS.fullmatch(name))
    try:
        TensorFile(run / name)
    except UserError:
        return False
    return True
