"""A live change with a name and a time, and its form as one line of JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic_core import from_json, to_json

from recsys.changes import (
    Availability,
    Change,
    DeleteProduct,
    ForgetClient,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
    client_digest,
)
from recsys.requests import Offer

MICROSECONDS = 1_000_000

# Each kind of event, and the table that it belongs to.
TABLE_OF = {
    "addition": "products",  # of a product that the sidecar did not have
    "edit": "products",
    "deletion": "products",
    "stock": "assortment",
    "impression": "impressions",
    "verdict": "offers",
    "set": "sets",
    "erasure": "removals",
    "pruning": "removals",  # what a journal of format 1 dropped once a bundle had it
}
TABLES = tuple(dict.fromkeys(TABLE_OF.values()))
CATALOG_TABLES = ("products", "assortment")
FEEDBACK_TABLES = ("impressions", "offers", "sets")

_PLAIN: dict[str, type] = {
    "deletion": DeleteProduct,
    "stock": Availability,
    "impression": ReplacementFeedback,
    "verdict": MatchFeedback,
    "set": SetFeedback,
}
_KIND_OF = {record: kind for kind, record in _PLAIN.items()}
_REQUIRED = {
    "addition": {"product_id", "name"},
    "edit": {"product_id", "name"},
    "deletion": {"product_id"},
    "stock": {"product_id", "available"},
    "impression": {"source_id", "candidate_id", "approved"},
    "verdict": {"offer", "confirmed"},
    "set": {"set_id", "product_ids"},
    "erasure": {"digest"},
    "pruning": set(),
}


class Event(NamedTuple):
    """Its writer and number name it. Events sort in the order in which they take effect."""

    time: int  # microseconds since the epoch
    writer: str  # one run of one sidecar
    number: int  # from 1
    kind: str
    change: Mapping[str, Any]

    @property
    def table(self) -> str:
        """The training table that it belongs to."""
        return TABLE_OF[self.kind]

    @property
    def slot(self) -> str:
        """Of a product's events in one slot, the latest undoes all that the others did."""
        if self.kind != "stock":
            return self.kind
        change = self.change
        return f"{change['available']:d}{'price' in change:d} {change.get('retailer_id', '')}"

    def line(self) -> bytes:
        """As it is stored. It holds no line break."""
        time, writer, number, kind, change = self
        return to_json(
            {"time": time, "writer": writer, "number": number, "kind": kind, "change": change}
        )


def new_writer() -> str:
    """An id that no other run has, so that a restored or copied state reuses no event's name."""
    return f"w{uuid4().hex[:15]}"


def parse_event(line: bytes | str) -> Event:
    """The inverse of `Event.line`. Raises a ValueError if the line is damaged."""
    try:
        event = Event(**from_json(line))
        typed = type(event.time) is type(event.number) is int and type(event.writer) is str
        if typed and _REQUIRED[event.kind] <= event.change.keys():
            return event
    except (TypeError, KeyError, AttributeError):
        pass
    raise ValueError("not an event")


def lines_of(events: Iterable[Event]) -> bytes:
    """Events as JSON Lines."""
    return b"".join([event.line() + b"\n" for event in events])


def described(change: Change, *, is_new: bool = False) -> tuple[str, Mapping[str, Any]]:
    """An event's kind and content. `is_new` says that an upsert adds its product."""
    if isinstance(change, UpsertProduct):
        return "addition" if is_new else "edit", change.fields
    if isinstance(change, ForgetClient):
        return "erasure", {"digest": client_digest(change.client_id)}
    return _KIND_OF[type(change)], _given(change)


def change_of(event: Event) -> Change:
    """What to apply to a model for an event of the catalog or of feedback."""
    given, change = event.change, None
    if event.kind in ("addition", "edit"):
        change = UpsertProduct(given)
    elif event.kind == "verdict":
        offer = _record(Offer, {"title": None} | given["offer"])
        given = {"product_id": None, **given, "offer": offer}
    return dated(change or _record(_PLAIN[event.kind], given), event)


def dated(change: Change, event: Event) -> Change:
    """Give a change its event's time, where that decides what it means."""
    if isinstance(change, MatchFeedback):
        change.timestamp = event.time / MICROSECONDS
    elif isinstance(change, UpsertProduct) and event.kind == "addition":
        change.added = event.time / MICROSECONDS
    return change


def _given(record: Any) -> dict[str, Any]:
    kind: type = type(record)
    values = ((name, getattr(record, name)) for name in _field_names(kind))
    return {
        name: _given(value) if is_dataclass(value) else value
        for name, value in values
        if value is not None
    }


def _record(record: Any, given: Mapping[str, Any]) -> Any:
    """Fields of a newer release are left out, so that a fleet can be upgraded host by host."""
    return record(**{name: given[name] for name in _field_names(record) if name in given})


@cache
def _field_names(record: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(record))
