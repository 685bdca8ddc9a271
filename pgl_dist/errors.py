"""The errors that reach a user as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Something that the user can mend. The message says what was wrong, where, and what to do."""


class JobError(RuntimeError):
    """A job stopped for a reason outside its input, such as a full disk or a lost rank."""


class LostRank(JobError):
    """Another rank has stopped. Its own error, if it had one, is the cause."""


class Stopped(KeyboardInterrupt):
    """A signal ended the job, after a checkpoint was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggestion(word: str, choices: Iterable[str]) -> str:
    """' Did you mean ...?' for the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
