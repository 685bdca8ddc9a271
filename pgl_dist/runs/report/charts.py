"""The report's charts. This is the only user of matplotlib, and it leaves pyplot's state alone."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pgl_dist.runs.report.markup import colour, legend

_MOST_POINTS = 600
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "grid.color": "#e6e8eb",
    "svg.hashsalt": "pgl-dist",  # the same run gives the same page
    "text.usetex": False,
}


@dataclass(frozen=True)
class Curve:
    name: str
    epochs: Sequence[float]
    values: Sequence[float]
    faint: bool = False


def line_chart(title: str, curves: Sequence[Curve]) -> str:
    with rc_context(_STYLE):
        figure = Figure((5.2, 3.0), layout="constrained")
        axes = figure.subplots()
        for number, curve in enumerate(curves):
            axes.plot(
                *(_thinned(curve.epochs), _thinned(curve.values)),
                color=colour(number),
                marker="o" if len(curve.values) <= 30 and not curve.faint else "",
                markersize=4,
                linewidth=0.8 if curve.faint else 1.6,
                zorder=1 if curve.faint else 2,
            )
        axes.set_xlabel("epoch")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(True)
        return _figure(title, figure, [curve.name for curve in curves])


def scatter_chart(title: str, points: np.ndarray) -> str:
    """`points` is [nodes, 2]: the true value, and the predicted one."""
    with rc_context(_STYLE):
        figure = Figure((5.2, 4.0), layout="constrained")
        axes = figure.subplots()
        axes.plot(*points.T, ".", color=colour(0), alpha=0.5, markersize=4)
        ends = [points[:, 0].min(), points[:, 0].max()]
        axes.plot(ends, ends, color=colour(1))
        axes.set_xlabel("true")
        axes.set_ylabel("predicted")
        axes.grid(True)
        return _figure(title, figure, ["a node", "exact"])


def time_chart(phases: Sequence[str], by_rank: Sequence[Mapping[str, float]]) -> str:
    with rc_context(_STYLE):
        figure = Figure((10.4, min(7.0, 0.8 + 0.35 * len(by_rank))), layout="constrained")
        axes = figure.subplots()
        ranks, left = np.arange(len(by_rank)), np.zeros(len(by_rank))
        for number, phase in enumerate(phases):
            seconds = np.array([rank.get(phase, 0.0) for rank in by_rank])
            axes.barh(ranks, seconds, 0.7, left, color=colour(number))
            left = left + seconds
        named = ranks[:: -(-len(ranks) // 32)]
        axes.set_yticks(named, [f"rank {rank}" for rank in named])
        axes.invert_yaxis()
        axes.set_xlabel("seconds")
        axes.grid(True, axis="x")
        return _figure("Seconds by phase", figure, phases)


def _thinned(values: Sequence[float]) -> np.ndarray:
    """The means of equal runs, so that a page does not grow with the length of its run."""
    starts = np.arange(0, len(values), -(-len(values) // _MOST_POINTS))
    return np.add.reduceat(np.asarray(values, float), starts) / np.diff([*starts, len(values)])


def _figure(title: str, figure: Figure, names: Sequence[str]) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    key = legend((name, colour(number)) for number, name in enumerate(names))
    caption = f"<figcaption>{escape(title)}</figcaption>"
    return f'<figure>{caption}<img alt="{escape(title)}" src="{source}">{key}</figure>\n'
