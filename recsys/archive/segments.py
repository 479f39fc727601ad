"""Segments: runs of one writer's events, each a file that only an erasure ever changes.

A name starts with the time of shipping, so that listing the new ones is cheap. An event may be in
several segments, as when a backup is restored. Readers count it once.
"""

import gzip
import json
import re
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import NamedTuple

from recsys.archive.events import Event, parse_event
from recsys.archive.stores import EVENTS, Store
from recsys.errors import ArchiveError, StoreError

FORMAT_VERSION = 2  # journals of format 1 had no segments
CLOCK_SKEW = 120  # seconds by which a name may be older than its file, as another host sees it
_READ_AT_ONCE = 16  # each may be a round trip away
_NAME = re.compile(rf"{EVENTS}/[\dT-]+/\d+-(\w+)-(\d+)-(\d+)-\w+\.jsonl\.gz")


class Run(NamedTuple):
    """One writer's events from `first` to `last`. Those erased or taken back are missing."""

    writer: str
    first: int
    last: int
    events: Iterable[Event]


class Segment(NamedTuple):
    """A file of the store, and the numbers that it accounts for."""

    name: str
    writer: str
    first: int
    last: int

    @classmethod
    def new(cls, writer: str, first: int, last: int) -> "Segment":
        """A name that no other segment has."""
        start = _prefix(datetime.now(UTC))
        name = f"{start}-{writer}-{first}-{last}-{secrets.token_hex(4)}.jsonl.gz"
        return cls(name, writer, first, last)


def list_segments(store: Store, since: float | None = None) -> list[Segment]:
    """All of them, or at least those that were shipped since a time in seconds."""
    after = ""
    if since is not None:
        after = _prefix(datetime.fromtimestamp(max(since - CLOCK_SKEW, 0), UTC))
    names = filter(None, map(_NAME.fullmatch, store.names(EVENTS, after)))
    return [Segment(name[0], name[1], int(name[2]), int(name[3])) for name in names]


def write_segment(store: Store, segment: Segment, lines: bytes) -> None:
    """Store events that `lines_of` has encoded."""
    header = json.dumps({"format": FORMAT_VERSION}).encode()
    store.write(segment.name, gzip.compress(header + b"\n" + lines, compresslevel=1, mtime=0))


def read_segments(
    store: Store,
    segments: Sequence[Segment],
    on_damage: Callable[[Segment, ArchiveError], object] | None = None,
) -> Iterator[tuple[Segment, list[Event]]]:
    """Each with its events, in order. With `on_damage`, one that is unreadable is passed over."""
    with ThreadPoolExecutor(_READ_AT_ONCE, "recsys-segments") as pool:
        for start in range(0, len(segments), _READ_AT_ONCE):
            some = segments[start : start + _READ_AT_ONCE]
            contents = pool.map(store.read, [segment.name for segment in some])
            for segment, content in zip(some, contents, strict=True):
                try:
                    events = _decoded(f"the segment {store}/{segment.name}", content)
                except ArchiveError as error:
                    if on_damage is None or isinstance(error, StoreError):
                        raise
                    on_damage(segment, error)
                else:
                    yield segment, events


def _decoded(place: str, content: bytes | None) -> list[Event]:
    if content is None:
        raise StoreError(f"{place} was moved while it was being read. Try again.")
    try:
        header, *lines = gzip.decompress(content).splitlines()
        if (found := json.loads(header)["format"]) > FORMAT_VERSION:
            newer = f"has format {found}, from a newer release"
            raise ArchiveError(f"{place} {newer}. This one reads up to {FORMAT_VERSION}.")
        return list(map(parse_event, lines))
    except (OSError, EOFError, zlib.error, ValueError, TypeError, KeyError):
        advice = "Restore it from a backup, or move it away to do without its events."
        raise ArchiveError(f"{place} is damaged. {advice}") from None


def _prefix(moment: datetime) -> str:
    return f"{EVENTS}/{moment:%Y-%m-%dT%H/%M%S}"
