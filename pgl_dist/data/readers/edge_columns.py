"""What each column of an edge table holds: an end, the weight, the relation or the time."""

from collections import Counter
from dataclasses import astuple, dataclass

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note, warn
from pgl_dist.data.readers.ends import find_ends
from pgl_dist.data.readers.evidence import FEW_VALUES, Evidence, is_numeric
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.table import EdgeTable, Table, plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.errors import UserError

_DIRECTIONS = {"directed", "undirected", "mutual"}  # Gephi's column Type


@dataclass(frozen=True)
class EdgeColumns:
    source: int
    target: int
    weight: int | None = None
    relation: int | None = None
    time: int | None = None


def choose_columns(table: EdgeTable, keys: DataKeys) -> EdgeColumns:
    """The keys come first, and the table's header and values settle the rest."""
    given = [table.column(one, "columns") for one in keys.columns or ()]
    relation = time = None
    if keys.relation_column not in (None, "none"):
        relation = table.column(keys.relation_column, "relation_column")
    if keys.time_column is not None:
        time = table.column(keys.time_column, "time_column")
    taken = [column for column in (*given, relation, time) if column is not None]
    if twice := [column for column in taken if taken.count(column) > 1]:
        raise UserError(
            f"{table.where}: columns, relation_column and time_column name the column "
            f"{table.title(twice[0])} twice. Give it one role."
        )
    source, target = given[:2] or find_ends(table, set(taken))
    others = [column for column in table.filled if column not in (source, target, *taken)]
    if keys.relation_column is None:
        relation = _relation(table, others, source, target)
    if len(given) == 3:
        weight = None if keys.weighted is False else given[2]
    else:
        if not given:  # what stands before the ends is an index or a record id
            named = table.named(names.WEIGHT)
            others = [c for c in others if c > min(source, target) or c in named]
        implied = not given and table.filled == [source, target, *others]
        weight = _weight(table, others, keys.weighted, implied=implied)
    chosen = EdgeColumns(source, target, weight, relation, time)
    if len(table.filled) > 2 or source > target:
        _describe(table, chosen, keys)
    if keys.directed is None:
        _warn_of_stated_directions(table)
    return chosen


def holds_attributes(table: Table, column: int) -> bool:
    """Whether it is the {'weight': 2} that NetworkX writes."""
    return isinstance(table, TextTable) and table.sample[0][column].startswith("{")


def _relation(table: EdgeTable, others: list[int], source: int, target: int) -> int | None:
    """The one column that is named as a relation, or the words between the ends of a triple."""
    found = [column for column in table.named(names.RELATION) if column in others]
    if not found and len(table.filled) == 3 and others and source < others[0] < target:
        in_words = not any(character.isdigit() for character in table.sample[0][others[0]][:1])
        found = others if in_words and not is_numeric(table, others[0]) else []
    if len(found) != 1:
        return None
    values = {cell.lower() for cell in table.cells(found[0])} - {""}
    are_names = all(len(v) < 500 and v.isprintable() and v[0] not in "[{" for v in values)
    # The first rows of Neo4j's export are nodes, which have neither ends nor relations.
    unseen = not any(table.cells(source))
    return found[0] if are_names and (unseen or not values <= _DIRECTIONS) else None


def _weight(
    table: EdgeTable, others: list[int], weighted: bool | None, *, implied: bool
) -> int | None:
    """With `implied`, a third column of numbers is the weight if the table has no header."""
    if weighted is False:
        return None
    named = [column for column in table.named(names.WEIGHT) if column in others]
    if len(named) > 1:
        raise UserError(
            f"{table.where}: {table.titles(named)} could each be the weight. "
            "Choose one with columns=[SOURCE,TARGET,WEIGHT], or set weighted=false."
        )
    if named or (others and holds_attributes(table, others[-1])):
        return (named or others)[-1]
    if weighted:
        numeric = [column for column in others if is_numeric(table, column)]
        if not numeric or (table.names and len(numeric) > 1):
            raise UserError(
                f"{table.where}: weighted=true needs one column of weights, and the columns are "
                f"{table.titles(table.filled)}. Choose it with columns=[SOURCE,TARGET,WEIGHT]."
            )
        return numeric[0]
    third = implied and table.names is None and len(others) == 1
    return others[0] if third and is_numeric(table, others[0]) else None


def _describe(table: EdgeTable, chosen: EdgeColumns, keys: DataKeys) -> None:
    source = table.title(chosen.source)
    text = f"{table.where}: edges go from column {source} to {table.title(chosen.target)}"
    extras = {"weights": chosen.weight, "relations": chosen.relation, "times": chosen.time}
    for role, column in extras.items():
        text += "" if column is None else f", with {role} in {table.title(column)}"
    ignored = [column for column in table.filled if column not in astuple(chosen)]
    text += f"; ignored {table.titles(ignored)}." if ignored else "."
    if keys.columns:
        doubtful = False
    elif table.names:  # in i,j,start,end the last two are times
        doubtful = plain_name(source) == "start" and chosen.source > 1
        doubtful &= not table.names[chosen.source].startswith("_")  # Neo4j's _start
    else:
        counts = len(table.sample) >= 10 and table.counts_rows(chosen.source)
        unexplained = bool(ignored) and chosen.weight is None
        doubtful = keys.weighted is None and len(table.filled) > 2
        doubtful = doubtful and (unexplained or counts or _weights_may_be_ids(table, chosen))
    if doubtful:
        warn(f"{text} If that is not meant, set columns=[SOURCE,TARGET] or [SOURCE,TARGET,WEIGHT].")
    else:
        note(text)


def _weights_may_be_ids(table: EdgeTable, chosen: EdgeColumns) -> bool:
    """`step a b` and `a relation b` have the same three columns as `a b weight`."""
    ends, weight = (chosen.source, chosen.target), chosen.weight
    if weight is None or not all(map(str.isdecimal, cells := table.cells(weight))):
        return False
    # Counts and grades crowd at a few values, and ids do not.
    if 3 * sum(count for _, count in Counter(cells).most_common(2)) > len(cells) >= 20:
        return False
    seen = Evidence(table, [*ends, weight])
    own, rival = seen.overlap(ends), max(seen.overlap((end, weight)) for end in ends)
    if own > rival + 0.1:
        return False
    fewest = min(map(seen.distinct, ends))
    return rival >= max(0.5, own + 0.1) or seen.distinct(weight) > max(FEW_VALUES, fewest / 2)


def _warn_of_stated_directions(table: EdgeTable) -> None:
    for column in table.filled[2:] if table.names else ():
        values = {cell.lower() for cell in table.cells(column)}
        if plain_name(table.title(column)) in ("directed", "is directed"):
            values = {"directed" if v in ("true", "1", "yes") else "undirected" for v in values}
        if "directed" in values and values <= _DIRECTIONS:
            warn(
                f"{table.where}: the column {table.title(column)} says that edges are directed, "
                "but they were read as undirected. Set directed=true to follow them one way only, "
                "or directed=false to keep this."
            )
