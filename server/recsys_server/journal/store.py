"""The SQLite file. One process writes it, one thread at a time; any number may read it.

Each write removes the entries that it makes obsolete, so edits and stock take room in proportion
to the catalog. What is left can be replayed kind by kind, which is far quicker than in order.
"""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from recsys.changes import Change
from recsys_server.errors import JournalError, JournalFullError
from recsys_server.journal.entries import FEEDBACK, TRAINED_FROM, Entry, change_of, entry_of

FORMAT_VERSION = 1
FILE = "journal.sqlite"
REMEMBERED_KEYS = 1_000_000

_SCHEMA = """
CREATE TABLE journal (id TEXT NOT NULL);
CREATE TABLE entries (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL, body TEXT NOT NULL,
    product_id TEXT, scope TEXT, available INTEGER, price REAL
);
CREATE INDEX by_kind ON entries (kind);
CREATE INDEX by_product ON entries (product_id, scope) WHERE product_id IS NOT NULL;
CREATE TABLE keys (number INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE);
CREATE TABLE pruned (name TEXT PRIMARY KEY, position INTEGER NOT NULL);
"""
_OF_PRODUCT = "entries INDEXED BY by_product WHERE product_id = :product_id AND "
_VERDICTS = "scope = :scope AND kind IN ('confirmation', 'rejection')"
_OBSOLETE = {
    "product": "scope IS NULL",
    "deletion": "scope IS NULL AND kind = 'deletion'",
    # An earlier change still counts if it alone listed the product there, or priced it.
    "stock": "scope = :scope AND kind = 'stock' AND available <= :available"
    " AND (price IS NULL OR :price IS NOT NULL)",
    "confirmation": _VERDICTS,
    "rejection": _VERDICTS,
}


@dataclass
class Receipt:
    """What it takes to undo a write."""

    keys: list[bytes]
    added: list[int] = field(default_factory=list)  # positions
    displaced: list[tuple[Any, ...]] = field(default_factory=list)  # rows as they were


