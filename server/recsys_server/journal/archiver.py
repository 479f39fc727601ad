"""Between a journal and its archive: own events go out, and those that it lacks come in."""

import math
import time
from collections.abc import Callable, Sequence

from recsys.archive.coverage import Coverage
from recsys.archive.erasures import scrub
from recsys.archive.events import FEEDBACK_TABLES, MICROSECONDS, TABLES, Event, lines_of
from recsys.archive.journal_file import ARCHIVE
from recsys.archive.segments import Run, Segment, list_segments, read_segments, write_segment
from recsys.archive.stores import Folder, Store
from recsys.errors import ArchiveError
from recsys_server.journal.files import SEGMENT_EVENTS
from recsys_server.journal.store import Journal

_FULL_LISTING_SECONDS = 3600  # finds the segments of a host whose clock is slow


class Archiver:
    """One thread at a time. The journal's lock is never held while the store is waited for."""

    def __init__(self, journal: Journal, shared: Store | None) -> None:
        """Without a shared store, the archive is a folder beside the journal."""
        self.journal, self.shared = journal, shared
        self.unreadable: dict[str, str] = {}  # what is wrong with each segment that was passed over
        self._local = Folder(journal.folder / ARCHIVE)
        self.store = shared or self._local
        self._is_open = False
        self._listed = self._listed_fully = -math.inf

    def ship(self) -> None:
        """Empty the outbox into segments."""
        self._open()
        waiting = self.journal.unarchived  # constant writes must not keep this going for ever
        while waiting > 0 and (parcel := self.journal.next_parcel()):
            write_segment(self.store, Segment.new(*parcel[:3]), parcel.lines)
            self.journal.shipped(parcel)
            waiting -= parcel.last - parcel.first + 1

    def look_again(self) -> None:
        """Have the next pull consider every segment, and not only the latest."""
        self._listed_fully = -math.inf

    def pull(self, trained: Coverage, deliver: Callable[[Sequence[Event]], None]) -> None:
        """Fetch what the journal and a bundle both lack. `deliver` runs with the journal's lock."""
        self._open()
        started = time.time()
        fully = not 0 <= started - self._listed_fully < _FULL_LISTING_SECONDS
        segments = list_segments(self.store, None if fully else self._listed)
        if fully:
            self.unreadable = {}
        runs: list[Run] = []
        waiting = 0
        lacking = self._lacking(segments, trained)
        for segment, events in read_segments(self.store, lacking, self._pass_over):
            runs.append(Run(*segment[1:], events))
            waiting += len(events) + 1
            if waiting >= SEGMENT_EVENTS:
                self._receive(runs, trained, deliver)
                runs, waiting = [], 0
        self._receive(runs, trained, deliver)
        self._listed = started
        self._listed_fully = started if fully else self._listed_fully

    def erase(self) -> None:
        """Finish the pending erasures. The sidecar that was asked rewrites the whole archive.

        Any other sees to the segments that it shipped before it heard.
        """
        if not (pending := self.journal.pending_erasures()):
            return
        self.journal.wipe()
        self.ship()
        own = self.journal.index.own_writers
        if any(erasure.writer in own for erasure in pending):
            segments = list_segments(self.store)
        else:
            since = min(erasure.time for erasure in pending) / MICROSECONDS
            segments = [each for each in list_segments(self.store, since) if each.writer in own]
        scrub(self.store, self.journal.index.erasures.latest.values(), segments)
        self.journal.erased(pending)

    def _open(self) -> None:
        if self._is_open:
            return
        url = self.shared.url if self.shared else None
        if url is None or url != self.journal.store:  # one that has gone is down, and not new
            self.store.create()
        if self.shared and self._local.exists():
            self._move_local_archive()
        if url != self.journal.store:
            self.journal.store = url
        self._is_open = True

    def _move_local_archive(self) -> None:
        """A sidecar that joins a fleet brings its past."""
        for segment, events in read_segments(self._local, list_segments(self._local)):
            spared = self.journal.index.erasures.spared(events)
            write_segment(self.store, Segment.new(*segment[1:]), lines_of(spared))
            self._local.delete(segment.name)

    def _lacking(self, segments: Sequence[Segment], trained: Coverage) -> list[Segment]:
        writers = {segment.writer for segment in segments}
        with self.journal.lock:
            known = self.journal.index.held.only(writers=writers)
        known |= trained.only(FEEDBACK_TABLES, writers)
        return [
            segment
            for segment in segments
            if segment.name not in self.unreadable
            and not all(known.covers(*segment[1:], table) for table in TABLES)
        ]

    def _receive(
        self, runs: Sequence[Run], trained: Coverage, deliver: Callable[[Sequence[Event]], None]
    ) -> None:
        if runs:
            with self.journal.lock:
                deliver(self.journal.receive(runs, trained))

    def _pass_over(self, segment: Segment, error: ArchiveError) -> None:
        self.unreadable[segment.name] = str(error)
