"""What every format hands to the reader: named columns whose cells are not yet interpreted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

BadRow = Callable[[int, str], None]  # told the line and the fault of a row that is left out


@dataclass(slots=True)
class RawBatch:
    lines: pl.Series  # where each row starts in the source
    columns: list[pl.Series]  # in the header's order


@dataclass(slots=True)
class RawTable:
    header: list[str]
    batches: Callable[[BadRow], Iterator[RawBatch]]  # each call reads from the start
    separator: str | None = None  # of a CSV file, where it hints at the decimal mark
    has_nulls: bool = False  # the format marks a missing cell, so empty text is deliberate


def numbered(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)


def without_blank_rows(batch: RawBatch) -> RawBatch:
    """For typed files and sheets, whose columns are all text."""
    blank = pl.repeat(True, len(batch.lines), eager=True)
    for column in batch.columns:
        blank &= column.str.strip_chars().fill_null("") == ""
        if not blank.any():
            return batch
    return RawBatch(batch.lines.filter(~blank), [column.filter(~blank) for column in batch.columns])
