"""Reads a source of any form into the one schema of its kind."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from recsys.errors import TableError
from recsys.limits import MAX_TEXT_LENGTH
from recsys.tables import cells
from recsys.tables.header import Layout, Located
from recsys.tables.numbers import NumberParser, with_price_codes
from recsys.tables.problems import Problem, Unreadable, cause_of, quoted, refuse
from recsys.tables.raw import RawBatch, RawTable, numbered, without_totals
from recsys.tables.remapping import remapped
from recsys.tables.schema import Column, Presence, TableKind, TableSource
from recsys.tables.sources import describe, open_source
from recsys.tables.times import TimeParser

LINE = "source line"  # no column that is read has a space in its name

Report = Callable[[Problem], None]
_Parser = Callable[[pl.Series], cells.Parsed]
_Read = tuple[Column, pl.Series, cells.Parsed]  # with its cells as given, and as parsed

_PARSERS: dict[str, _Parser] = {
    "id": cells.parse_id,
    "client": cells.parse_client,
    "text": cells.parse_text,
    "category": cells.parse_category,
    "flag": cells.parse_flag,
    "ids": partial(cells.parse_list, separators=cells.ID_SEPARATORS),
    "labels": partial(cells.parse_list, separators=cells.TAG_SEPARATORS),
}


def read_table(
    source: TableSource, kind: TableKind, columns: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """The whole table. `columns` maps our name of a column to the source's own.

    It may also give the file's `encoding`, and a `mapping`: a built-in one's name or a TOML file.
    """
    reader = TableReader(source, kind, columns)
    frame = pl.concat(reader.frames(), rechunk=True)
    if kind == "products" and frame.height > 1 and frame["product_id"].n_unique() < frame.height:
        frame = without_repeats(frame)
        for problem in reader.repeated_ids(frame, "product_id"):
            refuse(problem)
    frame.drop_in_place(LINE)
    return frame


def read_batches(
    source: TableSource,
    kind: TableKind,
    columns: Mapping[str, str] | None = None,
    batch_rows: int = 20_000,
    on_problem: Report | None = None,
) -> Iterator[pl.DataFrame]:
    """The table in order, `batch_rows` at a time. There is always at least one batch.

    With `on_problem`, an unreadable optional cell is reported and read as null.
    """
    if batch_rows < 1:
        raise TableError(f"batch_rows must be at least 1, not {batch_rows}.")
    reader = TableReader(source, kind, columns, on_bad_cell=on_problem or refuse)
    return _in_batches((frame.drop(LINE) for frame in reader.frames()), batch_rows)


def _in_batches(frames: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    waiting = next(frames)
    for frame in frames:
        while waiting.height > rows:
            yield waiting.head(rows).rechunk()
            waiting = waiting.slice(rows)
        waiting = waiting.vstack(frame)
    for start in range(0, max(waiting.height, 1), rows):
        yield waiting.slice(start, rows).rechunk()


def without_repeats(frame: pl.DataFrame) -> pl.DataFrame:
    """Keeps the first of rows that are equal in all but their line."""
    return frame.unique(pl.exclude(LINE), keep="first", maintain_order=True)


class TableReader:
    """One source, read as frames that also have the column `LINE`."""

    def __init__(
        self,
        source: TableSource,
        kind: TableKind,
        columns: Mapping[str, str] | None = None,
        on_bad_cell: Report = refuse,
        on_bad_row: Report = refuse,
    ) -> None:
        self._source = source
        self._layout = Layout(kind, columns)
        self._name, self._unit = describe(source, kind)
        self._on_bad_cell = on_bad_cell
        self._on_bad_row = on_bad_row
        self.read_to_the_end = False

    def problem(self, line: int | None, column: str | None, message: str) -> Problem:
        """A problem at a place in this table."""
        return Problem(self._name, line, column, message, self._unit)

    def frames(self) -> Iterator[pl.DataFrame]:
        """At least one frame, unless the whole table is reported as unreadable."""
        for lines, columns in self._parsed_batches():
            values = {LINE: lines}
            for column, given, parsed in columns:
                self._report(column, given, parsed, lines)
                values[column.name] = parsed.values
                if column.name == "price":
                    prices = given
                elif column.name == "currency" and self._layout.kind in ("products", "offers"):
                    values["currency"] = with_price_codes(parsed.values, prices)
            yield pl.DataFrame(values)

    def repeated_ids(self, frame: pl.DataFrame, column: str) -> Iterator[Problem]:
        """A problem for each row that reuses the id of an earlier one."""
        first = pl.col(LINE).first().over(column).alias("first")
        rows = frame.select(column, LINE, first).drop_nulls()
        for value, line, first_line in rows.filter(pl.col(LINE) != pl.col("first")).iter_rows():
            message = f"{quoted(value)} is also the id of a different row, on {self._unit}"
            yield self.problem(line, column, f"{message} {first_line}.")

    def _parsed_batches(self) -> Iterator[tuple[pl.Series, list[_Read]]]:
        try:
            raw = open_source(self._source, self._layout)
            mapping, header = self._layout.mapping_for(raw.header), raw.header
            if mapping:
                raw = remapped(without_totals(raw, 0, self._layout.notes), mapping, self._layout)
            located = self._layout.locate(raw.header, header)
            raw = without_totals(raw, located[0][1] or 0, self._layout.notes)
            parsers = [_parser(raw, located, column, place) for column, place in located]
            no_rows = RawBatch(numbered(1, 0), [pl.Series()] * len(raw.header))
            batches = raw.batches(lambda line, why: self._on_bad_row(self.problem(line, None, why)))
            for batch in chain([next(batches, no_rows)], batches):
                steps = zip(located, parsers, strict=True)
                yield batch.lines, [_read(batch, *column, parse) for column, parse in steps]
            if isinstance(self._source, str | Path):
                self._layout.notes.log(self._name, self._unit)
            self.read_to_the_end = True
        except Unreadable as error:
            self._on_bad_row(self.problem(error.line, None, error.message))
        except UnicodeError:
            message = "the file mixes encodings or is damaged. Save it as UTF-8."
            if self._layout.encoding:
                message = f"it is not in the encoding {self._layout.encoding}."
            self._on_bad_row(self.problem(None, None, message))
        except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            self._on_bad_row(self.problem(None, None, f"it cannot be read: {cause_of(error)}"))

    def _report(
        self, column: Column, given: pl.Series, parsed: cells.Parsed, lines: pl.Series
    ) -> None:
        filled = column.presence is Presence.FILLED
        report = self._on_bad_row if filled else self._on_bad_cell
        if filled and column.dtype == pl.String:
            too_long = parsed.values.str.len_chars() > MAX_TEXT_LENGTH
            parsed.reject(too_long, f"is longer than {MAX_TEXT_LENGTH:,} characters.")
        reported = set()
        for faulty, fault in parsed.faults:
            for row in faulty.arg_true():
                reported.add(row)
                report(self.problem(lines[row], column.name, f"{quoted(given[row])} {fault}"))
        if filled and parsed.values.has_nulls():
            for row in parsed.values.is_null().arg_true():
                if row not in reported:
                    report(self.problem(lines[row], column.name, "a value is required."))


def _read(batch: RawBatch, column: Column, position: int | None, parse: _Parser) -> _Read:
    if position is None or not batch.columns[position].count():
        nulls = pl.Series(dtype=column.dtype).clear(len(batch.lines))
        return column, nulls, cells.Parsed(nulls)
    return column, batch.columns[position], parse(batch.columns[position])


def _parser(raw: RawTable, located: Located, column: Column, position: int | None) -> _Parser:
    def again(positions: list[int | None]) -> Iterator[pl.Series]:
        for batch in raw.batches(lambda line, message: None):
            yield from (batch.columns[position] for position in positions if position is not None)

    if column.name == "name" and column.required and raw.has_nulls:
        return cells.parse_name
    if column.content in _PARSERS:
        return _PARSERS[column.content]
    whole = partial(again, [position])
    if column.content == "time":
        return TimeParser(whole)
    numeric = [place for other, place in located if other.dtype.is_numeric()]
    return NumberParser(column.content, whole, partial(again, numeric), raw.separator)
