"""Forgetting a client: what they did until then leaves every table and segment."""

import time
from collections.abc import Iterable, Sequence

import polars as pl

from recsys.archive.events import Event, described, lines_of, new_writer
from recsys.archive.segments import Segment, list_segments, read_segments, write_segment
from recsys.archive.stores import Store
from recsys.changes import ForgetClient, client_digest

_LATEST_SEGMENTS = 16


class Erasures:
    """The clients who were forgotten, and when. One who comes back starts a new history."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.latest: dict[str, Event] = {}  # by the digest of the client's id
        self.learn(events)

    def learn(self, events: Iterable[Event]) -> None:
        """Note the erasures among some events."""
        for event in events:
            if event.kind == "erasure":
                digest = event.change["digest"]
                self.latest[digest] = max(event, self.latest.get(digest, event))

    def time_of(self, client_id: str | None) -> int | None:
        """When a client was last forgotten, in microseconds. None if never."""
        erasure = self.latest.get(client_digest(client_id)) if client_id else None
        return erasure.time if erasure else None

    def spared(self, events: Iterable[Event]) -> list[Event]:
        """The events that no erasure covers."""
        if not self.latest:
            return list(events)
        return [each for each in events if each.time > (self.time_of(client_of(each)) or -1)]

    def spared_rows(self, table: pl.DataFrame) -> pl.DataFrame:
        """Impressions or sets without forgotten clients' rows, but for those dated later."""
        if not self.latest:
            return table
        clients = table["client_id"].drop_nulls().unique().to_list()
        times = {client: at for client in clients if (at := self.time_of(client))}
        if not times:
            return table
        forgotten = pl.col("client_id").replace_strict(times, default=None, return_dtype=pl.Int64)
        erased = (pl.col("timestamp").dt.epoch("us").fill_null(0) <= forgotten).fill_null(False)
        if "set_id" in table.columns:  # a set may name its client on one row only
            erased = erased.any().over("set_id")
        return table.filter(~erased)


def client_of(event: Event) -> str | None:
    """Whose doing an event records, if it says."""
    return event.change.get("client_id") if event.kind in ("impression", "set") else None


def forget_in_store(store: Store, client_ids: Sequence[str]) -> list[Event]:
    """Record erasures, for sidecars and training to obey, and take the clients' events out."""
    # A host's clock may be ahead of this one, and the erasure must come after its events.
    latest = read_segments(store, list_segments(store)[-_LATEST_SEGMENTS:])
    times = [event.time for _, events in latest for event in events]
    writer, now = new_writer(), max([time.time_ns() // 1000, *times]) + 1
    events = [
        Event(now, writer, number, *described(ForgetClient(client_id)))
        for number, client_id in enumerate(client_ids, 1)
    ]
    write_segment(store, Segment.new(writer, 1, len(events)), lines_of(events))
    scrub(store, events, list_segments(store))
    return events


def scrub(store: Store, known: Iterable[Event], segments: Sequence[Segment]) -> None:
    """Rewrite the segments that hold erased events. The erasures must be in the store already."""
    erasures, started = Erasures(known), time.time()

    if rewritten := _rewrite(store, erasures, segments):
        # Another host may have been erasing too, and these writes may have undone its own.
        for _, events in read_segments(store, list_segments(store, since=started)):
            erasures.learn(events)
        _rewrite(store, erasures, rewritten)


def _rewrite(store: Store, erasures: Erasures, segments: Sequence[Segment]) -> list[Segment]:
    """Returns those that changed. A damaged one is reported once the others are done."""
    rewritten, damage = [], []
    for segment, events in read_segments(store, segments, lambda _, error: damage.append(error)):
        erasures.learn(events)
        if len(spared := erasures.spared(events)) < len(events):
            write_segment(store, segment, lines_of(spared))
            rewritten.append(segment)
    if damage:
        raise damage[0]
    return rewritten
