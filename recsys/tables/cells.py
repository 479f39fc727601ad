"""Turns columns of any type into text, flags and lists."""

import ast
import json
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from recsys.tables.records import text_of
from recsys.tables.schema import WORDS

WholeColumn = Callable[[], Iterator[pl.Series]]  # reads a column again, from the table's start

TAG_SEPARATORS = "|,;"
ID_SEPARATORS = "|,"

_INVISIBLE = "\x00\u200b\u200e\u200f\ufeff"  # left by copying and by fixed-width exports
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_PADDING = _SPACES + _INVISIBLE
_FLAGS = dict.fromkeys(WORDS["yes"], True) | dict.fromkeys(WORDS["no"], False)
_NO_CLIENT = re.compile(WORDS["no_client"], re.IGNORECASE | re.VERBOSE)


@dataclass(slots=True)
class Parsed:
    """A column's values, and for each kind of fault the cells that have it, which are null."""

    values: pl.Series
    faults: list[tuple[pl.Series, str]] = field(default_factory=list)

    def reject(self, cells: pl.Series, fault: str) -> "Parsed":
        """Empty the cells of a mask, and record what was wrong with them."""
        if cells.any():
            self.values = self.values.zip_with(~cells.fill_null(False), self.values.clear(1))
            self.faults.append((cells, fault))
        return self


def trimmed(text: str) -> str:
    """One piece of text, as `as_text` trims a column."""
    return text.strip(_PADDING)


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed, null when empty, and with whole numbers free of a fraction."""
    dtype = column.dtype
    if dtype.is_integer() or dtype == pl.Boolean:
        return column.cast(pl.String)
    if dtype.is_float() or dtype.is_decimal():
        numbers = column.fill_nan(None) if dtype.is_float() else column
        return numbers.cast(pl.String).str.replace(r"\.0+$", "")
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        column = pl.Series([text_of(value) for value in column.to_list()], dtype=pl.String)
    text = column.cast(pl.String).str.strip_chars(_PADDING)
    return text.replace("", None) if text.min() == "" else text


def as_stated(column: pl.Series) -> pl.Series:
    """Text in lower case, and null for "N/A" and its like. For columns that do not hold words."""
    text = as_text(column).str.normalize("NFKC").str.to_lowercase()
    return text.replace(WORDS["no_value"], None)


def sole_readings(readings: dict[str, pl.Series]) -> set[str]:
    """Of two ways to read a column, those that are the only way to read some value."""
    differ = operator.xor(*(values.is_null() for values in readings.values()))
    return {way for way, values in readings.items() if values.filter(differ).count()}


def parse_text(column: pl.Series) -> Parsed:
    return Parsed(as_text(column))


def parse_name(column: pl.Series) -> Parsed:
    """Keeps empty text: exports have nameless products, which sets and approvals still use."""
    return Parsed(column.str.strip_chars() if column.dtype == pl.String else as_text(column))


def parse_id(column: pl.Series) -> Parsed:
    parsed = Parsed(as_text(column))
    if column.dtype.is_nested():
        parsed.reject(column.is_not_null(), "is not a single id.")
    if column.dtype.is_float():
        exact_up_to = 2**24 if column.dtype == pl.Float32 else 2**53
        rounded = column.fill_nan(None).abs() > exact_up_to
        parsed.reject(rounded, "is too long for a float and has lost digits. Store ids as text.")
    return parsed


def is_placeholder(client_id: str) -> bool:
    """Whether it is what a shop writes for every client whom it does not know."""
    return bool(_NO_CLIENT.fullmatch(client_id)) or client_id.lower() in WORDS["no_value"]


def parse_client(column: pl.Series) -> Parsed:
    parsed = parse_id(column)
    placeholders = filter(is_placeholder, parsed.values.drop_nulls().unique().to_list())
    return Parsed(parsed.values.replace(list(placeholders), None), parsed.faults)


def parse_category(column: pl.Series) -> Parsed:
    if column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join(">")
    path = as_text(column).str.replace_all(r"\s+", " ").str.replace_all(r" ?(> ?)+", " > ")
    return Parsed(as_text(path.str.strip_chars(" >")))


def parse_flag(column: pl.Series) -> Parsed:
    if column.dtype == pl.Boolean:
        return Parsed(column)
    text = as_text(column)
    spellings = text.drop_nulls().unique()
    stated = text.replace_strict(spellings, as_stated(spellings), default=None).cast(pl.String)
    flags = stated.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    fault = "is not yes or no. Write true/false, yes/no or 1/0."
    return Parsed(flags).reject(flags.is_null() & stated.is_not_null(), fault)


def parse_list(column: pl.Series, separators: str) -> Parsed:
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    lists = column if isinstance(column.dtype, pl.List) else _split(as_text(column), separators)
    item = pl.element()
    if lists.dtype == pl.List(pl.String):
        item = item.str.strip_chars(_PADDING)
    elif isinstance(lists.dtype, pl.List) and lists.dtype.inner.is_numeric():
        item = item.cast(pl.String).str.replace(r"\.0+$", "")
    else:
        return parse_list(as_text(lists), separators)
    lists = lists.list.eval(item.filter(item != ""))
    return Parsed(lists.zip_with(lists.list.len().fill_null(0) > 0, lists.clear(1)))


def _split(text: pl.Series, separators: str) -> pl.Series:
    lists = text.str.replace_all(f"[{separators}]", "|").str.split("|")
    bracketed = (text.str.starts_with("[") & text.str.ends_with("]")).fill_null(False)
    if not bracketed.any():
        return lists
    written_out = text.zip_with(bracketed, text.clear(1)).map_elements(_items, pl.List(pl.String))
    return written_out.zip_with(written_out.is_not_null(), lists)


def _items(cell: str) -> list[str | None] | None:
    """The items of a list as JSON or Python prints it. None if it is neither."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return [text_of(item) for item in parse(cell)]
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
