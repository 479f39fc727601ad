"""What is wrong with a table, and where."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from recsys.errors import TableError

_SHOWN_CHARACTERS = 60


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault. `line` is an editor's line, a spreadsheet's row or a frame's row, from 1."""

    table: str
    line: int | None
    column: str | None
    message: str
    unit: str = "line"

    def __str__(self) -> str:
        place = self.table
        if self.line is not None:
            place += f", {self.unit} {self.line}"
        if self.column is not None:
            place += f", column {self.column!r}"
        return f"{place}: {self.message}"


class Notes:
    """What a user should know of how a table was read. It may be read more than once."""

    def __init__(self) -> None:
        self._notes: dict[str, set[int]] = {}

    def add(self, note: str, lines: Iterable[int] = ()) -> None:
        """With `lines`, the note says why those rows were left out."""
        self._notes.setdefault(note, set()).update(lines)

    def log(self, table: str, unit: str) -> None:
        """Say each note once."""
        for note, lines in self._notes.items():
            rows = f" Rows left out: {len(lines):,}, from {unit} {min(lines)}." if lines else ""
            logging.getLogger("recsys.tables").warning("Note: %s: %s%s", table, note, rows)


class Unreadable(Exception):
    """Stops the reading of a table. The reader adds the table's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.line = line


def refuse(problem: Problem) -> NoReturn:
    raise TableError(str(problem)) from None


def stop(line: int, message: str) -> NoReturn:
    raise Unreadable(message, line)


def cause_of(error: Exception) -> str:
    """What a library or the system said, without paths of ours or a query plan."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]


def quoted(value: object) -> str:
    """A cell as a message shows it: short, and with control characters escaped."""
    text = str(value.to_list() if isinstance(value, pl.Series) else value)
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
