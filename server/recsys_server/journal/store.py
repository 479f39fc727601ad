"""The journal's one writer. Any number of processes may read the file meanwhile.

A write is one row of the outbox, which is quick to add and to take back. Its events join the index
later, in bulk, and the row goes once the archive has them.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from recsys.archive.coverage import Coverage
from recsys.archive.events import FEEDBACK_TABLES, Event, described, lines_of, new_writer
from recsys.archive.journal_file import FILE, JournalReader, naming_failures, outbox_row, sealed
from recsys.archive.segments import Run
from recsys.changes import Change, UpsertProduct
from recsys_server.errors import JournalBusyError, JournalFullError
from recsys_server.journal.files import SEGMENT_EVENTS, open_for_writing, refusing_writes
from recsys_server.journal.index import Index

REMEMBERED_KEYS = 1_000_000


class Receipt(NamedTuple):
    """A write, and what it takes to undo it."""

    events: list[Event]
    size: int  # in bytes
    row: int | None
    keys: list[bytes]


class Parcel(NamedTuple):
    """The oldest writes that the archive lacks, as far as a row of the outbox."""

    writer: str
    first: int
    last: int
    lines: bytes
    row: int


class Journal:
    """The caller makes sure that it is the only one. Hold `lock` to make several calls one."""

    def __init__(self, folder: Path, feedback_limit: int) -> None:
        self.folder, self.feedback_limit = folder, feedback_limit
        self.lock = threading.RLock()
        self.unarchived = 0  # events in the outbox
        self._db = open_for_writing(folder)
        self._reader = JournalReader(self._db, folder)
        self._writer, self._number = new_writer(), 0
        self._recent: list[Run] = []  # of the outbox, and not in the index yet
        self._recent_events = self._recent_feedback = 0
        self._trained = Coverage()
        with naming_failures(folder):
            self.index = Index(self._db, self._reader)
            self._clock = self.index.clock
            self._has_traces = bool(self.pending_erasures())
            self._resume()

    @property
    def entries(self) -> int:
        """The events that a replay reads."""
        return self.index.catalog_count + self.index.feedback_counts.total() + self._recent_events

    @property
    def feedback(self) -> int:
        """This sidecar's own events that wait for training."""
        return self.index.feedback_counts[True] + self._recent_feedback

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return sum(path.stat().st_size for path in self.folder.glob(f"{FILE}*"))

    @property
    def store(self) -> str | None:
        """The shared store that holds this journal's archive, if one does."""
        with self._reading():
            return self._reader.fact("store")

    @store.setter
    def store(self, url: str | None) -> None:
        with self._transaction():
            self._db.execute("INSERT OR REPLACE INTO facts VALUES ('store', ?)", [url])

    def has_seen(self, key: str) -> bool:
        """Whether a recent write had this idempotency key."""
        with self._reading():
            found = self._db.execute("SELECT 1 FROM keys WHERE digest = ?", [_digest(key)])
            return found.fetchone() is not None

    def append(
        self,
        changes: Sequence[Change],
        keys: Iterable[str] = (),
        is_new: Callable[[str], bool] = lambda product_id: False,
    ) -> Receipt:
        """Store changes and their new keys, all or none. They are on disk when this returns."""
        with self.lock:
            if self._recent_events >= SEGMENT_EVENTS:
                self.settle()
            events, digests = self._events(changes, is_new), [_digest(key) for key in keys]
            feedback = _count_feedback(events)
            if feedback and self.feedback + feedback > self.feedback_limit:
                raise JournalFullError(
                    f"the journal holds its limit of {self.feedback_limit:,} feedback events."
                    " Train on them and reload, or raise --journal-limit."
                )
            run = Run(self._writer, self._number + 1, self._number + len(events), events)
            lines = lines_of(events)
            try:
                with self._transaction():
                    add = "INSERT INTO outbox VALUES (?, ?, ?, ?)"
                    row = self._db.execute(add, outbox_row(*run[:3], lines)).lastrowid
                    self._remember(digests)
            except Exception:
                self._writer, self._number = new_writer(), 0  # it may have reached the disk
                raise
            self._number = run.last
            self._add_recent(run)
            self.unarchived += len(events)
            return Receipt(events, len(lines), row, digests)

    def undo(self, receipt: Receipt) -> None:
        """Take back the latest write, which was not acknowledged. Its numbers stay taken."""
        with self._transaction():
            self._rewrite(receipt.row, self._recent[-1], [])
            self._db.executemany("DELETE FROM keys WHERE digest = ?", zip(receipt.keys))
        self._recent[-1] = self._recent[-1]._replace(events=[])
        self._recent_events -= len(receipt.events)
        self._recent_feedback -= _count_feedback(receipt.events)

    def recent_events(self) -> list[Event]:
        """Those that a snapshot's index lacks."""
        with self.lock:
            return [event for run in self._recent for event in run.events]

    def indexed_events(self, product_ids: Sequence[str]) -> list[Event]:
        """What the index has of some products."""
        with self._reading():
            return list(self._reader.of_products(product_ids))

    def settle(self) -> None:
        """Bring the index up to date with this sidecar's own writes."""
        with self.lock:
            if self._recent:
                self.index.own_writers.update(run.writer for run in self._recent)
                self._index(_joined(self._recent), Coverage(), None)
                self._recent, self._recent_events, self._recent_feedback = [], 0, 0

    def receive(self, runs: Sequence[Run], trained: Coverage) -> list[Event]:
        """Take in runs of the archive, but no feedback that is `trained`. Returns what was new."""
        with self.lock:
            self.settle()
            return self._index(runs, trained, self.feedback_limit)

    def prune(self, trained: Coverage) -> None:
        """From now on, drop archived feedback that this bundle was trained on."""
        self._trained = trained
        self._prune(trained)

    def next_parcel(self) -> Parcel | None:
        """What to ship next: one writer's events, enough for a segment."""
        with self._reading():
            self.settle()
            rows: list[Parcel] = []
            for row in map(Parcel._make, self._db.execute("SELECT *, rowid FROM outbox")):
                if rows and (row.writer != rows[0].writer or row.last >= _end(rows[0])):
                    break
                lines = self._reader.unsealed("outbox", row.row, row.lines, *row[:3])
                rows.append(row._replace(lines=lines))
            if not rows:
                return None
            return rows[-1]._replace(first=rows[0].first, lines=b"".join(r.lines for r in rows))

    def shipped(self, parcel: Parcel) -> None:
        """Drop writes that the archive now has."""
        with self.lock:
            with self._transaction():
                self._db.execute("DELETE FROM outbox WHERE rowid <= ?", [parcel.row])
            self.unarchived -= parcel.last - parcel.first + 1
            self._prune(self._trained.only(writers=[parcel.writer]))

    def pending_erasures(self) -> list[Event]:
        """Those whose clients may still be in a file."""
        with self._reading():
            return list(self._reader.events("removals", "WHERE is_pending"))

    def erased(self, erasures: Iterable[Event]) -> None:
        """Note that these erasures are complete."""
        done = "UPDATE removals SET is_pending = 0 WHERE is_pending AND body = ?"
        with self._transaction():
            self._db.executemany(done, [[sealed(event.line())] for event in erasures])

    def wipe(self) -> None:
        """After an erasure, rewrite the file, where deleted rows would linger."""
        with self._reading(), refusing_writes():
            if self._has_traces:
                self._db.execute("VACUUM")
                if self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise JournalBusyError("another program is reading the journal")
                self._has_traces = False

    def close(self) -> None:
        """Close the file."""
        self._db.close()

    def _resume(self) -> None:
        """Take up the writes that the last run left in the outbox."""
        for _, run in self._reader.outbox():
            self.unarchived += run.last - run.first + 1
            if not self.index.held.covers(*run[:3], "products"):
                self._add_recent(run)
            if self._recent_events >= SEGMENT_EVENTS:
                with suppress(JournalFullError):  # queries need no room on the disk
                    self.settle()

    def _events(self, changes: Sequence[Change], is_new: Callable[[str], bool]) -> list[Event]:
        """Each is later than all that this journal knows of, whatever the host's clock says."""
        start = max(time.time_ns() // 1000, self._clock + 1, self.index.clock + 1)
        events = []
        for place, change in enumerate(changes):
            adds = isinstance(change, UpsertProduct) and is_new(change.fields["product_id"])
            name = (self._writer, self._number + 1 + place)
            events.append(Event(start + place, *name, *described(change, is_new=adds)))
        return events

    def _add_recent(self, run: Run) -> None:
        events = list(run.events)
        self._recent.append(run)
        self._recent_events += len(events)
        self._recent_feedback += _count_feedback(events)
        self._clock = max(self._clock, events[-1].time) if events else self._clock

    def _remember(self, digests: list[bytes]) -> None:
        self._db.executemany("INSERT INTO keys (digest) VALUES (?)", zip(digests))
        forget = "DELETE FROM keys WHERE number <= (SELECT max(number) FROM keys) - ?"
        self._db.execute(forget, [REMEMBERED_KEYS])

    def _index(self, runs: Sequence[Run], trained: Coverage, limit: int | None) -> list[Event]:
        with self._changing_index():
            events = self.index.add(runs, trained, limit)
            if any(event.kind == "erasure" for event in events):
                self._has_traces = True
                for row, run in self._reader.outbox():
                    self._rewrite(row, run, self.index.erasures.spared(run.events))
        return events

    def _rewrite(self, row: int | None, run: Run, events: Iterable[Event]) -> None:
        body = sealed(lines_of(events), *run[:3])
        self._db.execute("UPDATE outbox SET body = ? WHERE rowid = ?", [body, row])

    def _prune(self, trained: Coverage) -> None:
        with self._changing_index():
            archived = trained.only(FEEDBACK_TABLES)
            waiting = "SELECT writer, min(first), max(last) FROM outbox GROUP BY writer"
            for writer, first, last in self._db.execute(waiting):
                archived.remove(writer, first, last)
            self.index.prune(archived)

    @contextmanager
    def _changing_index(self) -> Iterator[None]:
        with self.lock:
            try:
                with self._transaction():
                    yield
            except Exception:
                with self._reading():
                    self.index = Index(self._db, self._reader)
                raise

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._reading(), refusing_writes(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self.lock, naming_failures(self.folder):
            yield


def _joined(runs: Sequence[Run]) -> list[Run]:
    """One run for each writer, since a writer's writes follow each other."""
    by_writer: dict[str, list[Run]] = {}
    for run in runs:
        by_writer.setdefault(run.writer, []).append(run)
    return [
        Run(writer, own[0].first, own[-1].last, [event for run in own for event in run.events])
        for writer, own in by_writer.items()
    ]


def _end(parcel: Parcel) -> int:
    return parcel.first + SEGMENT_EVENTS


def _count_feedback(events: Iterable[Event]) -> int:
    return sum(event.table in FEEDBACK_TABLES for event in events)


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=16).digest()
