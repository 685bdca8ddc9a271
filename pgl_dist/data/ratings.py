"""What a user rated low, or marked as disliked, is no interest, and so is no edge."""

import math
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import counted, note
from pgl_dist.data.raw import RawGraph, compacted, taken
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import NO_NUMBER
from pgl_dist.data.tabular.table import Table, plain_name
from pgl_dist.data.tabular.times import UNIX_TIME
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.graph import pair_keys

_SCALES = (1, 2, 3, 4, 5, 7, 10, 20, 100)  # the best rating of each
_ENOUGH_ROWS = 20  # to tell ratings from counts
# By the highest rating, the share that may be low before the column is doubted. Others: 0.6.
_MOST_LOW: dict[float, float] = {1: 0.85, 5: 1, 10: 1, 100: 0.85}
_STARS = re.compile(r"([-+]?\d*[.,]?\d+(e[-+]\d+)?) *(stars?|%|/ *\d+|out of .*)?")
_LIKE = re.compile(
    "true|t|yes|y|(like|love)d?|(thumbs? ?)?up( ?vote)?|pos(itive)?|good|recommended"
)
_DISLIKE = re.compile(
    "(dis ?like|hate|down ?vote|distrust)[sd]?|(is )?disliked|block(ed)?|thumbs? ?down|"
    "not (interested|recommended)"
)
_NO = re.compile(f"false|f|no|n|down|neg(ative)?|bad|{_DISLIKE.pattern}")


def find_rating(
    table: Table, ends: tuple[int, int], others: list[int], keys: DataKeys
) -> int | None:
    """The column of ratings among the `others`, if there is one."""
    others = [column for column in others if not _describes_an_end(table, column, ends)]
    named = [column for column in table.named(names.RATING) if column in others]
    if len(named) > 1:
        raise UserError(
            f"{table.where}: {table.titles(named)} could each be the rating. Choose one with "
            "rating_column=, or set rating_column=none."
        )
    if named:
        return named[0]
    is_log = keys.needs_kinds if keys.node_types is None else len(set(keys.node_types)) == 2
    if not table.names:
        return _unnamed_rating(table, max(ends) + 1, others, keys, is_log=is_log)
    if not is_log and [names.side_of(table.names[end]) for end in ends].count("item") != 1:
        return None
    for column in table.named(names.OPINION):
        if column in others and _is_graded(table, column):
            return column
    scores = (column for column in table.named(names.SCORE) if column in others)
    return next((column for column in scores if _are_ratings(table, column)), None)


def _describes_an_end(table: Table, column: int, ends: tuple[int, int]) -> bool:
    """Whether it is like a hotel's stars: named after a thing, and the same in all of its rows."""
    words = plain_name(table.title(column)).split()
    if len(words) < 2 or words[-1] not in ("rating", "stars") or not names.side_of(words[0]):
        return False
    for end in ends:
        nodes = set(table.cells(end))
        rated = {(row[end], row[column]) for row in table.sample}
        if len(rated) == len(nodes) <= len(table.sample) - _ENOUGH_ROWS:
            return names.side_of(words[0]) == names.side_of(table.title(end))
    return False


def _unnamed_rating(
    table: Table, third: int, others: list[int], keys: DataKeys, *, is_log: bool
) -> int | None:
    """Stars and then a Unix time make a log even without types, as MovieLens and Amazon write."""
    if third not in others or len(table.sample) < _ENOUGH_ROWS:
        return None
    if is_log:
        return third if _are_ratings(table, third) else None
    if keys.node_types is not None or table.filled != [0, 1, 2, 3] or third != 2:
        return None
    grades = _grades(table, third)
    are_stars = len(grades) > 0 and 0 < grades.min() < grades.max() == 5 and _are_high(grades)
    return third if are_stars and all(map(UNIX_TIME.fullmatch, table.cells(3))) else None


def _grades(table: Table, column: int) -> np.ndarray:
    """The first ratings of a column. There are none unless all are whole or half numbers."""
    try:
        values = np.array([_rating(cell) for cell in table.cells(column)])
    except ValueError:
        return np.empty(0)
    values = values[~np.isnan(values)]
    return values[:0] if (values % 0.5).any() else values


