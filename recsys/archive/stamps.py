"""The columns by which an exported table says which events it holds."""

from collections.abc import Mapping

import polars as pl

from recsys.archive.coverage import Coverage

WRITER, NUMBER = "journal_id", "journal_position"  # a row's own event
ALSO = "journal_also"  # events that have no row, as WRITER:NUMBER with spaces between
TIME = "journal_time"  # microseconds: when a verdict was given, or a product added


def last_numbers(table: pl.DataFrame) -> dict[str, int]:
    """By writer, the last event that a table names."""
    named = [pl.DataFrame(schema={WRITER: pl.String, NUMBER: pl.Int64})]
    if {WRITER, NUMBER} <= set(table.columns):
        named.append(table.select(WRITER, NUMBER))
    if ALSO in table.columns:
        pairs = table[ALSO].drop_nulls().str.extract_all(r"\w+:\d{1,18}").explode()
        parts = pairs.str.split_exact(":", 1).struct.rename_fields([WRITER, NUMBER])
        named.append(parts.struct.unnest().cast({NUMBER: pl.Int64}))
    return dict(pl.concat(named).drop_nulls().group_by(WRITER).max().iter_rows())


def coverage_of(table: pl.DataFrame, kind: str) -> Coverage:
    """Every event up to the last that a table names, so a row that was taken out stays out."""
    lasts = last_numbers(table).items()
    return Coverage({writer: {kind: [[1, last]]} for writer, last in lasts if last > 0})


def is_stamped(table: pl.DataFrame) -> pl.Series:
    """Whether each row names an event."""
    unnamed = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    return table.get_column(WRITER, default=unnamed).is_not_null()


def naming(table: pl.DataFrame, last: Mapping[str, int]) -> pl.DataFrame:
    """The table, naming also these events, which were replaced or have no row of their own."""
    table = table.drop(ALSO, strict=False)
    named = last_numbers(table)
    missing = [f"{writer}:{n}" for writer, n in sorted(last.items()) if n > named.get(writer, 0)]
    if not missing or table.is_empty():
        return table
    rows = min(len(missing), len(table))
    cells = [None] * (len(table) - rows) + [" ".join(missing[row::rows]) for row in range(rows)]
    return table.with_columns(pl.Series(ALSO, cells, pl.String))


def naming_in_turns(table: pl.DataFrame, last: Mapping[str, int]) -> pl.DataFrame:
    """As `naming`, for rows that stand for no one event. Any part of the table then says much."""
    table = table.drop(WRITER, NUMBER, strict=False)
    if last:
        stamps = pl.DataFrame(sorted(last.items()), [WRITER, NUMBER], orient="row")
        table = table.hstack(stamps[pl.int_range(len(table), eager=True) % len(stamps)])
    return naming(table, last)


def without_repeats(table: pl.DataFrame) -> pl.DataFrame:
    """Each event once, though the table was joined from exports that overlap."""
    if WRITER not in table.columns:
        return table
    row = pl.struct(
        name for name, dtype in table.schema.items() if name != ALSO and dtype != pl.List
    )
    return table.filter(row.is_first_distinct() | ~is_stamped(table))


def without_stamps(table: pl.DataFrame) -> pl.DataFrame:
    """Without the names of events. Times stay."""
    return table.drop(WRITER, NUMBER, ALSO, strict=False)
