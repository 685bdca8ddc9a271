"""What each column of an edge table holds. The keys come first, and the table settles the rest."""

from dataclasses import asdict, dataclass
from typing import Any

from pgl_dist.config.data import DataKeys
from pgl_dist.data.notes import note
from pgl_dist.data.ratings import find_rating
from pgl_dist.data.readers.ends import Pair, find_ends, is_numeric
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import EdgeTable, Table, plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.tabular.times import UNIX_TIME
from pgl_dist.errors import UserError

ROLE_KEYS = {"relation": "relation_column", "time": "time_column", "rating": "rating_column"}
_DIRECTIONS = {"directed", "undirected", "mutual"}  # Gephi's column Type
_IS_DIRECTED = Pattern("(is )?directed")


@dataclass(frozen=True)
class EdgeColumns:
    source: int
    target: int
    weight: int | None = None
    relation: int | None = None
    time: int | None = None
    rating: int | None = None  # it may be the weight too
    direction: int | None = None

    @property
    def by_role(self) -> dict[str, int]:
        return {role: column for role, column in asdict(self).items() if column is not None}


def choose_columns(table: EdgeTable, keys: DataKeys) -> EdgeColumns:
    given = [table.column(one, "columns") for one in keys.columns or ()]
    stated = {
        role: table.column(getattr(keys, key), key)
        for role, key in ROLE_KEYS.items()
        if getattr(keys, key) not in (None, "none")
    }
    taken = given + [c for role, c in stated.items() if role != "rating" or c not in given[2:]]
    if twice := [column for column in taken if taken.count(column) > 1]:
        raise UserError(
            f"{table.where}: the keys name the column {table.title(twice[0])} twice. Give it one "
            "role."
        )
    if given:
        source, target = given[:2]
        _refuse_reversed_types(table, (source, target), keys)
    else:
        ends = find_ends(table, set(taken), keys.node_types or ())
        source, target = _user_first(table, ends, keys)
    others = [column for column in table.filled if column not in (source, target, *taken)]

    relation, rating = stated.get("relation"), stated.get("rating")
    if keys.relation_column is None:
        relation = _relation(table, others, source, target)
    if keys.rating_column is None:
        rating = find_rating(table, (source, target), [*given[2:], *others], keys)
    if keys.weighted is False:
        weight = None
    elif len(given) == 3:
        weight = given[2]
    else:
        unnamed = [c for c in table.filled if c in others or c == rating]
        weight = _weight(table, (source, target), unnamed, keys)
    direction = _direction(table, others) if keys.directed is None else None
    chosen = EdgeColumns(source, target, weight, relation, stated.get("time"), rating, direction)
    if len(table.filled) > 2 or source > target:
        _describe(table, chosen)
    return chosen


def layout_of(table: EdgeTable, chosen: EdgeColumns) -> dict[str, Any]:
    """The part of the data spec that says where each role stands."""
    titles, roles = table.names, chosen.by_role
    ends = (chosen.source, chosen.target)
    plain_ends = table.named(Pattern("head|subject|tail|object"))
    between = chosen.relation is not None and min(ends) < chosen.relation < max(ends)
    integers = [table.holds_integers(end) for end in ends]
    return {
        **({} if None in integers else {"integer_ids": integers}),
        "width": len(table.filled),
        "places": {role: column + 1 for role, column in roles.items()},
        "names": {role: titles[column] for role, column in roles.items()} if titles else {},
        "kinds": _kinds(table, ends),
        "triples": between or set(ends) <= set(plain_ends),
    }


def _kinds(table: EdgeTable, ends: Pair) -> list[str] | None:
    """Two words with a space between them, such as `Road map`, may be only a title."""
    if not table.names:
        return None
    titles = [table.names[column] for column in ends]
    spaced = isinstance(table, TextTable) and table.dialect.separator == " "
    known = any(names.is_column_name(plain_name(title)) for title in titles)
    return names.two_kinds(*titles) if known or not spaced else None


def holds_attributes(table: Table, column: int) -> bool:
    """Whether it is the {'weight': 2} that NetworkX writes."""
    return isinstance(table, TextTable) and table.sample[0][column].startswith("{")