class Journal:
    """The writer. The caller makes sure that it is the only one."""

    def __init__(self, folder: Path, feedback_limit: int) -> None:
        self.folder = folder
        self.feedback_limit = feedback_limit
        self._counts: Counter[str] = Counter()  # of entries, by kind
        with _reading(folder):
            (folder / FILE).touch(mode=0o600)  # it will hold client ids
            self._db = sqlite3.connect(folder / FILE, isolation_level=None, check_same_thread=False)
            if not self._db.execute("PRAGMA user_version").fetchone()[0]:
                self._db.executescript(
                    f"PRAGMA auto_vacuum = FULL; BEGIN; {_SCHEMA}"
                    f"INSERT INTO journal VALUES ('j{uuid4().hex[:15]}');"
                    f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
            self.id = _checked_id(self._db, folder)
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 8388608; PRAGMA temp_store = MEMORY;"
            )
            self._recount()

    @property
    def entries(self) -> int:
        return sum(self._counts.values())

    @property
    def feedback(self) -> int:
        """The events that wait for training."""
        return sum(self._counts[kind] for kind in FEEDBACK)

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return sum(path.stat().st_size for path in self.folder.glob(f"{FILE}*"))

    def has_seen(self, key: str) -> bool:
        found = self._db.execute("SELECT 1 FROM keys WHERE digest = ?", [_digest(key)])
        return found.fetchone() is not None

    def append(self, changes: Sequence[Change], keys: Iterable[str] = ()) -> Receipt:
        """Store changes and their new keys, all or none. They are on disk when this returns."""
        entries = [entry_of(change) for change in changes]
        feedback = sum(entry.kind in FEEDBACK for entry in entries)
        if feedback and self.feedback + feedback > self.feedback_limit:
            raise JournalFullError(
                f"the journal holds its limit of {self.feedback_limit:,} feedback events."
                " Export them, train and reload, or raise --journal-limit."
            )
        receipt, counts = Receipt([_digest(key) for key in keys]), self._counts.copy()
        with self._transaction():
            for entry in entries:
                self._insert(entry, receipt, counts)
            self._db.executemany("INSERT INTO keys (digest) VALUES (?)", zip(receipt.keys))
            self._db.execute(
                "DELETE FROM keys WHERE number <= (SELECT max(number) FROM keys) - ?",
                [REMEMBERED_KEYS],
            )
        self._counts = counts
        return receipt

    def undo(self, receipt: Receipt) -> None:
        """Take back the latest write, which was not acknowledged."""
        with self._transaction():
            restore = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)"
            self._db.executemany(restore, reversed(receipt.displaced))
            self._db.executemany("DELETE FROM entries WHERE position = ?", zip(receipt.added))
            self._db.executemany("DELETE FROM keys WHERE digest = ?", zip(receipt.keys))
        self._recount()

    def prune(self, trained: Mapping[str, int]) -> None:
        """Drop the entries that a bundle was trained on, given its last position in each table."""
        with self._transaction():
            self._db.execute(
                "DELETE FROM entries WHERE kind = 'stock' AND product_id IN"
                " (SELECT product_id FROM entries WHERE kind = 'deletion' AND position <= ?)",
                [trained.get("products", 0)],
            )
            for table, position in trained.items():
                for kind in TRAINED_FROM.get(table, ()):
                    drop = "DELETE FROM entries WHERE kind = ? AND position <= ?"
                    if self._db.execute(drop, [kind, position]).rowcount:
                        mark = "INSERT OR REPLACE INTO pruned VALUES (?, ?)"
                        self._db.execute(mark, [table, position])
        self._recount()

    def close(self) -> None:
        self._db.close()

    def _insert(self, entry: Entry, receipt: Receipt, counts: Counter[str]) -> None:
        named = entry._asdict()
        if entry.kind in _OBSOLETE:
            drop = f"DELETE FROM {_OF_PRODUCT}{_OBSOLETE[entry.kind]} RETURNING *"
            dropped = self._db.execute(drop, named).fetchall()
            receipt.displaced += dropped
            counts.subtract(row[1] for row in dropped)
        if outranked := _outranked_prices(entry):
            priced = f"SELECT * FROM {_OF_PRODUCT}{outranked} AND price IS NOT NULL"
            rows = self._db.execute(priced, named).fetchall()
            receipt.displaced += rows
            unprice = "UPDATE entries SET price = NULL WHERE position = ?"
            self._db.executemany(unprice, [row[:1] for row in rows])
        added = self._db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry)
        receipt.added.append(added.lastrowid or 0)
        counts[entry.kind] += 1

    def _recount(self) -> None:
        counted = self._db.execute("SELECT kind, count(*) FROM entries GROUP BY kind")
        self._counts = Counter(dict(counted))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.OperationalError as error:
            problem = "the journal cannot be written: its disk is full or failing"
            raise JournalFullError(problem) from error


class Snapshot:
    """The journal as it was when this was opened, whatever is written meanwhile."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self._db = db
        db.execute("BEGIN")
        self.id = _checked_id(db, folder)
        self.last_position = db.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()[0] or 0
        self.pruned: dict[str, int] = dict(db.execute("SELECT * FROM pruned"))  # by table

    def changes(self, after: Mapping[str, int]) -> Iterator[tuple[int, Any]]:
        """The positions and changes of some kinds, each after a position of its own, in order."""
        wanted = " OR ".join(["(kind = ? AND position > ?)"] * len(after))
        bounds = [value for bound in after.items() for value in bound]
        for position, *row in self._db.execute(
            f"SELECT * FROM entries WHERE {wanted} ORDER BY position", bounds
        ):
            yield position, change_of(Entry(*row))


@contextmanager
def snapshot(folder: Path) -> Iterator[Snapshot]:
    if not (folder / FILE).is_file():
        raise JournalError(f"{folder} has no journal. Name the folder that was served as --state.")
    with _reading(folder), closing(sqlite3.connect(folder / FILE, isolation_level=None)) as db:
        yield Snapshot(db, folder)


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise JournalError(f"cannot use the journal {folder / FILE}: {error}") from None


def _checked_id(db: sqlite3.Connection, folder: Path) -> str:
    found = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT_VERSION:
        newer = f"has format {found}, from a newer release. This one reads up to {FORMAT_VERSION}."
        raise JournalError(f"the journal {folder / FILE} {newer}")
    return db.execute("SELECT id FROM journal").fetchone()[0]


def _outranked_prices(entry: Entry) -> str:
    """Which of a product's earlier prices an entry ends, as `Stock` ranks them."""
    if entry.kind == "product":
        return "scope = ''"
    if entry.kind == "stock" and entry.scope == "" and entry.price is not None:
        return "scope > ''"
    return ""


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=16).digest()
