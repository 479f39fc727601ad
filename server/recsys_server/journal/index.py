"""The tables that a replay reads, filled from this sidecar's writes and from the archive."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence

from recsys.archive.coverage import Coverage
from recsys.archive.erasures import Erasures, client_of
from recsys.archive.events import CATALOG_TABLES, FEEDBACK_TABLES, Event
from recsys.archive.journal_file import JournalReader, sealed
from recsys.archive.segments import Run
from recsys.changes import client_digest

_KEEP_LATEST = """
INSERT INTO catalog VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (product_id, slot) DO UPDATE
SET (time, writer, number, body) = (excluded.time, excluded.writer, excluded.number, excluded.body)
WHERE (excluded.time, excluded.writer, excluded.number) > (time, writer, number)
"""


class Index:
    """The caller holds a transaction, and makes a new `Index` if that fails."""

    def __init__(self, db: sqlite3.Connection, reader: JournalReader) -> None:
        self._db = db
        self.held = reader.coverage()
        self.erasures = Erasures(reader.events("removals"))
        self.own_writers = {row[0] for row in db.execute("SELECT id FROM writers WHERE is_own")}
        self.clock = reader.clock()  # the time of the latest event
        self.catalog_count = self._count_catalog()
        self.feedback_counts: Counter[bool] = Counter()  # by whether the writer is our own
        for writer, count in db.execute("SELECT writer, count(*) FROM feedback GROUP BY writer"):
            self.feedback_counts[writer in self.own_writers] += count

    def add(self, runs: Iterable[Run], trained: Coverage, limit: int | None = None) -> list[Event]:
        """Take in the events that are new, but no feedback that is `trained`. Returns them.

        Past `limit`, other sidecars' impressions and sets are left to the next training.
        """
        events: list[Event] = []
        writers = set()
        for run in runs:
            wanted = Coverage()
            wanted.add(run.writer, run.first, run.last)
            wanted -= trained.only(FEEDBACK_TABLES, [run.writer])
            wanted -= self.held.only(writers=[run.writer])
            events += wanted.among(run)
            self.held |= wanted
            writers.add(run.writer)
        if limit is not None and self.feedback_counts[False] >= limit:
            events = [each for each in events if each.kind not in ("impression", "set")]
        self._erase([event for event in events if event.table == "removals"])
        events = self.erasures.spared(events)
        self._insert(events)
        self._save(writers)
        self.clock = max([self.clock, *(event.time for event in events)])
        self._db.execute("INSERT OR REPLACE INTO facts VALUES ('clock', ?)", [self.clock])
        return events

    def prune(self, trained: Coverage) -> None:
        """Drop feedback that a bundle and the archive both have."""
        changed = set()
        for writer, first, last, table in trained.only(FEEDBACK_TABLES):
            before = self.held.spans.get(writer, {}).get(table)
            self.held.remove(writer, first, last, [table])
            if before and before != self.held.spans[writer][table]:
                drop = "DELETE FROM feedback WHERE writer = ? AND number BETWEEN ? AND ?"
                dropped = self._db.execute(f"{drop} AND trains = ?", [writer, first, last, table])
                self.feedback_counts[writer in self.own_writers] -= dropped.rowcount
                changed.add(writer)
        self._save(changed)

    def _insert(self, events: Sequence[Event]) -> None:
        catalog = [
            (event.change["product_id"], event.slot, *event[:3], sealed(event.line()))
            for event in events
            if event.table in CATALOG_TABLES
        ]
        if catalog:
            self._db.executemany(_KEEP_LATEST, catalog)
            self.catalog_count = self._count_catalog()
        feedback = [event for event in events if event.table in FEEDBACK_TABLES]
        rows = ((*each[:3], each.table, _client(each), sealed(each.line())) for each in feedback)
        self._db.executemany("INSERT INTO feedback VALUES (?, ?, ?, ?, ?, ?)", rows)
        self.feedback_counts.update(event.writer in self.own_writers for event in feedback)

    def _erase(self, removals: Sequence[Event]) -> None:
        rows = [(event.kind == "erasure", sealed(event.line())) for event in removals]
        self._db.executemany("INSERT INTO removals VALUES (?, ?)", rows)
        self.erasures.learn(removals)
        if any(is_erasure for is_erasure, _ in rows):
            latest = self.erasures.latest
            named = "SELECT rowid, writer, time, client FROM feedback WHERE client IS NOT NULL"
            erased = [
                (row, writer)
                for row, writer, time, client in self._db.execute(named)
                if client in latest and time <= latest[client].time
            ]
            self._db.executemany("DELETE FROM feedback WHERE rowid = ?", [e[:1] for e in erased])
            self.feedback_counts.subtract(writer in self.own_writers for _, writer in erased)

    def _save(self, writers: Iterable[str]) -> None:
        for writer in writers:
            spans = sealed(json.dumps(self.held.spans.get(writer, {})).encode(), writer)
            row = (writer, writer in self.own_writers, spans)
            self._db.execute("INSERT OR REPLACE INTO writers VALUES (?, ?, ?)", row)

    def _count_catalog(self) -> int:
        return self._db.execute("SELECT count(*) FROM catalog").fetchone()[0]


def _client(event: Event) -> str | None:
    client_id = client_of(event)
    return str(client_digest(client_id)) if client_id else None
