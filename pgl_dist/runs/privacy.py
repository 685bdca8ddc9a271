"""A run holds a copy of its data, so it is no more readable than the files that it was given."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgl_dist.config.run import RunKeys
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.runs.contents import CONTENTS, CURVES
from pgl_dist.storage.privacy import WITHHELD, withheld_rights, withhold


@contextmanager
def private_files(config: RunKeys, graph: Graph | None, home: Path, group: Group) -> Iterator[None]:
    """Files that are made inside are closed to those who may not read some input."""
    withheld = group.on_first(lambda: withheld_rights(config.input_paths(), home))
    if graph is not None:
        withheld |= graph.spec.get(WITHHELD, 0)
    if not withheld:
        yield
        return
    # A folder that has other files of the user's keeps its own mode.
    if group.rank == 0 and {path.name for path in home.glob("[!.]*")} <= {*CONTENTS, CURVES}:
        withhold(home, withheld)
    before = os.umask(withheld)
    os.umask(before | withheld)
    try:
        yield
    finally:
        os.umask(before)
