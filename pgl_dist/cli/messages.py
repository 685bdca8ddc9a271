"""How the command line talks: a log on standard error, and one message for a failure."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer

from pgl_dist.errors import JobError, LostRank, Stopped, UserError

Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[key=value]...", help="Keys to set.", show_default=False),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RawIds = Annotated[
    bool, typer.Option("--raw-ids", help="Put no apostrophe before an id such as =1+1.")
]


def parsed_keys(words: list[str] | None) -> dict[str, Any]:
    from pgl_dist.config.overrides import parse_overrides

    return parse_overrides(words or [])


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, because a progress bar stands in for it.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def fail(code: int, message: str, *, is_cause: bool = True) -> NoReturn:
    """Exits. A user's mistake has the code 2, and a signal 128 more than its number."""
    from pgl_dist.distributed.launch import Failure, report_to_launcher

    if not report_to_launcher(Failure(code, message, is_cause)):
        print(message if code > 128 else f"error: {message}", file=sys.stderr)
    sys.exit(code)


@contextmanager
def user_facing() -> Iterator[None]:
    log, handler = logging.getLogger("pgl_dist"), _Log()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    except UserError as error:
        fail(2, str(error))
    except JobError as error:
        fail(1, str(error), is_cause=not isinstance(error, LostRank))
    except MemoryError as error:
        fail(1, f"Out of memory. {error} Use more ranks, or a smaller model or batch.")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        fail(2 if error.filename else 1, f"{where}{error.strerror or error}.")
    except Exception:
        rank = os.environ.get("PADDLE_TRAINER_ID")
        fail(1, f"pgl-dist failed{f' on rank {rank}' if rank else ''}.\n{traceback.format_exc()}")
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


@contextmanager
def explained_stop() -> Iterator[None]:
    """Goes inside a command, since the parser would end an interrupted one without a word."""
    try:
        yield
    except Stopped as stop:
        fail(128 + stop.signal_number, str(stop))
