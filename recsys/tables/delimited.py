"""CSV and TSV. Regular stretches go to polars; the rest is split row by row."""

import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from typing import IO

import polars as pl

from recsys.tables.files import BYTE_ORDER_MARK, MAX_ROW_LENGTH, TableFile, read_line, read_lines
from recsys.tables.formulas import unguarded
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawBatch, RawTable, numbered, only_data_rows

_SEPARATORS = ",\t;|"
_BLOCK_LENGTH = 1 << 21


def open_delimited(file: TableFile, layout: Layout) -> RawTable:
    encoding = file.encoding()
    with file.open_text(encoding) as text:
        top = list(islice(read_lines(text), HEADER_SEARCH_ROWS))
    top[:1] = [line.lstrip(BYTE_ORDER_MARK) for line in top[:1]]
    if not "".join(top).strip():
        raise Unreadable("the file is empty.")
    separator, header_index = _find_header(top, layout, "\t" if file.format == "tsv" else ",")
    splitter = _Splitter(separator)

    def body(text: IO[str]) -> tuple[list[str], _Lines]:
        lines = _Lines(text)
        for _ in range(header_index):
            lines.take()
        return splitter.row(lines, lines.take().lstrip(BYTE_ORDER_MARK)), lines

    with file.open_text(encoding) as text:
        header, _ = body(text)
    usual_width = _usual_width(splitter, top[header_index + 1 :])

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        with file.open_text(encoding) as text:
            _, lines = body(text)
            while block := lines.peek_block():
                batch = _regular_block(lines, block, splitter, len(header)) or _irregular_block(
                    lines, splitter, len(header), usual_width, bad_row
                )
                batch.columns = [unguarded(column) for column in batch.columns]
                yield only_data_rows(batch, header)

    return RawTable(header, batches, separator=separator)


def _find_header(top: list[str], layout: Layout, usual: str) -> tuple[str, int]:
    """The separator and the line that together give the most known column names."""
    found = []
    for separator in dict.fromkeys(usual + _SEPARATORS):
        splitter = _Splitter(separator)
        rows = [splitter.cells(line) for line in top]
        index = layout.header_row(rows)
        found.append(((layout.likeness(rows[index]), len(rows[index])), separator, index))
    _, separator, index = max(found, key=lambda candidate: candidate[0])
    return separator, index


def _usual_width(splitter: "_Splitter", lines: list[str]) -> int:
    """Some exports end every row but the header with a separator."""
    widths = Counter(len(splitter.cells(line)) for line in lines if line.strip())
    return min(widths, key=lambda width: (-widths[width], width), default=0)


