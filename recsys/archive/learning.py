"""What training learns from: the user's own tables, and every event that they lack."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from recsys.archive import stamps
from recsys.archive.coverage import Coverage
from recsys.archive.events import FEEDBACK_TABLES
from recsys.archive.reading import EventLog
from recsys.archive.tables import merged, missing_events
from recsys.tables import TableKind, read_table


class Lessons(NamedTuple):
    """Tables in which each event counts once, and which events those are."""

    tables: dict[TableKind, pl.DataFrame]
    coverage: Coverage
    notes: list[str]


def lessons(
    given: Mapping[TableKind, pl.DataFrame], kinds: Iterable[TableKind], log: EventLog
) -> Lessons:
    """The tables of some kinds, each from its `given` one, if there is one, and from the log."""
    tables, coverage, notes = {}, log.coverage.only(["removals"]), list(log.notes)
    for kind in kinds:
        table = given[kind] if kind in given else read_table([], kind)
        if kind != "assortment":  # a bundle holds no stock, so a sidecar always applies it
            coverage |= stamps.coverage_of(table, kind) | log.coverage.only([kind])
        if log.coverage.spans:
            notes += missing_events(log, kind, table)
            table = merged(log, kind, table)
        if kind in FEEDBACK_TABLES:
            table = _as_sent(stamps.without_repeats(table))
        if kind in given or len(table):
            tables[kind] = table
    return Lessons(tables, coverage, notes)


def _as_sent(table: pl.DataFrame) -> pl.DataFrame:
    """An offer that came without an id was given one for the table. Its verdict is for none."""
    if not {"offer_id", stamps.WRITER, stamps.NUMBER} <= set(table.columns):
        return table
    generated = pl.col("offer_id") == pl.format("{}-{}", stamps.WRITER, stamps.NUMBER)
    return table.with_columns(offer_id=pl.when(generated).then(pl.lit("")).otherwise("offer_id"))
