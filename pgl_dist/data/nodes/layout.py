"""What all node tables share: the column of ids, and missing cells."""

from pgl_dist.config.data import DataKeys
from pgl_dist.data.tabular import names
from pgl_dist.data.tabular.numbers import NO_NUMBER, is_number
from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import Table, plain_name
from pgl_dist.errors import UserError

MISSING = {"", "nan", "NaN", "null", "NULL", "N/A", "#N/A", "<NA>", "\\N"}
UNKNOWN = {"unknown", "unk", "missing", "unlabeled", "unlabelled", "undefined", "?", "-", "n/a"}
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_OTHER_BLANKS = {"n.a.", "nat", "--", "\u2013", "\u2014", "(null)", "(blank)", "0000-00-00"}
# In lower case, what stands for a blank among numbers or dates.
NO_VALUE = NO_NUMBER | UNKNOWN | _SPREADSHEET_ERRORS | _OTHER_BLANKS | {"0000-00-00 00:00:00"}
DECIMAL_MARKS: dict[str | None, str] = {"comma": ",", "point": "."}
_LABEL = Pattern("(node )?(labels?|class(es)?|target|y)( id| name)?|标签")
_SOME_ID = Pattern(r".* id|(u|uu|gu|p|user|item|tx)id")


def id_column(table: Table, keys: DataKeys, *, wide: bool = False) -> int:
    """In a `wide` table, the column after an index may well be a number and not the id."""
    if keys.id_column is not None:
        return table.column(keys.id_column, "id_column")
    if named := table.named(names.NODE_ID):
        return named[0]
    first, *rest = table.filled
    index = table.named(names.ROW_INDEX)
    if index and index[0] != first:  # Parquet keeps pandas' index last
        return index[0] if wide or len(rest) == 1 else first
    if index and len(rest) > 1 and table.counts_rows(first):
        name = plain_name(table.title(rest[0]))
        like_ids = len(set(table.cells(rest[0]))) == len(table.sample) and not wide
        if (names.is_column_name(name) and not name[-1].isdigit()) or like_ids:
            return rest[0]
        return first if is_number(table.sample[0][rest[0]]) else rest[0]
    if rest and first in label_columns(table) and not _is_distinct(table, first):
        first = rest[0]
    # A first column of numbers, or one that repeats, is no id if another is named as one.
    keyed = [column for column in table.named(_SOME_ID) if _is_distinct(table, column)]
    if len(keyed) == 1 and not _names_nodes(table, first):
        return keyed[0]
    return first


def id_and_others(
    table: Table, keys: DataKeys, what: str, wide: bool = False
) -> tuple[int, list[int]]:
    if not table.sample:
        raise UserError(f"{table.where}: there are no rows of data.")
    node = id_column(table, keys, wide=wide)
    index = [column for column in table.named(names.ROW_INDEX) if column == table.filled[0]]
    index += [column for column in table.filled if table.title(column) == "'__index_level_0__'"]
    if not (others := [column for column in table.filled if column not in (node, *index)]):
        raise UserError(
            f"{table.where}: it has one column, but each row needs a node and {what}. For values "
            "in the order of the node ids 0, 1, 2 and so on, save a .npy file."
        )
    return node, others


def label_columns(table: Table) -> list[int]:
    """`y` is a label, unless it stands beside `x`."""
    spelled = list(map(plain_name, table.names or ()))
    return [c for c in table.named(_LABEL) if spelled[c] != "y" or "x" not in spelled]


def is_label_name(name: str) -> bool:
    return bool(_LABEL.fullmatch(plain_name(name)))


def is_id_name(name: str) -> bool:
    return bool(names.NODE_ID.fullmatch(plain_name(name)) or _SOME_ID.fullmatch(plain_name(name)))


def _is_distinct(table: Table, column: int) -> bool:
    return len(set(table.cells(column))) == len(table.sample)


def _names_nodes(table: Table, column: int) -> bool:
    name = plain_name(table.title(column))
    if names.is_column_name(name) or _SOME_ID.fullmatch(name):
        return True
    return _is_distinct(table, column) and not is_number(table.sample[0][column])


def has_values(table: Table, column: int) -> bool:
    """Whether a number, a truth value or a list is among the column's first cells."""
    return any(is_value(cell) or cell.startswith("[") for cell in table.cells(column))


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in ("true", "false")
