"""Times one user's list. As a program, it does so for a stored run of pgl-dist."""

import statistics
import time
from collections.abc import Callable, Sequence

from benchmarks.drivers.vectors import read_keys


def print_median_ms(list_of: Callable[[str], object], users: Sequence[str]) -> None:
    """From a user's id to the ids of its items, one user at a time."""
    seconds = []
    for user in users:
        began = time.perf_counter()
        list_of(user)
        seconds.append(time.perf_counter() - began)
    print(f"median_ms={1000 * statistics.median(seconds)}")


def main() -> None:
    import pgl_dist  # a peer's environment has only the function above

    keys = read_keys()
    run = pgl_dist.load_run(keys["model"])
    print_median_ms(lambda user: list(run.recommend([user], 20)), keys["users"])


if __name__ == "__main__":
    main()
