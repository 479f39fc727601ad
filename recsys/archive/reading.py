"""Gathering the events of any number of states and stores, each event once."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from recsys.archive import journal_file
from recsys.archive.coverage import Coverage
from recsys.archive.erasures import Erasures
from recsys.archive.events import CATALOG_TABLES, Event
from recsys.archive.format_1 import read_format_1
from recsys.archive.journal_file import ARCHIVE, FILE, JournalReader
from recsys.archive.segments import Run, list_segments, read_segments
from recsys.archive.stores import Folder, Store, open_store
from recsys.errors import ArchiveError


class EventLog:
    """The events that still count. Their order is their own, and not that of the sources."""

    def __init__(self, sources: Iterable[str | Path] = ()) -> None:
        """A source is a sidecar's state folder, or a store."""
        self.coverage = Coverage()
        self.erasures = Erasures()
        self._events: dict[str, dict[object, Event]] = defaultdict(dict)  # by table
        self.notes: list[str] = []
        stores: dict[str, Store] = {}
        # Journals first: an event that is shipped meanwhile is then found in the store.
        given = list(map(open_store, sources))
        for source in given:
            stores |= {store.url: store for store in self._stores_at(source)}
        for store in stores.values():
            segments = list_segments(store)
            if not segments and store in given:  # any prefix of a bucket is an empty store
                self.notes.append(f"{store} has no events.")
            for segment, events in read_segments(store, segments):
                self._add_run(Run(*segment[1:], events))
        for event in self._events["removals"].values():
            if event.kind == "pruning":
                for table, last in event.change.items():
                    self.coverage.remove(event.writer, 0, last, [table])

    def of(self, table: str) -> list[Event]:
        """One table's events, in order."""
        events = self.erasures.spared(self._events[table].values())
        return sorted(events, key=lambda event: event[:3])

    def _stores_at(self, source: Store) -> list[Store]:
        """Read a source's journal if it has one. Returns the stores that hold the rest."""
        if not isinstance(source, Folder) or source.exists():
            return [source]
        archive = Folder(source.root / ARCHIVE)
        stores: list[Store] = [archive] if archive.exists() else []
        if (source.root / FILE).exists():
            if shipped_to := self._read_journal(source.root):
                stores.append(open_store(shipped_to))
        elif not stores:
            raise ArchiveError(
                f"{source} has no journal and is no store."
                " Name what a sidecar was given as --state or --store."
            )
        return stores

    def _read_journal(self, folder: Path) -> str | None:
        with journal_file.snapshot(folder) as db:
            if journal_file.format_of(db, folder) == 1:
                self._add_run(read_format_1(db, folder))
                return None
            journal = JournalReader(db, folder)
            self.coverage |= journal.coverage()
            for table in ("catalog", "feedback", "removals"):
                self._add(journal.events(table))
            for _, run in journal.outbox():
                self._add_run(run)
            return journal.fact("store")

    def _add_run(self, run: Run) -> None:
        self.coverage.add(run.writer, run.first, run.last)
        self._add(run.events)

    def _add(self, events: Iterable[Event]) -> None:
        for event in events:
            kept = self._events[event.table]
            key: object
            if event.table in CATALOG_TABLES:
                key = (event.change["product_id"], event.slot)
            else:
                # Copies of a journal of format 1 gave one name to different events.
                key = (event.writer, event.number, hash(event.line()))
            if key not in kept or kept[key][:3] < event[:3]:
                kept[key] = event
            if event.kind == "erasure":
                self.erasures.learn([event])
