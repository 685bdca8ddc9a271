"""Pieces of HTML. All text that comes from a run is escaped here, and never reaches matplotlib."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

# Neighbours in this list differ for colour-blind readers too.
COLOURS = [
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#5b3a9b",
    "#b5bd00",
    "#7a4b20",
    "#00565c",
    "#f4a6a0",
    "#222222",
]
GREY, LIGHT_GREY = "#8a8f98", "#d3d6db"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)


def section(title: str, *parts: str) -> str:
    return f"<section><h2>{escape(title)}</h2>\n{''.join(parts)}</section>\n"


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>\n'


def facts(values: Mapping[str, Any], style: str) -> str:
    items = (
        f"<div><dt>{escape(str(name))}</dt><dd>{escape(shown(value))}</dd></div>"
        for name, value in values.items()
    )
    return f'<dl class="{style}">{"".join(items)}</dl>\n'


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(shown(cell))}</{tag}>' for cell in cells)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table>{line("th", header)}{body}</table></div>\n'


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """From (name, colour) pairs."""
    items = (f'<li><i style="background:{tint}"></i>{escape(name)}</li>' for name, tint in entries)
    return f'<ul class="legend">{"".join(items)}</ul>\n'
