"""Ids as other programs respell them: 765.0 for 765, and NULL for no node at all."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.raw import RawGraph, as_dictionary, coded
from pgl_dist.data.tabular.opening import is_parquet
from pgl_dist.data.tabular.source import code_page_of
from pgl_dist.errors import UserError
from pgl_dist.graph.arrow import from_texts, held_values, matches, to_flags, to_numbers, to_utf8
from pgl_dist.graph.ids import NodeIds

BLANK = "<blank>"  # what a table gives for an empty cell
_NEVER_IDS = rf"{BLANK}|\\N|<NA>|#N/A"
_NULLS = "NULL|null|NaN|nan|None|NA|N/A"
_NO_NODE = rf"{_NEVER_IDS}|(?i:{_NULLS}|nil|undefined|unknown|guest|anonymous|(grand )?total)|[-?]"
_SCIENTIFIC = r"\d(\.\d+)?[Ee]\+\d\d"
_DECIMAL = rf"-?\d+\.\d+|{_SCIENTIFIC}"
_WHOLE = rf"-?\d+(\.0+)?|{_SCIENTIFIC}"
_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1257")
_COMPARED_IDS = 1000
_EXCEL_DIGITS = 11  # a spreadsheet rounds longer numbers


def may_be_respelled(raw: RawGraph, keys: DataKeys) -> bool:
    """One pass over the distinct ids, which is all that a plain file costs."""
    pools = [held_values(raw.sources), held_values(raw.targets)]
    if pools[0].equals(pools[1]):
        pools.pop()
    texts = [pool for pool in pools if not pa.types.is_integer(pool.type)]
    odd = any(matches(pool, f"{_NO_NODE}|{_DECIMAL}|-1").any() for pool in texts)
    numbers = [to_numbers(pool) for pool in pools if pa.types.is_signed_integer(pool.type)]
    has_minus_one = any(some.min(initial=0) == -1 for some in numbers)
    return odd or has_minus_one or keys.missing_ids is not None


def without_node(column: pa.Array, other: pa.Array, keys: DataKeys, where: str) -> np.ndarray:
    """A mask of the rows in which `column` names no node. `other` is the other end."""
    column = as_dictionary(column)
    ids, codes = column.dictionary, to_numbers(column.indices)
    if keys.missing_ids is not None or keys.exact_ids:
        listed = from_texts([BLANK, *(keys.missing_ids or "").split(",")])
        return _among(ids, listed)[codes]
    marks = matches(ids, _NO_NODE)
    have_digits = matches(ids, r".*\d.*")[~marks]
    are_codes = len(have_digits) >= 10 and have_digits.mean() >= 0.9
    uses = np.bincount(codes, minlength=len(ids))
    is_hub = uses >= max(5, uses.max())
    if are_codes or (len(have_digits) and matches(ids, _WHOLE)[~marks].all()):
        doubted = matches(ids, "-1") & is_hub & (matches(ids, r"-\d+").sum() == 1)
    else:  # among words NA may be Namibia. It is in doubt if it behaves unlike the other ids.
        one_sided = ~_among(ids, as_dictionary(other).dictionary)
        doubted = matches(ids, _NULLS) & (is_hub | (one_sided & (uses > 1)))
        marks = matches(ids, _NEVER_IDS)
    for place in np.flatnonzero(doubted):
        raise UserError(
            f"{where}: {uses[place]:,} rows have '{ids[place]}' as an end. Set "
            f"""'missing_ids="{ids[place]}"' if it stands for no node, or exact_ids=true if it """
            "is a node."
        )
    return marks[codes]


def with_whole_ends(raw: RawGraph, where: str) -> RawGraph:
    """Where some ids have real decimals, as 0704.0001 or 1.5 has, all stay as they are typed."""
    ends = [as_dictionary(raw.sources), as_dictionary(raw.targets)]
    for end in ends:
        if matches(end.dictionary, _DECIMAL).any() and not _are_whole(end.dictionary):
            return replace(raw, spec={**raw.spec, "exact_ids": True})
    return replace(raw, sources=whole_ids(ends[0], where), targets=whole_ids(ends[1], where))


def whole_ids(column: pa.Array, where: str = "the ids") -> pa.Array:
    """765 for 765.0 and 100000 for 1e+05, if the column holds only whole numbers."""
    values = held_values(column)
    if pa.types.is_integer(values.type) or not matches(values, _DECIMAL).any():
        return column
    import pyarrow.compute as pc

    column = as_dictionary(column)
    ids = column.dictionary
    if not _are_whole(ids):
        return column
    if matches(ids, _SCIENTIFIC).any():
        ids = from_texts(_written_out(one, where) for one in ids.to_pylist())
    merged = pc.replace_substring_regex(ids, r"\.0+$", "").dictionary_encode()
    return coded(to_numbers(merged.indices)[to_numbers(column.indices)], merged.dictionary)


def refuse_lost_zeros(column: pa.Array, ids: NodeIds, where: str, advice: str = "") -> None:
    """A spreadsheet, or pandas, turns the code 007 into 7, which would become a second node."""
    if ids.are_integers:
        return
    given = NodeIds(as_dictionary(column).dictionary)
    unknown = given.take(np.flatnonzero(ids.rows_of(given.values) < 0)[:_COMPARED_IDS])
    numbers = [found for name in unknown if (found := re.fullmatch(r"(.*:)?([1-9]\d*|0)", name))]
    if not numbers:
        return
    kind = re.escape(numbers[0][1] or "")
    codes = ids.take(np.flatnonzero(matches(ids.values, rf"{kind}\d+")))
    if not len(codes):
        return
    width = len(codes[0].rpartition(":")[2])
    twins = [(found[1] or "") + found[2].zfill(width) for found in numbers]
    known = np.flatnonzero(codes.rows_of(twins) >= 0)
    if len(known) and matches(codes.values, rf"{kind}\d{{{width}}}").all():
        raise UserError(
            f"{where}: it has the id '{numbers[known[0]][0]}' where the run has "
            f"'{twins[known[0]]}'. Keep the leading zeros, by reading ids as text.{advice}"
        )


def refuse_misread_ids(ids: NodeIds, paths: Sequence[Path], keys: DataKeys) -> None:
    """If one of several files was read in the wrong code page, a node of both has become two."""
    if len(paths) < 2 or keys.encoding or ids.are_integers:
        return
    if to_utf8(ids.values)[1].max(initial=0) < 128:
        return
    texts = [path for path in paths if not is_parquet(path)]
    guessed = {page: path for path in texts if (page := code_page_of(path))}
    if not guessed:
        return
    accented = {name for name in ids if not name.isascii()}
    for name, page, other in product(sorted(accented), guessed, sorted({*guessed, *_CODE_PAGES})):
        with suppress(UnicodeError):
            twin = name.encode(page).decode(other)
            if twin != name and twin in accented:
                raise UserError(
                    f"{guessed[page]}: it was read as {page}, and the ids '{name}' and '{twin}' "
                    "are the same bytes in two encodings. Set encoding= to that of the files, "
                    f"such as {page} or {other}, or save them all as UTF-8."
                )


def _written_out(text: str, where: str) -> str:
    if "+" not in text:
        return text
    number = Decimal(text)
    if number.adjusted() >= _EXCEL_DIGITS and len(number.as_tuple().digits) <= number.adjusted():
        raise UserError(
            f"{where}: the id {text} has been rounded, as a spreadsheet rounds long numbers, so "
            "different nodes are spelled alike. Export the ids again as text, or set "
            "exact_ids=true if that is how they are spelled."
        )
    return f"{number:f}"


def _are_whole(ids: pa.Array) -> bool:
    return bool(matches(ids, _WHOLE).all())


def _among(ids: pa.Array, others: pa.Array) -> np.ndarray:
    import pyarrow.compute as pc

    return to_flags(pc.is_in(ids.cast(pa.large_string()), others.cast(pa.large_string())))
