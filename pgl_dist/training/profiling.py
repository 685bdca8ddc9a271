"""`profile=true`: where the time of training goes, in Paddle's operators and in Python."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pgl_dist.distributed.group import Group

log = logging.getLogger(__name__)

# Paddle keeps every event in memory, so it records only the start of a run.
_TRACED_STEPS = 50


@contextmanager
def profiled(folder: Path, group: Group) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of steps that were just taken."""
    from pyinstrument import Profiler

    folder.mkdir(exist_ok=True)
    python, taken = Profiler(), 0
    with ExitStack() as tracing:
        if "paddle" in sys.modules:
            tracing.enter_context(_operators(folder / f"trace-{group.rank}.json", group.device))
        else:
            log.info("This engine runs no Paddle operators, so only Python is profiled.")

        def stepped(steps: int) -> None:
            nonlocal taken
            taken += steps
            if taken >= _TRACED_STEPS:
                tracing.close()

        with python:
            yield stepped
    python.write_html(folder / f"calls-{group.rank}.html")
    log.info("%s\nThe profile is in %s.", python.output_text(unicode=False, color=False), folder)
    group.wait()


@contextmanager
def _operators(trace: Path, device: str) -> Iterator[None]:
    from paddle import profiler

    targets = [profiler.ProfilerTarget.CPU]
    targets += [profiler.ProfilerTarget.GPU] if device == "gpu" else []
    with profiler.Profiler(targets=targets, on_trace_ready=lambda _: None) as session:
        yield
    session.export(str(trace), format="json")
    session.summary(op_detail=False, views=[profiler.SummaryView.OperatorView])
