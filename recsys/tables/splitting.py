"""Splits delimited text into rows and cells, however its quotes were written."""

import io
import re
from collections import deque
from typing import IO

from recsys.tables.files import MAX_ROW_LENGTH, read_line
from recsys.tables.problems import Unreadable

_BLOCK_LENGTH = 1 << 21


class Lines:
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
        """Have these lines, the last that were taken, read again."""
        self.taken -= len(lines)
        self._ahead.extendleft(reversed(lines))

    def peek_block(self) -> list[str]:
        """The lines that are read ahead, after reading a block if there are none."""
        if not self._ahead:
            block = self._text.read(_BLOCK_LENGTH) + read_line(self._text)
            self._ahead.extend(io.StringIO(block, newline=""))
        return list(self._ahead)

    def skip_block(self) -> None:
        """Count the lines that are read ahead as taken."""
        self.taken += len(self._ahead)
        self._ahead.clear()

    @property
    def block_end(self) -> int:
        """The number of the last line that is read ahead."""
        return self.taken + len(self._ahead)


class Splitter:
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
        """One row's cells, without their quotes."""
        text = text.rstrip("\r\n")
        if '"' not in text:
            return text.split(self.separator)
        cells, start = [], 0
        while start <= len(text) and (cell := self._cell.match(text, start)):
            cells.append(cell[2] if cell[1] is None else cell[1].replace('""', '"'))
            start = cell.end() + 1
        return cells

    def row(self, lines: Lines, first: str) -> list[str]:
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

    def _rest_of_cell(self, lines: Lines, room: int) -> list[str]:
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
