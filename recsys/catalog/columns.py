"""A table's columns as lists, for code that goes through their cells."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl


class TableColumns(Mapping[str, list[Any]]):
    """Each column becomes a list when it is first asked for."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._table = table
        self._lists: dict[str, list[Any] | None] = dict.fromkeys(table.columns)

    def __getitem__(self, name: str) -> list[Any]:
        cells = self._lists[name]
        if cells is None:
            column = self._table[name]
            cells = self._lists[name] = column.to_list() if column.count() else [None] * len(column)
        return cells

    def __iter__(self) -> Iterator[str]:
        return iter(self._lists)

    def __len__(self) -> int:
        return len(self._lists)
