"""Draws time against quality."""

from collections.abc import Mapping
from pathlib import Path


def draw(points: Mapping[str, tuple[float, float]], title: str, path: Path) -> None:
    """`points` has (seconds, Micro-F1) by name. Ours are the names in backticks."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, max(2.8, 0.45 * len(points))), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        axes.scatter(*point, s=50, color="#1f6fb2" if name.startswith("`") else "#777777")
        label = f"{name.strip('`')}\n{point[0]:.1f} s"
        axes.annotate(label, point, xytext=(0, 7), textcoords="offset points", ha="center", size=9)
    axes.set(xscale="log", xlabel="Seconds, whole process", ylabel="Micro-F1", title=title)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15, 0.3)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
