"""Draws time against quality."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import wrap
from typing import Any

# A label's offset in points and its alignment: above, below, right and left of its dot.
_PLACES = (
    (0, 5, "center", "bottom"),
    (0, -6, "center", "top"),
    (7, 0, "left", "center"),
    (-7, 0, "right", "center"),
)
Points = Mapping[str, tuple[float, float]]  # (seconds, Micro-F1) by name; ours are in backticks


def draw(panels: Mapping[str, Points], path: Path) -> None:
    """One panel for each graph, side by side."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(max(8, 4.8 * len(panels)), 3.8), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, points) in zip(row, panels.items(), strict=True):
        for name, point in points.items():
            axes.scatter(*point, s=50, color="#1f6fb2" if name.startswith("`") else "#777777")
        axes.set(xscale="log", xlabel="Seconds, whole process", ylabel="Micro-F1", title=title)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.margins(0.2, 0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.draw_without_rendering()
    for axes, points in zip(row, panels.values(), strict=True):
        _label(axes, points)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _label(axes: Any, points: Points) -> None:
    """Each label takes the place that covers the fewest dots and earlier labels."""
    from matplotlib.transforms import Bbox

    taken = [Bbox([at, at]).padded(5) for at in axes.transData.transform(list(points.values()))]
    for name, point in points.items():
        text = "\n".join([*wrap(name.strip("`"), 15, break_long_words=False), f"{point[0]:.1f} s"])
        labels = [
            axes.annotate(text, point, (x, y), textcoords="offset points", ha=ha, va=va, size=9)
            for x, y, ha, va in _PLACES
        ]
        best = min(labels, key=lambda label: label.get_window_extent().count_overlaps(taken))
        taken.append(best.get_window_extent())
        for label in labels:
            if label is not best:
                label.remove()
