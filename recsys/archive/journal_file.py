"""Reading a sidecar's journal, which may be in use. The server writes it.

| Table | Holds |
|---|---|
| outbox | each write that is not in the archive yet |
| catalog | each product's latest event in each slot |
| feedback | the events that the served bundle lacks |
| removals | erasures, and what a journal of format 1 had dropped |
| writers | which events of each writer the three tables above account for |
| facts | the clock, and the store that the sidecar ships to |

SQLite checks no value, so those that matter are stored `sealed` with a checksum.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from recsys.archive.coverage import Coverage
from recsys.archive.events import Event, parse_event
from recsys.archive.segments import Run
from recsys.errors import JournalError

FORMAT_VERSION = 2
FILE = "journal.sqlite"
ARCHIVE = "archive"  # the folder beside it, for a sidecar without a store

_RECOVERY = (
    f"Restore a backup, or move {FILE}* away: the sidecar then starts with what its archive holds."
)


class JournalReader:
    """Queries on a journal of the current format."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self._db, self._folder = db, folder

    def fact(self, name: str) -> Any:
        """A value of the table `facts`, or None."""
        found = self._db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return found and found[0]

    def coverage(self) -> Coverage:
        """What the tables account for, beside the outbox."""
        spans = {}
        for row, writer, stored in self._db.execute("SELECT rowid, id, spans FROM writers"):
            spans[writer] = json.loads(self.unsealed("writers", row, stored, writer))
        return Coverage(spans)

    def clock(self) -> int:
        """The time of the latest event in the tables."""
        if not isinstance(clock := self.fact("clock") or 0, int):
            raise damaged(self._folder, "its clock cannot be read")
        return clock

    def outbox(self) -> Iterator[tuple[int, Run]]:
        """The row and the events of each write that is not in the archive yet, in order."""
        one = "SELECT writer, first, last, body FROM outbox WHERE rowid = ?"
        for (row,) in self._db.execute("SELECT rowid FROM outbox").fetchall():
            writer, first, last, body = self._db.execute(one, [row]).fetchall()[0]
            yield (
                row,
                Run(writer, first, last, self._parsed("outbox", row, body, writer, first, last)),
            )

    def events(self, table: str, clause: str = "", values: Sequence[Any] = ()) -> Iterator[Event]:
        """Those of `catalog`, `feedback` or `removals`, with an SQL clause to choose or sort by."""
        for row, body in self._db.execute(f"SELECT rowid, body FROM {table} {clause}", values):
            yield from self._parsed(table, row, body)

    def feedback(self) -> Iterator[Event]:
        """In order, which an index gives without sorting."""
        return self.events("feedback", "ORDER BY time, writer, number")

    def product_ids(self) -> list[str]:
        """The products that have events, in the order of their first."""
        firsts = self._db.execute("SELECT min(time), product_id FROM catalog GROUP BY product_id")
        return [product_id for _, product_id in sorted(firsts)]

    def of_products(self, product_ids: Sequence[str]) -> Iterator[Event]:
        """The events of some products."""
        for start in range(0, len(product_ids), 500):
            some = product_ids[start : start + 500]
            clause = f"WHERE product_id IN ({','.join('?' * len(some))})"
            yield from self.events("catalog", clause, some)

    def unsealed(self, table: str, row: int, stored: object, *beside: object) -> bytes:
        """The content that was `sealed`, unless it or the values beside it have changed."""
        if isinstance(stored, bytes):
            content = stored.partition(b" ")[2]
            if stored == sealed(content, *beside):
                return content
        raise damaged(self._folder, f"row {row} of {table} does not match its checksum")

    def _parsed(self, table: str, row: int, stored: object, *beside: object) -> list[Event]:
        try:
            return list(map(parse_event, self.unsealed(table, row, stored, *beside).splitlines()))
        except ValueError:
            raise damaged(self._folder, f"row {row} of {table} cannot be read") from None


def sealed(content: bytes, *beside: object) -> bytes:
    """Content after a checksum of it, and of other values of its row."""
    return b"%08x %b" % (zlib.crc32(content, zlib.crc32(ascii(beside).encode())), content)


def outbox_row(writer: str, first: int, last: int, lines: bytes) -> tuple[str, int, int, bytes]:
    """The values to store for a write."""
    return writer, first, last, sealed(lines, writer, first, last)


@contextmanager
def snapshot(folder: Path) -> Iterator[sqlite3.Connection]:
    """The journal as it is now, whatever is written meanwhile."""
    with naming_failures(folder), closing(connect(folder)) as db:
        db.execute("BEGIN")
        format_of(db, folder)  # the first read fixes what the later ones see
        yield db


def connect(folder: Path) -> sqlite3.Connection:
    """Open a journal that exists. SQLite would take an empty file for a new database."""
    if not (folder / FILE).is_file():
        raise JournalError(f"{folder} has no journal. Name the folder that was served as --state.")
    if (folder / FILE).stat().st_size == 0:
        raise damaged(folder, "the file is empty")
    db = sqlite3.connect(folder / FILE, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA temp_store = MEMORY")  # there may be nowhere else to write
    return db


def format_of(db: sqlite3.Connection, folder: Path) -> int:
    """The journal's format, if this release can read it."""
    found = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT_VERSION:
        newer = f"has format {found}, from a newer release. This one reads up to {FORMAT_VERSION}."
        raise JournalError(f"the journal {folder / FILE} {newer}")
    if found < 1:
        raise damaged(folder, "it is not a journal")
    return found


def damaged(folder: Path, how: str) -> JournalError:
    """The error for a journal that has lost something."""
    return JournalError(f"the journal {folder / FILE} is damaged: {how}. {_RECOVERY}")


@contextmanager
def naming_failures(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors and the system's into ones that name the journal."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise damaged(folder, str(error)) from None
        raise JournalError(f"cannot use the journal {folder / FILE}: {error}") from None


def error_code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error that is not its own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
