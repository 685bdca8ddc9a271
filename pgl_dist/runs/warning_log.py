"""Keeps the warnings of a job, so that its run can store them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_PACKAGE = "pgl_dist"


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(record.getMessage())
        # Python prints a warning that no handler takes. This one must not count as taking it.
        package = logging.getLogger(_PACKAGE)
        above = package.propagate and logging.getLogger().handlers
        if package.handlers == [self] and not above and logging.lastResort:
            logging.lastResort.handle(record)


@contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """The list grows as warnings are logged."""
    keeper = _Keeper()
    logging.getLogger(_PACKAGE).addHandler(keeper)
    try:
        yield keeper.texts
    finally:
        logging.getLogger(_PACKAGE).removeHandler(keeper)
