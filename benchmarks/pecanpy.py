"""PecanPy's command for a job, in the fastest of its modes that is exact for that job."""

from pathlib import Path

from benchmarks.peers import peer_python


def pecanpy_command(
    edges: Path,
    output: Path,
    *,
    walks: int,
    threads: int,
    delimiter: str = ",",
    p: float = 1,
    q: float = 1,
) -> list[object]:
    options = {
        "input": edges,
        "output": output,
        "delimiter": delimiter,
        "mode": "FirstOrderUnweighted" if p == q == 1 else "SparseOTF",
        "p": p,
        "q": q,
        "num-walks": walks,
        "walk-length": 40,
        "window-size": 10,
        "dimensions": 128,
        "workers": threads,
    }
    program = peer_python("pecanpy").with_name("pecanpy")
    return [program, *(f"--{name}={value}" for name, value in options.items())]
