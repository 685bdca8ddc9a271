"""Which columns of a table hold the head, the relation, the tail and the weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.data.readers.ends import is_numeric
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import EdgeTable, plain_name
from pgl_dist.data.tabular.text import TextTable
from pgl_dist.data.triples.named import Layout
from pgl_dist.errors import UserError

_THING = "( (entity|node|label|name|id|iri|uri))*"
_ROLES = (
    Pattern(f"{names.SOURCE.pattern}|(h|s|lhs|subj|head|subject|source){_THING}|(e|entity|node) 1"),
    Pattern(f"{names.RELATION.pattern}|(r|p|pred|property|relation|predicate|edge|label){_THING}"),
    Pattern(f"{names.TARGET.pattern}|(t|o|rhs|obj|tail|object|target){_THING}|(e|entity|node) 2"),
)
# One of these settles it, though other columns are named like `source` or `label`.
_USUAL_HEADERS = (
    ("head", "relation", "tail"),
    ("subject", "predicate", "object"),
    ("source", "relation", "target"),
)
_KIND_OF_AN_END = Pattern("(head|tail|subject|object|source|target|src|dst) (node )?(type|kind)")
_TRUTH = Pattern("(is )?(true|false|positive|negative|correct)|(ground )?truth|label|target|y")
_TRUTH_MARKS = {"1", "0", "-1", "true", "false"}
HOW_TO_NAME = "columns=[HEAD,RELATION,TAIL]"


class Chosen(NamedTuple):
    columns: list[int]  # the head's, the relation's, the tail's, and the weight's if there is one
    is_assumed: bool  # only their order spoke for them, so the data must bear it out


def names_roles(cells: Sequence[str], layout: Layout) -> bool:
    """Whether a row is a header: the dataset's own, or one that names the parts of a triple."""
    spelled = [plain_name(cell) for cell in cells if cell and not cell.isdecimal()]
    if len(set(spelled) & set(map(plain_name, layout.get("names", ())))) > 1:
        return True
    found = [next((name for name in spelled if role.fullmatch(name)), "") for role in _ROLES]
    return all(found) or sum(len(name) > 1 for name in found) > 1


def named_columns(table: EdgeTable, layout: Layout) -> list[int | None]:
    """The head's, the relation's and the tail's, where the header leaves no doubt."""
    spelled = list(map(plain_name, table.names or ()))
    own = list(map(plain_name, layout.get("names", ())))[:3]
    for header in (own, *_USUAL_HEADERS):
        if header and set(header) <= set(spelled):
            return [spelled.index(name) for name in header]
    matches = [table.named(role) for role in _ROLES]
    return [some[0] if len(some) == 1 else None for some in matches]


def choose_columns(table: EdgeTable, keys: DataKeys, layout: Layout) -> Chosen:
    """Keys come first, then names, then the dataset's `layout`, and then the usual order."""
    if keys.columns:
        given = [table.column(one, "columns") for one in keys.columns]
        if len(set(given)) < len(given):
            raise UserError(f"{table.where}: columns names a column twice. Give {HOW_TO_NAME}.")
        if len(given) == 3 and keys.weighted:
            return Chosen(given + _weight(table, given, keys, layout), False)
        return Chosen(given[:3] if keys.weighted is False else given, False)
    if not table.names and layout.get("width") == len(table.filled):
        places = [place - 1 for place in layout["places"]]
        return Chosen(places[:3] if keys.weighted is False else places, False)

    named = named_columns(table, layout)
    if any(table.named(role) for role, column in zip(_ROLES, named, strict=True) if column is None):
        raise _unclear(table)
    spare = [column for column in table.filled if column not in named]
    if table.names:
        spare = [column for column in spare if not _is_no_name(table, column)]
    elif len(spare) == 4 and not table.counts_rows(spare[0]):
        spare = spare[:3]
    if None in named and len(spare) != named.count(None):
        raise _unclear(table)
    rest = iter(spare)
    columns = [next(rest) if column is None else column for column in named]
    if keys.weighted is None:
        _refuse_false_triples(table, columns)
    _refuse_numbers_by_type(table, columns)
    is_assumed = named[1] is None and None in (named[0], named[2])
    return Chosen(columns + _weight(table, columns, keys, layout), is_assumed)


def _is_no_name(table: EdgeTable, column: int) -> bool:
    """Whether its title says that it holds neither entities nor relations."""
    is_index = column in table.named(names.ROW_INDEX) + table.named(names.EDGE_ID)
    return is_index or column in table.named(names.ATTRIBUTE)


def _unclear(table: EdgeTable) -> UserError:
    if len(table.filled) < 3:
        return UserError(
            f"{table.where}: a triple is a head, a relation and a tail, and it has only the "
            f"columns {table.titles(table.filled)}. Set separator= if they were split wrongly. "
            "For edges without relations, use the recipe `fast`."
        )
    return UserError(
        f"{table.where}: it is not clear which of the columns {table.titles(table.filled)} make a "
        f"triple. Set {HOW_TO_NAME}, by name or by number from 1.{_how_it_was_split(table)}"
    )