def _is_graded(table: Table, column: int) -> bool:
    grades = _grades(table, column)
    best = 1 if plain_name(table.title(column)) in ("label", "like", "dislike") else 10
    return len(grades) > 0 and np.abs(grades).max() <= best


def _are_high(grades: np.ndarray) -> bool:
    """People mostly rate what they like."""
    return bool(np.mean(grades < _middle(grades)) < 1 / 3)


def _are_ratings(table: Table, column: int) -> bool:
    """For a column whose name does not tell. Counts thin out towards their top."""
    grades = _grades(table, column)
    if len(set(grades)) < 2:
        return False
    if grades.max() == 1 and grades.min() >= -1:  # thumbs
        return bool(np.isin(grades, (-1, 0, 1)).all())
    if grades.max() not in (5, 10) or grades.min() < 0:
        return False
    if 2 * np.count_nonzero(grades == grades.max()) < np.count_nonzero(grades == 1):
        return False
    if _are_high(grades):
        return True
    raise UserError(
        f"{table.where}: column {table.title(column)} may hold ratings or counts. Set "
        f"rating_column={column + 1} if a low number is a dislike, or rating_column=none if not."
    )


def _rating(cell: str) -> float:
    text = cell.strip().lower()
    if text in NO_NUMBER:
        return math.nan
    if stars := _STARS.fullmatch(text):
        return float(stars[1].replace(",", "."))
    words = plain_name(text)
    if words == "neutral":
        return 0.5
    if not (_LIKE.fullmatch(words) or _NO.fullmatch(words)):
        raise ValueError(cell)
    return float(bool(_LIKE.fullmatch(words)))


def read_ratings(cells: pa.Array, title: str, where: str) -> np.ndarray:
    """float32, from a dictionary. Words for yes and no are 1 and 0, and a blank is NaN."""
    cells = compacted(cells)
    try:
        values = np.array([_rating(str(cell)) for cell in cells.dictionary.to_pylist()], np.float32)
    except ValueError as cell:
        raise UserError(
            f"{where}: '{cell!s:.60}' in column {title} is no rating. Write a number, true or "
            "false, or set rating_column=none."
        ) from None
    if _DISLIKE.fullmatch(plain_name(title)):
        values = 1 - values
    if (values > 2).any() and (values[values < 0] == -1).all():
        values[values < 0] = np.nan  # beside stars, -1 marks what was not rated
    return values[to_numbers(cells.indices)]


def _middle(ratings: np.ndarray) -> float:
    """Of the smallest common scale that holds the ratings."""
    if ratings.min() < 0:
        return 0
    best = next(top for top in _SCALES if top >= ratings.max())
    worst = 0 if best == 1 else min(1, float(ratings.min()))
    return (worst + best) / 2


def usual_threshold(ratings: np.ndarray | None, where: str) -> float | None:
    """The default of `min_rating`. None without ratings."""
    if ratings is None or np.isnan(ratings).all():
        return None
    ratings = ratings[~np.isnan(ratings)]
    if ratings.min() >= 0 and ratings.max() > _SCALES[-1]:
        raise UserError(
            f"{where}: the ratings go up to {ratings.max():g}, which fits no common scale. Set "
            "min_rating= to the lowest that shows interest, or set rating_column=none."
        )
    middle = _middle(ratings)
    zeros, low = int((ratings == 0).sum()), int((ratings < middle).sum())
    if zeros > max(10, 3 * (low - zeros)) and ratings.min() == 0 and len(np.unique(ratings)) > 4:
        raise UserError(
            f"{where}: {zeros:,} rows have the rating 0, which may mean that there is none. "
            f"Set min_rating=0 to keep every row, or min_rating={middle:g} if 0 is the worst."
        )
    most_low = _MOST_LOW.get(float(ratings.max()), 0.6)
    if len(ratings) >= _ENOUGH_ROWS and ratings.min() >= 0 and low > most_low * len(ratings):
        raise UserError(
            f"{where}: {low:,} of {len(ratings):,} ratings are below {middle:g}, so they may be "
            f"counts or flags. Set rating_column=none if they are, or min_rating={middle:g} if "
            "those rows are dislikes."
        )
    return middle


