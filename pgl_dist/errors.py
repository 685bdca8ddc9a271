"""The errors that reach a user as one message, without a traceback."""

from collections.abc import Iterable


class UserError(ValueError):
    """Something that the user can mend. The message says what was wrong, where, and what to do.

    Example:
        >>> try:
        ...     pgl_dist.load_graph("missing.csv")
        ... except pgl_dist.UserError as error:
        ...     print(error)
    """


class JobError(RuntimeError):
    """A job stopped for a reason outside its input, such as a full disk or a lost rank.

    Its checkpoints are intact, so the same call with `resume=True` goes on from the newest.

    Example:
        >>> try:
        ...     run = pgl_dist.train("deepwalk", dataset="edges.csv", output="run", resume=True)
        ... except pgl_dist.JobError as error:
        ...     print(error)
    """


class LostRank(JobError):
    """Another rank has stopped. Its own error, if it had one, is the cause."""


class Stopped(KeyboardInterrupt):
    """A signal ended the job, after a checkpoint was saved."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggestion(word: str, choices: Iterable[str]) -> str:
    """' Did you mean ...?' if the word looks like a slip for one choice, and otherwise nothing."""
    import difflib

    word, by_lower = word.lower(), {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word, by_lower, n=1, cutoff=0.75)
    found = found or [choice for choice in by_lower if sorted(choice) == sorted(word)]
    found = found or [choice for choice in by_lower if len(word) > 2 and choice.startswith(word)]
    return f" Did you mean '{by_lower[found[0]]}'?" if len(found) == 1 else ""
