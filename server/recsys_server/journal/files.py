"""Making, upgrading and backing up a journal's file. `recsys.archive.journal_file` reads it."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

from recsys.archive.events import lines_of
from recsys.archive.format_1 import read_format_1
from recsys.archive.journal_file import (
    FILE,
    FORMAT_VERSION,
    connect,
    damaged,
    error_code,
    format_of,
    naming_failures,
    outbox_row,
)
from recsys.archive.stores import flush
from recsys.errors import JournalError
from recsys_server.errors import JournalBusyError, JournalFullError

SEGMENT_EVENTS = 5_000  # about how many events are handled at a time
_OLDEST_SQLITE = (3, 27)  # for VACUUM INTO

_SCHEMA = """
CREATE TABLE outbox (writer TEXT NOT NULL, first INTEGER, last INTEGER, body BLOB NOT NULL);
CREATE TABLE catalog (
    product_id TEXT, slot TEXT, time INTEGER, writer TEXT, number INTEGER, body BLOB NOT NULL,
    PRIMARY KEY (product_id, slot)
);
CREATE TABLE feedback (
    time INTEGER, writer TEXT, number INTEGER, trains TEXT, client TEXT, body BLOB NOT NULL,
    PRIMARY KEY (writer, number)
);
CREATE INDEX in_order ON feedback (time, writer, number);
CREATE TABLE removals (is_pending INTEGER, body BLOB NOT NULL);
CREATE TABLE writers (id TEXT PRIMARY KEY, is_own INTEGER, spans BLOB NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS keys (number INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE)
"""


def open_for_writing(folder: Path) -> sqlite3.Connection:
    """The journal, checked and in the current format. It is made if there is none."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed = ".".join(map(str, _OLDEST_SQLITE))
        raise JournalError(f"the journal needs SQLite {needed}, not {sqlite3.sqlite_version}")
    with naming_failures(folder):
        if not (folder / FILE).exists():
            _create(folder)
        (folder / FILE).chmod(0o600)  # a restored backup may have come with wider permissions
        db = connect(folder)
        try:
            found = format_of(db, folder)
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise damaged(folder, verdict.splitlines()[-1])
            # VACUUM copies the whole file, and this may be the only folder that can be written.
            quoted = str(folder.absolute()).replace("'", "''")
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 8388608;"
                f"PRAGMA temp_store = FILE; PRAGMA temp_store_directory = '{quoted}';"
            )
            if found == 1:
                _upgrade(db, folder)
        except BaseException:
            db.close()
            raise
    return db


@contextmanager
def refusing_writes() -> Iterator[None]:
    """Tell the failures that pass, of a disk or a lock, from those of the journal itself."""
    try:
        yield
    except sqlite3.OperationalError as error:
        code = error_code(error)
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            state = "full" if code == sqlite3.SQLITE_FULL else "failing"
            problem = f"the journal cannot be written: its disk is {state}"
            raise JournalFullError(f"{problem} ({error.sqlite_errorname})") from error
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            problem = "the journal is locked by another program. Nothing was written."
            raise JournalBusyError(problem) from error
        raise


def back_up(folder: Path, target: Path) -> None:
    """Copy a journal in one pass. SQLite's own `.backup` starts again at every write."""
    if target.resolve().parent == folder.resolve() and target.name.startswith(FILE):
        raise JournalError(f"{target} is the journal itself. Name another file.")
    with naming_failures(folder), closing(connect(folder)) as db:
        format_of(db, folder)
        try:
            with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=target.parent) as scratch:
                draft = Path(scratch, FILE)
                db.execute("VACUUM INTO ?", [str(draft)])
                _put_in_place(draft, target)
        except OSError as error:
            raise JournalError(f"cannot write {target}: {error.strerror}") from None


def _create(folder: Path) -> None:
    """It gets its name only once it is whole, so an empty journal is always a damaged one."""
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        draft = Path(scratch, FILE)
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript(
                f"PRAGMA auto_vacuum = FULL; BEGIN; {_SCHEMA};"
                f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
        for ending in ("-wal", "-shm"):  # of a journal that was moved away
            (folder / f"{FILE}{ending}").unlink(missing_ok=True)
        _put_in_place(draft, folder / FILE)


def _put_in_place(draft: Path, target: Path) -> None:
    draft.chmod(0o600)  # it holds client ids
    flush(draft)
    draft.replace(target)
    flush(target.parent)


def _upgrade(db: sqlite3.Connection, folder: Path) -> None:
    """Every entry of format 1 becomes a write that waits for the archive. Keys stay."""
    add = "INSERT INTO outbox VALUES (?, ?, ?, ?)"
    with db:
        db.execute("BEGIN IMMEDIATE")
        for statement in _SCHEMA.split(";"):
            db.execute(statement)
        writer, first, last, events = read_format_1(db, folder)
        for part, some in groupby(events, lambda event: event.number // SEGMENT_EVENTS):
            end = min((part + 1) * SEGMENT_EVENTS - 1, last)
            db.execute(add, outbox_row(writer, first, end, lines_of(some)))
            first = end + 1
        if 0 < first <= last:
            db.execute(add, outbox_row(writer, first, last, b""))
        for table in ("entries", "pruned", "journal"):
            db.execute(f"DROP TABLE {table}")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
