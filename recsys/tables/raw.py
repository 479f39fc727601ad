"""What every format hands to the reader: named columns whose cells are not yet interpreted."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from recsys.tables.problems import Notes
from recsys.tables.schema import WORDS

BadRow = Callable[[int, str], None]  # told the line and the fault of a row that is left out

_TOTAL = rf"(?ix)^\W*(?:{WORDS['total']})\W*$"
_SUM = re.compile(r"\s*(\D{0,4}\d[\d\s.,']*\D{0,9})?")  # as in "$12" or "25 items", or blank


@dataclass(slots=True)
class RawBatch:
    """Some rows as the source has them, before any cell is parsed."""

    lines: pl.Series  # where each row starts in the source
    columns: list[pl.Series]  # in the header's order

    def without(self, rows: pl.Series) -> "RawBatch":
        """The rows that are not in a mask."""
        return RawBatch(self.lines.filter(~rows), [column.filter(~rows) for column in self.columns])


@dataclass(slots=True)
class RawTable:
    """An opened source of any format: its header, and a way to read its rows."""

    header: list[str]
    batches: Callable[[BadRow], Iterator[RawBatch]]  # each call reads from the start
    separator: str | None = None  # of a CSV file, where it hints at the decimal mark
    has_nulls: bool = False  # the format marks a missing cell, so empty text is deliberate
    is_sheet: bool = False  # made for people too, so it may have a line of totals

    @classmethod
    def of(cls, header: Iterable[object], columns: list[pl.Series], has_nulls: bool) -> "RawTable":
        """A table that is in memory."""
        batch = RawBatch(numbered(1, len(columns[0]) if columns else 0), columns)
        return cls(list(map(str, header)), lambda bad_row: iter([batch]), None, has_nulls)


def numbered(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)


def only_data_rows(batch: RawBatch, header: Sequence[str]) -> RawBatch:
    """Without blank rows, and without the header where joined files repeat it. All is text."""
    return _without(_without(batch, [""] * len(header)), header)


def _without(batch: RawBatch, row: Sequence[str]) -> RawBatch:
    same = pl.repeat(True, len(batch.lines), eager=True)
    for column, cell in zip(batch.columns, row, strict=True):
        same &= column.str.strip_chars().fill_null("").str.strip_prefix("\ufeff") == cell.strip()
        if not same.any():
            return batch
    return batch.without(same)


def without_totals(raw: RawTable, id_position: int, notes: Notes) -> RawTable:
    """Without lines of "Total" and sums. With an id of its own, it is a product so named."""

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        for batch in raw.batches(bad_row):
            ids, totals = batch.columns[id_position].fill_null(""), []
            suspects = batch.without(~ids.str.contains(_TOTAL + r"|^\s*$"))
            for line, *row in zip(suspects.lines, *suspects.columns, strict=True):
                labels = [cell for cell in row if cell and not _SUM.fullmatch(cell)]
                if labels and all(re.match(_TOTAL, label) for label in labels):
                    notes.add("it has a line of totals.", [line])
                    totals.append(line)
            yield batch.without(batch.lines.is_in(totals)) if totals else batch

    return replace(raw, batches=batches, is_sheet=False) if raw.is_sheet else raw
