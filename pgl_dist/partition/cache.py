"""Partitions a plain dataset once, into the data cache.

A child process does so, which keeps the whole graph and METIS out of every training rank's memory.
"""

import ctypes
import json
import logging
import signal
import subprocess
import sys
from dataclasses import asdict
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.cache.eviction import evict, mark_used
from pgl_dist.data.cache.folder import cached_folder
from pgl_dist.devices.process import python_command
from pgl_dist.distributed.lifeline import end_with_parent
from pgl_dist.errors import JobError, UserError
from pgl_dist.graph.graph import Graph
from pgl_dist.graph.store import fingerprint
from pgl_dist.partition.folder import PARTITION_FORMAT, write_partitions
from pgl_dist.partition.plan import Plan
from pgl_dist.partition.split import load_with_split
from pgl_dist.progress import phase
from pgl_dist.storage.versions import digest

log = logging.getLogger(__name__)

# Raise it when a method's parts, or the files of a cache entry, change.
_REVISION = 2


def given_data_keys(keys: DataKeys) -> dict[str, Any]:
    """Those that differ from their defaults."""
    return {name: getattr(keys, name) for name in DataKeys.model_fields if keys.is_set(name)}


def cached_partitions(graph: Graph, plan: Plan) -> Path:
    content = [fingerprint(graph), graph.spec, graph.source_runs]
    name = digest({"format": [PARTITION_FORMAT, _REVISION], "graph": content, **asdict(plan)})
    entry = cached_folder(
        f"partitions/{name}", lambda path: write_partitions(graph, plan, path, {})
    )
    mark_used(entry)
    evict()
    return entry


def cached_partitions_by_child(keys: DataKeys, plan: Plan) -> Path:
    request = {"keys": given_data_keys(keys), "plan": asdict(plan)}
    with phase(f"Cutting the graph into {plan.parts} parts"):
        child = subprocess.run(
            python_command(__name__),
            input=json.dumps(request),
            stdout=subprocess.PIPE,
            text=True,
        )
    if child.returncode:
        raise JobError(
            f"The process that partitions the graph ended with code {child.returncode}. If memory "
            "ran out, run pgl-dist partition on a larger host, and set dataset= to its output."
        )
    answer = json.loads(child.stdout.splitlines()[-1])
    for level, text in answer["notes"]:
        log.log(level, "%s", text)
    if "error" in answer:
        raise UserError(answer["error"])
    return Path(answer["path"])


def _serve() -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    answer: dict[str, Any] = {}
    notes = BufferingHandler(sys.maxsize)
    notes.addFilter(lambda record: record.name != phase.__module__)  # the parent shows progress
    logging.getLogger("pgl_dist").addHandler(notes)
    logging.getLogger("pgl_dist").setLevel(logging.INFO)
    request = json.load(sys.stdin)
    try:
        graph = load_with_split(DataKeys(**request["keys"]))
        answer["path"] = str(cached_partitions(graph, Plan(**request["plan"])))
    except (UserError, JobError, OSError) as error:
        answer["error"] = str(error)
    answer["notes"] = [[record.levelno, record.getMessage()] for record in notes.buffer]
    ctypes.CDLL(None).fflush(None)  # what METIS printed must come before the answer
    print(f"\n{json.dumps(answer)}")


if __name__ == "__main__":
    _serve()
