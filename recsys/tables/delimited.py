"""CSV and TSV. Regular stretches go to polars, and the rest to the csv module, row by row."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import polars as pl

from recsys.tables.files import MAX_ROW_LENGTH, TableFile, read_lines
from recsys.tables.formulas import unguarded
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawBatch, RawTable, numbered, only_data_rows

_Row = tuple[int, list[str]]  # the line on which it starts, and its cells

_SEPARATORS = ",\t;|"
_INCH_MARK = re.compile(r'[^"]*\d"(?!")')
_BLOCK_LENGTH = 1 << 21
_MAX_REGULAR_WIDTH = 500  # wider, the pattern for a row grows too large to compile


def open_delimited(file: TableFile, layout: Layout) -> RawTable:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))
    with file.open_text() as text:
        top = list(islice(read_lines(text), HEADER_SEARCH_ROWS))
    if not "".join(top).strip():
        raise Unreadable("the file is empty.")
    splits = {
        separator: [*_Splitter(top, separator).rows(lambda line, fault: None)] or [(1, [])]
        for separator in ("\t" if file.format == "tsv" else ",") + _SEPARATORS
    }
    separator = max(splits, key=lambda each: _fit([row for _, row in splits[each]], layout))
    starts, rows = zip(*splits[separator], strict=True)
    index = layout.header_row(rows)
    header = rows[index]
    lines_to_body = starts[index] + len(re.findall(r"\r\n?|\n", " ".join(header)))
    # Some exports end every row but the header with a separator.
    widths = Counter(len(row) for row in rows[index + 1 :] if "".join(row).strip())
    usual_width = min(widths, key=lambda width: (-widths[width], width), default=0)

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        for block in _blocks(file, separator, lines_to_body):
            batch = block.regular(len(header)) or _rectangle(
                block.rows(bad_row), len(header), usual_width, separator, bad_row
            )
            batch.columns = [unguarded(column) for column in batch.columns]
            yield only_data_rows(batch, header)

    def baskets(bad_row: BadRow) -> Iterator[RawBatch]:
        for block in _blocks(file, separator, top[0].startswith("sep=")):
            schema = {"line": pl.Int64(), "item": pl.List(pl.String)}
            items = pl.DataFrame([*block.rows(bad_row)], schema, orient="row").explode("item")
            lines, ids = items.filter(pl.col("item").str.strip_chars() != "")
            yield RawBatch(lines, [lines, unguarded(ids)])

    if layout.has_basket_per_line(rows):
        return RawTable(["set_id", "product_id"], baskets)
    return RawTable(header, batches, separator, is_sheet=True)


def _fit(rows: list[list[str]], layout: Layout) -> tuple[tuple[int, int], int, int]:
    """The right separator gives known names. Failing that, it is the one in most rows."""
    header = rows[layout.header_row(rows)]
    return layout.likeness(header), sum(len(row) > 1 for row in rows), -len(set(map(len, rows)))


def _blocks(file: TableFile, separator: str, skipped: int) -> Iterator["_Splitter"]:
    with file.open_text() as text:
        lines = read_lines(text)
        splitter = _Splitter([], separator, lines, len(list(islice(lines, skipped))))
        while block := text.read(_BLOCK_LENGTH) + next(lines, ""):
            splitter.block.extend(io.StringIO(block, newline=""))
            yield splitter


class _Splitter:
    """Splits a block of lines. A cell that goes on past it takes `later` ones."""

    def __init__(
        self, block: list[str], separator: str, later: Iterable[str] = (), done: int = 0
    ) -> None:
        self.block = deque(block)
        self._separator, self._later, self._done = separator, iter(later), done

    def regular(self, width: int) -> RawBatch | None:
        """The block, if every line is one row of `width` well-quoted cells."""
        mark, lines = f"\\x{ord(self._separator):02x}", list(self.block)
        cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\r\n]*)'
        row = rf"^{cell}(?:{mark}{cell}){{{width - 1}}}\r?\n$"
        if not 0 < width <= _MAX_REGULAR_WIDTH or not pl.Series(lines).str.contains(row).all():
            return None
        text = self._separator.join(map(str, range(width))) + "\n" + "".join(lines)
        frame = pl.read_csv(text.encode(), separator=self._separator, infer_schema=False)
        if frame.height != len(lines):
            return None
        self.block.clear()
        self._done += len(lines)
        return RawBatch(numbered(self._done - len(lines) + 1, len(lines)), frame.get_columns())

    def rows(self, bad_row: BadRow) -> Iterator[_Row]:
        """The rows that start in the block. After a faulty one, the next line starts a row."""
        while self.block:
            start, lines = self._done + 1, list[str]()
            try:
                yield start, self._cells(lines)
            except Unreadable as error:
                bad_row(start, error.message)
                self.block.extendleft(filter(None, reversed(lines[1:])))
                del lines[1:]
            self._done += len(lines)

    def _cells(self, lines: list[str]) -> list[str]:
        """The next row, whose lines are added to `lines`."""
        mark = self._separator
        try:
            cells = self._csv_row(lines, strict=True)
        except csv.Error:
            cells = self._with_stray_quotes(lines)
        # A stray quote and a later inch mark would swallow the rows between them. A separator with
        # a space after it is more likely prose in a real cell.
        widths = (line.count(mark) - line.count(mark + " ") + 1 for line in lines)
        if len(lines) > 1 and _INCH_MARK.match(lines[-1]) and min(widths) >= len(cells) > 1:
            message = "a cell opens with a quote that only an inch mark closes, on line"
            raise Unreadable(f"{message} {self._done + len(lines)}. Remove the first quote.")
        return cells

    def _with_stray_quotes(self, lines: list[str]) -> list[str]:
        """A quote that does not wrap a whole cell is text. The csv module would drop it."""
        with suppress(csv.Error):
            self._csv_row(lines, strict=False)
            mark = re.escape(self._separator)
            cell = rf'{mark}(?: *+"((?:[^"]++|"")*+)" *+(?={mark}|\Z)|([^{mark}]*+))'
            cells = re.findall(cell, self._separator + "".join(lines).rstrip("\r\n"))
            is_open = not lines[-1] or re.fullmatch(r' *"[^"]*', cells[-1][1])
            if not is_open and not any(re.search(r"[\r\n]", bare) for _, bare in cells):
                return [wrapped.replace('""', '"') or bare for wrapped, bare in cells]
        raise Unreadable("a cell opens with a quote that is never closed.")

    def _csv_row(self, lines: list[str], strict: bool) -> list[str]:
        def taken() -> Iterator[str]:
            yield from lines
            while not lines or lines[-1]:  # an empty line marks the end of the file
                lines.append(self.block.popleft() if self.block else next(self._later, ""))
                yield lines[-1]

        reader = csv.reader(
            taken(), delimiter=self._separator, skipinitialspace=True, strict=strict
        )
        return next(reader)


def _rectangle(
    rows: Iterable[_Row], width: int, usual_width: int, separator: str, bad_row: BadRow
) -> RawBatch:
    starts, padded = [], []
    for start, cells in rows:
        # An unquoted separator shifts the later cells, even when the last one is empty.
        surplus = cells[width:] if len(cells) == usual_width else cells
        if len(cells) > width and "".join(surplus).strip():
            fault = f"the row has {len(cells)} cells, but the header has {width}."
            bad_row(start, f"{fault} Put quotes around a cell that holds {separator!r}.")
        else:
            starts.append(start)
            padded.append(cells if len(cells) == width else (cells + [""] * width)[:width])
    columns = zip(*padded, strict=True) if padded else [()] * width
    return RawBatch(
        pl.Series(starts, dtype=pl.Int64), [pl.Series(cells, dtype=pl.String) for cells in columns]
    )
