"""A journal of format 1 as events. Its id is their writer, and a position is a number."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recsys.archive.events import Event, change_of, described
from recsys.archive.journal_file import damaged
from recsys.archive.segments import Run
from recsys.catalog.cleaning import cleaned
from recsys.errors import RequestError
from recsys.limits import MAX_AMOUNT, MIN_AMOUNT


def read_format_1(db: sqlite3.Connection, folder: Path) -> Run:
    """Everything in it. It kept no times, so its events come before all others, in order."""
    if not (found := db.execute("SELECT id FROM journal").fetchone()):
        raise damaged(folder, "it has lost its id")
    writer = found[0]
    last = db.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()[0] or 0
    return Run(writer, 0, last, _events(db, folder, writer))


def _events(db: sqlite3.Connection, folder: Path, writer: str) -> Iterator[Event]:
    if pruned := dict(db.execute("SELECT * FROM pruned")):
        yield Event(0, writer, 0, "pruning", pruned)
    for position, *row in db.execute("SELECT * FROM entries ORDER BY position"):
        try:
            kind, given = _described(*row)
            change = cleaned(change_of(Event(position, writer, position, kind, given)))
        except RequestError:
            continue  # stock at a retailer whose id was blank, which is no retailer
        except (ValueError, TypeError, KeyError, AttributeError):
            raise damaged(folder, f"entry {position} cannot be read") from None
        yield Event(position, writer, position, *described(change))


def _described(
    kind: str, body: str, product_id: str, scope: str, available: int, price: float | None
) -> tuple[str, dict[str, Any]]:
    given = json.loads(body)
    match kind:
        case "product":
            return "edit", _priced(given | {"name": given["name"]})
        case "deletion":
            return kind, {"product_id": product_id}
        case "stock":
            place = {"product_id": product_id, "retailer_id": scope or None}
            return kind, _priced(place | {"available": bool(available), "price": price})
        case "confirmation" | "rejection":
            verdict = {"product_id": product_id or None, "confirmed": kind == "confirmation"}
            return "verdict", verdict | {"offer": _priced(given)}
        case "impression" | "set":
            return kind, given
    raise ValueError(kind)


def _priced(given: dict[str, Any]) -> dict[str, Any]:
    """Without a price that is now out of range."""
    if given.get("price") and not MIN_AMOUNT <= given["price"] <= MAX_AMOUNT:
        del given["price"]
    return given