def without_dislikes(raw: RawGraph, keys: DataKeys, where: str) -> RawGraph:
    """Moves the disliked pairs from the edges to `dislikes`, and adds the rule to the spec."""
    threshold = keys.min_rating
    if raw.ratings is None and threshold is not None:
        raise UserError(f"{where}: min_rating needs ratings. Name their column in rating_column=.")
    if threshold is None:
        threshold = usual_threshold(raw.ratings, where)
    stated = keys.dislike_relations
    _refuse_unknown_relations(raw, stated or [], where)
    if stated is None and raw.spec.get("triples") and not raw.types:
        stated = []  # in a table of facts, `dislikes` is one more fact
    raw = replace(raw, spec={**raw.spec, "min_rating": threshold, "dislike_relations": stated})
    relations = dislike_relations(raw, stated)
    if threshold is None and not relations:
        return raw
    disliked = disliked_rows(raw, threshold, relations)
    if disliked.any():
        reasons = [f"have the relation '{name}'" for name in relations]
        changes = ["dislike_relations=[]"] if relations else []
        if threshold is not None:
            reasons.append(f"are rated below {threshold:g}")
            changes.append("min_rating=")
        text = f"pairs that {' or '.join(reasons)} are dislikes, and not edges"
        advice = f"Set {' or '.join(changes)} to change that."
        if disliked.all():
            raise UserError(f"{where}: no edge is left, since {text}. {advice}")
        rows = np.flatnonzero(disliked)
        note(f"{where}: {text}: {counted(len(rows), 'row')} of {len(disliked):,}. {advice}")
        dislikes = taken(raw.sources, rows), taken(raw.targets, rows)
        raw = replace(raw.take(np.flatnonzero(~disliked)), dislikes=dislikes)
    if raw.ratings is not None and raw.weights is not None and (raw.weights < 0).any():
        raise UserError(
            f"{where}: a rating below 0 is no weight. Set weighted=false or min_rating=0."
        )
    return raw


def dislike_relations(raw: RawGraph, stated: list[str] | None) -> list[str]:
    """Those of the edges' relations that are `stated`, or by default those named like a dislike."""
    known = sorted(_relation_names(raw))
    if stated is None:
        return [name for name in known if _DISLIKE.fullmatch(plain_name(name))]
    return [name for name in known if name in stated]


def _relation_names(raw: RawGraph) -> list[str]:
    return [] if raw.relations is None else list(map(str, raw.relations.dictionary.to_pylist()))


def _refuse_unknown_relations(raw: RawGraph, stated: list[str], where: str) -> None:
    known = _relation_names(raw)
    for name in stated:
        if name not in known:
            raise UserError(
                f"{where}: no edge has the relation '{name}' that dislike_relations names."
                f"{suggestion(name, known)} The relations are: {', '.join(known[:20]) or 'none'}."
            )


def disliked_rows(raw: RawGraph, threshold: float | None, relations: list[str]) -> np.ndarray:
    """A mask of the rows of each disliked pair, so also of the click that led to a bad rating.

    Where rows have times, a later row that is no dislike takes the dislike back.
    """
    low = np.zeros(len(raw.sources), bool)
    if raw.ratings is not None and threshold is not None:
        low |= raw.ratings < np.float32(threshold)
    if raw.relations is not None and relations:
        low |= np.isin(_relation_names(raw), relations)[to_numbers(raw.relations.indices)]
    if not low.any():
        return low
    _, sources, targets = raw.numbered_ends()
    if not raw.directed:
        sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
    _, pairs = np.unique(pair_keys(sources, targets), return_inverse=True)
    times = np.zeros(len(low)) if raw.times is None else raw.times
    last_dislike = np.full(pairs.max() + 1, -np.inf)
    np.maximum.at(last_dislike, pairs[low], times[low])
    return np.asarray(times <= last_dislike[pairs])