def _user_first(table: EdgeTable, ends: Pair, keys: DataKeys) -> Pair:
    """Under the header movieId,userId an edge leads from the user, unless a key says otherwise."""
    if not table.names or keys.node_types is not None or (keys.directed and not keys.needs_kinds):
        return ends
    sides = [names.side_of(table.names[column]) for column in ends]
    return ends[::-1] if sides == ["item", "user"] else ends


def _refuse_reversed_types(table: EdgeTable, ends: Pair, keys: DataKeys) -> None:
    by_name = any(isinstance(one, str) for one in keys.columns or ())
    if not (by_name and table.names and keys.node_types and len(set(keys.node_types)) == 2):
        return
    source, target = (table.names[column] for column in ends)
    first, second = keys.node_types
    if names.names_type(source, second) or names.names_type(target, first):
        raise UserError(
            f"{table.where}: the keys give the column '{source}' the type {first}, and '{target}' "
            f"the type {second}. Set columns=[{ends[1] + 1},{ends[0] + 1}] to turn them round, or "
            f"columns=[{ends[0] + 1},{ends[1] + 1}] if that is meant."
        )


def _relation(table: EdgeTable, others: list[int], source: int, target: int) -> int | None:
    """The one column that is named as a relation, or the words between the ends of a triple."""
    found = [column for column in table.named(names.RELATION) if column in others]
    if not found and len(table.filled) == 3 and others and source < others[0] < target:
        in_words = not table.sample[0][others[0]][:1].isdigit()
        is_rating = others[0] in table.named(names.RATING)
        found = others if in_words and not (is_rating or is_numeric(table, others[0])) else []
    if len(found) != 1:
        return None
    values = {cell.lower() for cell in table.cells(found[0])} - {""}
    are_names = all(len(v) < 500 and v.isprintable() and v[0] not in "[{" for v in values)
    # The first rows of Neo4j's export are nodes, which have neither ends nor relations.
    unseen = not any(table.cells(source))
    return found[0] if are_names and (unseen or not values <= _DIRECTIONS) else None


def _weight(table: EdgeTable, ends: Pair, others: list[int], keys: DataKeys) -> int | None:
    named = [column for column in table.named(names.WEIGHT) if column in others]
    if len(named) > 1:
        raise UserError(
            f"{table.where}: {table.titles(named)} could each be the weight. "
            "Choose one with columns=[SOURCE,TARGET,WEIGHT], or set weighted=false."
        )
    if named or (others and holds_attributes(table, others[-1])):
        return (named or others)[-1]
    # What stands before the ends is an index or a record id.
    numeric = [c for c in others if (keys.columns or c > min(ends)) and is_numeric(table, c)]
    if keys.weighted:
        if not numeric or (table.names and len(numeric) > 1):
            raise UserError(
                f"{table.where}: weighted=true needs one column of weights, and the columns are "
                f"{table.titles(table.filled)}. Choose it with columns=[SOURCE,TARGET,WEIGHT]."
            )
        return numeric[0]
    if table.names or keys.columns or len(numeric) != 1 or table.filled != [*ends, *numeric]:
        return None
    return None if all(map(UNIX_TIME.fullmatch, table.cells(numeric[0]))) else numeric[0]


def _direction(table: EdgeTable, others: list[int]) -> int | None:
    """A column that says of each edge whether it is directed."""
    flags = table.named(_IS_DIRECTED)
    for column in others if table.names else ():
        values = {cell.lower() for cell in table.cells(column)} - {""}
        if column in flags or (values and values <= _DIRECTIONS):
            return column
    return None


def _describe(table: EdgeTable, chosen: EdgeColumns) -> None:
    source, target = table.title(chosen.source), table.title(chosen.target)
    text = f"{table.where}: edges go from column {source} to {target}"
    for role, column in list(chosen.by_role.items())[2:]:
        text += f", with {role}s in {table.title(column)}"
    ignored = [column for column in table.filled if column not in chosen.by_role.values()]
    note(f"{text}; ignored {table.titles(ignored)}." if ignored else f"{text}.")