class _Lines:
    """A file's lines, counted as an editor counts them, with room to look ahead."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._ahead: deque[str] = deque()
        self.taken = 0

    def take(self) -> str:
        """The next line with its ending, or "" at the end of the file."""
        line = self._ahead.popleft() if self._ahead else read_line(self._text)
        self.taken += bool(line)
        return line

    def give_back(self, lines: list[str]) -> None:
        self.taken -= len(lines)
        self._ahead.extendleft(reversed(lines))

    def peek_block(self) -> list[str]:
        if not self._ahead:
            block = self._text.read(_BLOCK_LENGTH) + read_line(self._text)
            self._ahead.extend(io.StringIO(block, newline=""))
        return list(self._ahead)

    def skip_block(self) -> None:
        self.taken += len(self._ahead)
        self._ahead.clear()

    @property
    def block_end(self) -> int:
        return self.taken + len(self._ahead)


class _Splitter:
    """Splits rows as RFC 4180 says. A quote that does not wrap a whole cell is plain text."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        sep = re.escape(separator)
        inside = r'(?:[^"]++|"")*+'
        self._cell = re.compile(rf' *+"({inside})" *+(?={sep}|\Z)|([^{sep}]*+)')
        last_quoted = rf' *+"{inside}(?:" *+[\r\n]*+)?\Z'
        whole_cell = rf'(?: *+"{inside}" *+|(?!{last_quoted})[^{sep}]*+)'
        self._ends_in_quotes = re.compile(rf'(?:{whole_cell}{sep})*+ *+"{inside}\Z')
        self._inch_mark = re.compile(r'[^"]*\d"(?!")')
        self._stays_in_quotes = re.compile(rf"{inside}\Z")
        self._closes_cell = re.compile(rf'{inside}" *+(?:{sep}|[\r\n]*+\Z)')

    def cells(self, text: str) -> list[str]:
        text = text.rstrip("\r\n")
        if '"' not in text:
            return text.split(self.separator)
        cells, start = [], 0
        while start <= len(text) and (cell := self._cell.match(text, start)):
            cells.append(cell[2] if cell[1] is None else cell[1].replace('""', '"'))
            start = cell.end() + 1
        return cells

    def row(self, lines: _Lines, first: str) -> list[str]:
        """The cells of the row that starts with `first`, taking more lines if a cell spans them."""
        parts, start, length = [first], lines.taken, len(first)
        tail = first
        while '"' in tail and self._ends_in_quotes.match(tail):
            rest = self._rest_of_cell(lines, MAX_ROW_LENGTH - length)
            if not rest:
                raise Unreadable("a cell opens with a quote that is never closed.", start)
            parts += rest
            length += sum(map(len, rest))
            tail = '"' + rest[-1]
        cells = self.cells("".join(parts))
        if len(parts) > 1 and self._are_whole_rows(parts, len(cells)):
            message = "a cell opens with a quote that only an inch mark closes, on line"
            raise Unreadable(f"{message} {lines.taken}. Remove the first quote.", start)
        return cells

    def _are_whole_rows(self, lines: list[str], width: int) -> bool:
        """A stray quote and a later inch mark would swallow the rows between them."""
        if width == 1 or not self._inch_mark.match(lines[-1]):
            return False
        # A separator with a space after it is more likely prose in a real cell.
        separators = (
            line.count(self.separator) - line.count(self.separator + " ") for line in lines
        )
        return all(count >= width - 1 for count in separators)

    def _rest_of_cell(self, lines: _Lines, room: int) -> list[str]:
        """The lines up to the quote that closes a cell, or none if no quote does."""
        rest = [lines.take()]
        while rest[-1] and room > 0 and self._stays_in_quotes.match(rest[-1]):
            room -= len(rest[-1])
            rest.append(lines.take())
        if self._closes_cell.match(rest[-1]):
            return rest
        lines.give_back([line for line in rest if line])
        return []

    def regular_row(self, width: int) -> str:
        """A pattern for a line that polars splits into `width` cells just as `cells` does."""
        sep = f"\\x{ord(self.separator):02x}"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{sep}\r\n]*)'
        return rf"^{cell}(?:{sep}{cell}){{{width - 1}}}\r?\n$"


def _regular_block(
    lines: _Lines, block: list[str], splitter: _Splitter, width: int
) -> RawBatch | None:
    if width > 500 or not pl.Series(block).str.contains(splitter.regular_row(width)).all():
        return None
    names = [str(position) for position in range(width)]
    text = splitter.separator.join(names) + "\n" + "".join(block)
    frame = pl.read_csv(text.encode(), separator=splitter.separator, infer_schema=False)
    if frame.height != len(block):
        return None
    batch = RawBatch(numbered(lines.taken + 1, len(block)), frame.get_columns())
    lines.skip_block()
    return batch


def _irregular_block(
    lines: _Lines, splitter: _Splitter, width: int, usual_width: int, bad_row: BadRow
) -> RawBatch:
    starts, rows = [], []
    end = lines.block_end
    while lines.taken < end and (line := lines.take()):
        start = lines.taken
        try:
            cells = splitter.row(lines, line)
        except Unreadable as error:
            bad_row(start, error.message)
            continue
        # An unquoted separator shifts the later cells, even when the last one is empty.
        if (
            len(cells) > width
            and "".join(cells[width if len(cells) == usual_width else 0 :]).strip()
        ):
            bad_row(start, _too_wide(len(cells), width, splitter.separator))
            continue
        starts.append(start)
        rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
    columns = zip(*rows, strict=True) if rows else [()] * width
    return RawBatch(
        pl.Series(starts, dtype=pl.Int64), [pl.Series(cells, dtype=pl.String) for cells in columns]
    )


def _too_wide(cells: int, width: int, separator: str) -> str:
    return (
        f"the row has {cells} cells, but the header has {width}. "
        f"Put quotes around a cell that holds {separator!r}."
    )
