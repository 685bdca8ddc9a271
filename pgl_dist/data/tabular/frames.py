"""Tables of other libraries, which are known without importing those."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa


def is_frame(source: object) -> bool:
    """Whether it is a table of pandas, Polars or Arrow, or another that Arrow can read."""
    if hasattr(source, "iloc"):
        return getattr(source, "ndim", 0) == 2
    return hasattr(source, "collect_schema") or (
        hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema")
    )


def as_arrow(source: Any) -> Any:
    """A frame as an Arrow table, also in a dict. pandas' stay, since their index may hold ids."""
    if isinstance(source, Mapping) and any(map(holds_frame, source.values())):
        # One table may give both the features and the labels, and is then known by its identity.
        tables = {id(value): as_arrow(value) for value in source.values()}
        return {name: tables[id(value)] for name, value in source.items()}
    if not is_frame(source) or hasattr(source, "iloc") or isinstance(source, pa.Table):
        return source
    if hasattr(source, "collect"):  # Polars' lazy frame
        source = source.collect()
    # Polars' own method gives the types of text that every Arrow kernel takes.
    return source.to_arrow() if hasattr(source, "to_arrow") else pa.table(source)


def holds_frame(source: object) -> bool:
    return (
        any(map(holds_frame, source.values())) if isinstance(source, Mapping) else is_frame(source)
    )
