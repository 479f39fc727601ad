"""Rows that are Python objects: lists of dicts, pandas frames, JSON Lines and feed items."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import chain, islice
from typing import Any

import polars as pl

from recsys.tables.header import Layout, check_width
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawBatch, RawTable

Records = Callable[[BadRow], Iterable[tuple[int, Mapping[str, Any]]]]  # rows, with their lines

_BATCH_ROWS = 20_000
_PLAIN_DTYPES = {str: pl.String, bool: pl.Boolean, float: pl.Float64}


def open_records(records: Records) -> RawTable | None:
    """Rows may differ in their keys, so a first pass collects them. None if there are none."""
    keys: dict[str, Any] = {}
    for _, record in records(lambda line, message: None):
        keys.update(record)
        check_width(len(keys))

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        rows = iter(records(bad_row))
        while batch := list(islice(rows, _BATCH_ROWS)):
            lines, dicts = zip(*batch, strict=True)
            yield RawBatch(pl.Series(lines), _columns(dicts, keys))

    return RawTable([str(key) for key in keys], batches) if keys else None


def open_dicts(rows: Sequence[Mapping[str, Any]], layout: Layout) -> RawTable:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise Unreadable(f"a row must be a dict, not {type(row).__name__}.", number)
    keys = list(dict.fromkeys(chain.from_iterable(rows))) if rows else layout.least_header
    return RawTable.of(keys, _columns(rows, keys), has_nulls=False)


def open_pandas(frame: Any) -> RawTable:
    """Goes through NumPy and Python objects, because polars' own conversion needs pyarrow."""
    index_names = [name for name in frame.index.names if name is not None]
    if index_names and not set(index_names) & set(frame.columns):
        frame = frame.reset_index(level=index_names)
    columns = [_from_pandas(column) for _, column in frame.items()]
    return RawTable.of(frame.columns, columns, has_nulls=True)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        naive = column.dt.tz_convert(None) if column.dt.tz else column
        return pl.Series(naive.to_numpy(dtype="datetime64[us]"))
    if column.dtype.kind in "biuf" and not column.hasnans:
        return pl.Series(column.to_numpy())
    return series_of(column.astype(object).where(column.notna(), None).tolist())


def _columns(rows: Sequence[Mapping[str, Any]], keys: Iterable[str]) -> list[pl.Series]:
    return [series_of([row.get(key) for row in rows]) for key in keys]


def series_of(values: list[Any]) -> pl.Series:
    """A column of one plain type keeps it. Anything else becomes text, which loses nothing."""
    types = set(map(type, values)) - {type(None)}
    try:
        if not types:
            return pl.Series(values, dtype=pl.Null)
        if len(types) == 1 and (dtype := _PLAIN_DTYPES.get(next(iter(types)))):
            return pl.Series(values, dtype=dtype)
        if types == {list} and set(map(type, chain.from_iterable(filter(None, values)))) <= {str}:
            return pl.Series(values, dtype=pl.List(pl.String))
        return pl.Series([text_of(value) for value in values], dtype=pl.String)
    except UnicodeEncodeError:
        raise Unreadable("a cell holds half of a surrogate pair, which is not text.") from None


def text_of(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else str(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        return text_of(value.tolist())
    if isinstance(value, Mapping):
        return json.dumps(dict(value), ensure_ascii=False, default=str)
    if isinstance(value, Iterable):
        return json.dumps([text_of(item) for item in value], ensure_ascii=False)
    return str(value)
