"""The journal as training tables, alone or merged into the tables that a bundle came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from recsys.catalog.references import journal_positions, without_journal_columns
from recsys.changes import DeleteProduct, SetFeedback
from recsys.errors import TableError
from recsys.tables import TableKind, TableSource, read_table
from recsys.tables.schema import Presence, known_columns
from recsys_server.journal.entries import as_dict
from recsys_server.journal.store import Snapshot, snapshot


@dataclass
class Export:
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)  # none of them empty
    notes: list[str] = field(default_factory=list)


def export(
    state: Path,
    earlier: Mapping[str, TableSource],
    columns: Mapping[str, Mapping[str, str]] | None = None,
) -> Export:
    """Each `earlier` table with the events that it lacks. Other tables hold only the journal's."""
    exported = Export()
    with snapshot(state) as journal:
        for kind, merge in _MERGES.items():
            given = kind in earlier
            base = read_table(earlier[kind] if given else [], kind, (columns or {}).get(kind))
            held = journal_positions({kind: base}).get(journal.id, {}).get(kind, 0)
            table = merge(journal, base, held)
            if len(table):
                exported.tables[kind] = table
            if held < journal.pruned.get(kind, 0):
                exported.notes.append(
                    f"{kind}: older changes left the journal once a bundle was trained on them."
                    f" Pass the table that they were exported to as --{kind}."
                )
            elif len(table) and not given and kind in ("products", "assortment"):
                exported.notes.append(
                    f"{kind}: these are only the changed rows. Pass --{kind} for a whole table."
                )
    return exported


def _products(journal: Snapshot, base: pl.DataFrame, held: int) -> pl.DataFrame:
    edited, deleted = [], []
    for _, change in journal.changes({"product": held, "deletion": held}):
        if isinstance(change, DeleteProduct):
            deleted.append(change.product_id)
        else:
            edited.append(change.fields)
    table = (
        without_journal_columns(_joined(base, "products", edited))
        .unique("product_id", keep="last", maintain_order=True)
        .filter(~pl.col("product_id").is_in(deleted))
    )
    if base.is_empty():
        return table  # it cannot show deletions, so it must not claim to hold them
    # The rows take turns to name each journal that the table holds, this one first.
    earlier = journal_positions({"products": base})
    earlier.pop(journal.id, None)
    stamps = pl.DataFrame(
        [
            _stamp(journal, journal.last_position),
            *(
                {"journal_id": other, "journal_position": earlier[other]["products"]}
                for other in sorted(earlier)
            ),
        ]
    )
    return table.hstack(stamps[pl.int_range(len(table), eager=True) % len(stamps)])


def _assortment(journal: Snapshot, base: pl.DataFrame, held: int) -> pl.DataFrame:
    """Stock has no column, so these changes stay in the journal as well."""
    pair = ["retailer_id", "product_id"]
    changes = [as_dict(each) for _, each in journal.changes({"stock": 0}) if each.retailer_id]
    table = _joined(base.with_columns(available=True), "assortment", changes)
    listed = table.filter(pl.col("available").any().over(pair)).drop("available")
    return listed.group_by(pair, maintain_order=True).agg(pl.all().drop_nulls().last())


def _impressions(journal: Snapshot, base: pl.DataFrame, held: int) -> pl.DataFrame:
    rows = [
        as_dict(event) | {"timestamp": _time(event.timestamp)} | _stamp(journal, position)
        for position, event in journal.changes({"impression": held})
    ]
    return _joined(base, "impressions", rows)


def _sets(journal: Snapshot, base: pl.DataFrame, held: int) -> pl.DataFrame:
    """A later report of a set replaces the earlier one, unless that would lose its outcome."""
    latest: dict[str, tuple[int, SetFeedback]] = {}
    for at, report in journal.changes({"set": held}):
        _, earlier = latest.get(report.set_id, (at, report))
        loses_outcome = report.kept_ids is None and earlier.kept_ids is not None
        latest[report.set_id] = (at, earlier if loses_outcome else report)
    decided = set(base.drop_nulls("kept")["set_id"].unique()) if "kept" in base.columns else set()
    late = {
        set_id: at
        for set_id, (at, event) in latest.items()
        if event.kept_ids is None and set_id in decided
    }
    rows = [
        {
            **event.context,
            "set_id": event.set_id,
            "product_id": product_id,
            "client_id": event.client_id,
            "timestamp": _time(event.timestamp),
            "kept": None if event.kept_ids is None else product_id in event.kept_ids,
            **_stamp(journal, position),
        }
        for position, event in latest.values()
        if event.set_id not in late
        for product_id in event.product_ids
    ]
    table = base.filter(~pl.col("set_id").is_in(list(latest)))
    if late:  # their rows stay, and stand for the late reports too
        position = pl.col("set_id").replace_strict(late, return_dtype=pl.Int64)
        stayed = base.filter(pl.col("set_id").is_in(list(late)))
        stayed = stayed.with_columns(journal_id=pl.lit(journal.id), journal_position=position)
        table = pl.concat([table, stayed], how="diagonal")
    return _joined(table, "sets", rows)


def _offers(journal: Snapshot, base: pl.DataFrame, held: int) -> pl.DataFrame:
    """An empty `product_id` says that there is no product, unless the row is a rejection."""
    if len(base) and "product_id" not in base.columns:
        raise TableError("offers: training needs the column 'product_id'")
    rows = []
    for position, event in journal.changes({"confirmation": held, "rejection": held}):
        row = {"offer_id": f"{journal.id}-{position}"} | as_dict(event.offer)
        if event.confirmed:
            row |= {"product_id": event.product_id}
        else:
            row |= {"product_id": None, "decision": "rejected", "candidate_id": event.product_id}
        rows.append(row | {"reason": "a manual match"} | _stamp(journal, position))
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
    return pl.concat([base, pl.from_dicts(rows, known | others)], how="diagonal")


def _stamp(journal: Snapshot, position: int) -> dict[str, Any]:
    return {"journal_id": journal.id, "journal_position": position}


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


_MERGES: dict[TableKind, Callable[[Snapshot, pl.DataFrame, int], pl.DataFrame]] = {
    "products": _products,
    "offers": _offers,
    "impressions": _impressions,
    "assortment": _assortment,
    "sets": _sets,
}
