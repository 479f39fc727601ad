"""Bringing a table that an earlier release read up to today's columns."""

import polars as pl

from recsys.errors import TableError
from recsys.tables.reader import read_table
from recsys.tables.schema import Presence, TableKind, known_columns


def conformed(table: pl.DataFrame, kind: TableKind) -> pl.DataFrame:
    """With every known column in its type. One that cannot be read so stays, as `NAME_text`."""
    columns = known_columns(kind)
    required = [column.name for column in columns if column.required]
    for column in columns:
        name, blank = column.name, pl.lit(None, column.dtype).alias(column.name)
        if name not in table.columns:
            table = table.with_columns(blank) if column.presence is Presence.OPTIONAL else table
        elif table.schema[name] != column.dtype:
            try:
                table = table.with_columns(read_table(table.select(*required, name), kind)[name])
            except TableError:
                table = table.with_columns(blank, pl.col(name).alias(f"{name}_text"))
    return table
