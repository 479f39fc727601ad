"""Which events a bundle, a table or a journal accounts for."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping
from operator import itemgetter

from recsys.archive.events import TABLES, Event
from recsys.archive.segments import Run

Spans = list[list[int]]  # the first and last numbers of runs that do not touch, in order


class Coverage:
    """Runs of event numbers, by writer and then by table.

    A run takes in the numbers between, which belong to other tables or to no event any more.
    """

    def __init__(self, spans: Mapping[str, Mapping[str, Spans]] | None = None) -> None:
        self.spans = {
            writer: {table: [list(run) for run in runs] for table, runs in tables.items()}
            for writer, tables in (spans or {}).items()
        }

    def __iter__(self) -> Iterator[tuple[str, int, int, str]]:
        """The writer, first number, last number and table of each run."""
        for writer, tables in self.spans.items():
            for table, runs in tables.items():
                yield from ((writer, first, last, table) for first, last in runs)

    def __ior__(self, other: "Coverage") -> "Coverage":
        for writer, first, last, table in other:
            self.add(writer, first, last, [table])
        return self

    def __isub__(self, other: "Coverage") -> "Coverage":
        for writer, first, last, table in other:
            self.remove(writer, first, last, [table])
        return self

    def __or__(self, other: "Coverage") -> "Coverage":
        return self.only().__ior__(other)

    def __contains__(self, event: Event) -> bool:
        return self.covers(event.writer, event.number, event.number, event.table)

    def covers(self, writer: str, first: int, last: int, table: str) -> bool:
        """Whether it has every event of a table among these numbers."""
        runs = self.spans.get(writer, {}).get(table, ())
        before = bisect_right(runs, first, key=itemgetter(0))
        return before > 0 and last <= runs[before - 1][1]

    def among(self, run: Run) -> list[Event]:
        """The events of a run that it has."""
        if all(self.covers(*run[:3], table) for table in TABLES):
            return list(run.events)
        return [event for event in run.events if event in self]

    def only(
        self, tables: Container[str] = TABLES, writers: Iterable[str] | None = None
    ) -> "Coverage":
        """A copy of the part that concerns some tables, and some writers."""
        names = self.spans if writers is None else filter(self.spans.__contains__, writers)
        return Coverage(
            {
                writer: {each: runs for each, runs in self.spans[writer].items() if each in tables}
                for writer in names
            }
        )

    def add(self, writer: str, first: int, last: int, tables: Iterable[str] = TABLES) -> None:
        """Take in a run of one writer's events."""
        for table in tables:
            runs = self.spans.setdefault(writer, {}).get(table, [])
            before = [run for run in runs if run[1] < first - 1]
            after = [run for run in runs if run[0] > last + 1]
            joined = [[first, last], *runs[len(before) : len(runs) - len(after)]]
            whole = [min(run[0] for run in joined), max(run[1] for run in joined)]
            self.spans[writer][table] = [*before, whole, *after]

    def remove(self, writer: str, first: int, last: int, tables: Iterable[str] = TABLES) -> None:
        """Give up a run of one writer's events."""
        by_table = self.spans.get(writer, {})
        for table in by_table.keys() & tables:
            parts = (
                part
                for start, end in by_table[table]
                for part in ([start, min(end, first - 1)], [max(start, last + 1), end])
            )
            by_table[table] = [part for part in parts if part[0] <= part[1]]
