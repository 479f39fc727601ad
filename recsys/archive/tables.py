"""Training tables with the events that they lack."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from recsys.archive import stamps
from recsys.archive.coverage import Coverage
from recsys.archive.events import Event
from recsys.archive.products import product_histories
from recsys.archive.reading import EventLog
from recsys.archive.stamps import NUMBER, TIME, WRITER
from recsys.catalog.cleaning import read_accepted
from recsys.errors import TableError
from recsys.tables import TableKind
from recsys.tables.cells import parse_client
from recsys.tables.names import column_name, name_key
from recsys.tables.schema import Presence, known_columns

_MANUAL = {"reason": "a manual match", "reason_code": "verdict"}
_OFFER_COLUMNS = [*(column.name for column in known_columns("offers")), *_MANUAL]
_NOT_ATTRIBUTES = set(map(name_key, [*_OFFER_COLUMNS, "bundle_id", "rank", ""]))


def merged(log: EventLog, kind: TableKind, base: pl.DataFrame) -> pl.DataFrame:
    """`base` with the log's events, each once, and without the clients who were forgotten.

    Its stamps name all that it holds, so that merging it again changes nothing.
    """
    events, held, last = log.of(kind), stamps.coverage_of(base, kind), stamps.last_numbers(base)
    for event in events:
        last[event.writer] = max(event.number, last.get(event.writer, 0))
    if kind in ("impressions", "sets"):
        base = log.erasures.spared_rows(base)
    table = MERGES[kind](events, base, held)
    if kind == "assortment":
        return table  # stock has no column, so a table never stands for these events
    if kind == "products":
        # Changed rows alone cannot show deletions, so they must not claim to hold them.
        return stamps.naming_in_turns(table, last) if len(base) else table
    return stamps.naming(table, last)


def missing_events(log: EventLog, kind: str, base: pl.DataFrame) -> list[str]:
    """A note if some events are in neither the log nor the table. A bundle would lack them."""
    held = log.coverage | stamps.coverage_of(base, kind)
    for writer, tables in log.coverage.spans.items():
        last = max((runs[-1][1] for runs in tables.values() if runs), default=0)
        if last and not held.covers(writer, 1, last, kind):
            return [
                f"{kind}: some older changes are missing. Pass the table that they were exported"
                f" to as --{kind}, or the archive that holds them as --events."
            ]
    return []


def _products(events: Sequence[Event], base: pl.DataFrame, held: Coverage) -> pl.DataFrame:
    edited, deleted, added = [], [], {}
    if TIME in base.columns:
        added = dict(base.select("product_id", TIME).drop_nulls().iter_rows())
    for product_id, history in product_histories(events).items():
        if history.addition:
            added[product_id] = max(history.addition.time, added.get(product_id, 0))
        if history.deletion:
            deleted += [] if history.deletion in held else [product_id]
        elif history.upsert and history.upsert not in held:
            edited.append(history.upsert.change)
    table = pl.concat([base, read_accepted(edited)], how="diagonal")
    table = table.unique("product_id", keep="last", maintain_order=True)
    if added:
        times = pl.col("product_id").replace_strict(added, default=None, return_dtype=pl.Int64)
        table = table.with_columns(times.alias(TIME))
    return table.filter(~pl.col("product_id").is_in(deleted))


def _assortment(events: Sequence[Event], base: pl.DataFrame, held: Coverage) -> pl.DataFrame:
    pair = ["retailer_id", "product_id"]
    changes = [event.change for event in events if event.change.get("retailer_id")]
    table = _joined(base.with_columns(available=True), "assortment", changes)
    listed = table.filter(pl.col("available").any().over(pair)).drop("available")
    return listed.group_by(pair, maintain_order=True).agg(pl.all().drop_nulls().last())


def _impressions(events: Sequence[Event], base: pl.DataFrame, held: Coverage) -> pl.DataFrame:
    rows = [
        {**event.change, "timestamp": _time(event), **_stamp(event)}
        for event in events
        if event not in held
    ]
    return _joined(base, "impressions", rows)


def _sets(events: Sequence[Event], base: pl.DataFrame, held: Coverage) -> pl.DataFrame:
    """A later report of a set replaces the earlier one, unless that would lose its outcome."""
    latest: dict[str, Event] = {}
    for event in events:
        set_id = event.change["set_id"] or _own_id(event)
        if "kept_ids" in event.change or "kept_ids" not in latest.get(set_id, event).change:
            latest[set_id] = event
    decided = set(base.drop_nulls("kept")["set_id"])
    reports = {
        set_id: event
        for set_id, event in latest.items()
        if event not in held and ("kept_ids" in event.change or set_id not in decided)
    }
    rows = []
    for set_id, event in reports.items():
        report, kept = event.change, event.change.get("kept_ids")
        shared = {"set_id": set_id, "client_id": report.get("client_id"), "timestamp": _time(event)}
        shared = report.get("context", {}) | shared | _stamp(event)
        rows += [
            shared | {"product_id": each, "kept": None if kept is None else each in kept}
            for each in report["product_ids"]
        ]
    return _joined(base.filter(~pl.col("set_id").is_in(list(reports))), "sets", rows)


def _offers(events: Sequence[Event], base: pl.DataFrame, held: Coverage) -> pl.DataFrame:
    """An empty `product_id` says that there is no product, unless the row is a rejection."""
    rows = []
    for event in events:
        if event in held:
            continue
        verdict = event.change
        row = {"offer_id": _own_id(event)} | verdict["offer"]
        for name, cell in row.pop("attributes", {}).items():
            if name_key(name) not in _NOT_ATTRIBUTES:  # a reader would take "Title" for our own
                row[column_name(name)] = cell
        if verdict["confirmed"]:
            row |= {"product_id": verdict.get("product_id") or None}
        else:
            row |= {"product_id": None, "decision": "rejected"}
            row |= {"candidate_id": verdict.get("product_id")}
        row |= {name: verdict[name] for name in ("bundle_id", "rank") if name in verdict}
        rows.append(row | _MANUAL | {TIME: event.time} | _stamp(event))
    if rows and len(base) and not {"product_id", "verdict"} & set(base.columns):
        raise TableError("offers: training needs the column 'product_id', or 'verdict'")
    return _joined(base, "offers", rows)


def _joined(base: pl.DataFrame, kind: TableKind, rows: list[Any]) -> pl.DataFrame:
    if not rows:
        return base
    given = dict.fromkeys(name for row in rows for name in row)
    known = {
        column.name: column.dtype
        for column in known_columns(kind)
        if column.presence is not Presence.IF_GIVEN or column.name in given
    }
    others = {name: base.schema.get(name, pl.String()) for name in given if name not in known}
    events = pl.from_dicts(rows, known | others, strict=False)
    if "client_id" in known:  # earlier releases journalled placeholders as clients
        events = events.with_columns(client_id=parse_client(events["client_id"]).values)
    return pl.concat([base, events], how="diagonal")


def _stamp(event: Event) -> dict[str, Any]:
    return {WRITER: event.writer, NUMBER: event.number}


def _own_id(event: Event) -> str:
    """For an offer or a set that came without one."""
    return f"{event.writer}-{event.number}"


def _time(event: Event) -> datetime | None:
    seconds = event.change.get("timestamp")
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


MERGES: dict[TableKind, Callable[[Sequence[Event], pl.DataFrame, Coverage], pl.DataFrame]] = {
    "products": _products,
    "offers": _offers,
    "impressions": _impressions,
    "assortment": _assortment,
    "sets": _sets,
}