def _how_it_was_split(table: EdgeTable) -> str:
    """Names may hold the marks that separate columns, and then a wrong one may have been taken."""
    if not isinstance(table, TextTable) or table.names:
        return ""
    return f" If its first row is not {table.sample[0][:6]}, set separator= instead."


def as_key(columns: list[int]) -> str:
    return f"columns=[{','.join(str(column + 1) for column in columns)}]"


def _refuse_false_triples(table: EdgeTable, taken: list[int]) -> None:
    """Files for classifying triples list false ones too, which must not pass for facts."""
    for column in table.named(_TRUTH) if table.names else table.filled:
        marks = {cell.lower() for cell in table.cells(column)}
        if column not in taken and marks <= _TRUTH_MARKS and (table.names or len(marks) > 1):
            raise UserError(
                f"{table.where}: column {table.title(column)} seems to mark true and false "
                f"triples. Remove the false ones, or if their mark is 0, leave them out with "
                f"{as_key([*taken, column])}. If all are true, set {as_key(taken)}."
            )


def _refuse_numbers_by_type(table: EdgeTable, taken: list[int]) -> None:
    """Some sets, such as ogbl-biokg, number each type's entities from 0."""
    kinds = [column for column in table.named(_KIND_OF_AN_END) if column not in taken]
    if len(kinds) > 1 and _are_whole(table.cells(taken[0]) + table.cells(taken[2])):
        raise UserError(
            f"{table.where}: the entities are numbers, and {table.titles(kinds)} give their types. "
            "If two types share a number, join type and number into one name, such as drug:7. If "
            f"each number is one entity, set {as_key(taken)}."
        )


def _weight(table: EdgeTable, taken: list[int], keys: DataKeys, layout: Layout) -> list[int]:
    others = [column for column in table.filled if column not in taken]
    if keys.weighted is False or not (others or keys.weighted):
        return []
    own_name = list(map(plain_name, layout.get("names", ())))[3:]
    named = [c for c in others if table.names and plain_name(table.names[c]) in own_name]
    named = named or [column for column in table.named(names.WEIGHT) if column in others]
    if len(named) == 1:
        return named
    numeric = [column for column in others if is_numeric(table, column)]
    dataset_has_weights = len(layout.get("places", ())) > 3
    if len(numeric) == 1 and (keys.weighted or (dataset_has_weights and not table.names)):
        return numeric
    if not (named or keys.weighted) and (table.names or not numeric):
        return []
    # Whole numbers may as well be times.
    if not table.names and len(numeric) == 1 and not _are_whole(table.cells(numeric[0])):
        return numeric
    ends = ",".join(str(column + 1) for column in taken)
    raise UserError(
        f"{table.where}: it is not clear which column, if any, holds weights. Set "
        f"columns=[{ends},WEIGHT] with its name or number, or columns=[{ends}] for none."
    )


def _are_whole(cells: list[str]) -> bool:
    return all(cell.lstrip("+-").isdecimal() for cell in cells)


def refuse_doubtful_order(table: EdgeTable, columns: list[int], codes: list[np.ndarray]) -> None:
    """`codes` number the cells of the assumed heads, relations and tails in one series.

    Relations are fewer than entities, and have names of their own unless all are numbered.
    """
    count = max(int(some.max()) for some in codes) + 1
    holds = [np.bincount(some, minlength=count) > 0 for some in codes]
    distinct = [int(some.sum()) for some in holds]

    def stands_apart(place: int) -> bool:
        return not (holds[place] & (holds[place - 1] | holds[place - 2])).any()

    def looks_like_relations(place: int) -> bool:
        fewest_others = min(distinct[place - 1], distinct[place - 2])
        if any(map(stands_apart, range(3))):
            others_meet = bool((holds[place - 1] & holds[place - 2]).any())
            return stands_apart(place) and (others_meet or distinct[place] <= fewest_others)
        return 2 * distinct[place] <= fewest_others

    if looks_like_relations(1):
        return
    relation = next((place for place in (2, 0) if looks_like_relations(place)), 1)
    raise UserError(
        f"{table.where}: the columns {table.titles(columns[:3])} have {distinct[0]:,}, "
        f"{distinct[1]:,} and {distinct[2]:,} distinct values, so it is in doubt which holds the "
        f"relations. Set {HOW_TO_NAME}: {as_key(with_relations_at(relation, columns))} if they "
        f"are in column {table.title(columns[relation])}.{_how_it_was_split(table)}"
    )


def with_relations_at(place: int, columns: list[int]) -> list[int]:
    """`columns` in their right order, if the one at `place` holds the relations."""
    head, tail = sorted(columns[other] for other in range(3) if other != place)
    return [head, columns[place], tail, *columns[3:]]
