"""Changes as rows of the journal, and back."""

import json
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from recsys.changes import (
    Availability,
    Change,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.requests import Offer

_LISTING = ("merchant_id", "sku", "title", "brand", "gtin", "mpn")  # equal: the same offer

# The kinds of entry that training takes over, by the table that they are exported to.
TRAINED_FROM = {
    "products": ("product", "deletion"),
    "impressions": ("impression",),
    "offers": ("confirmation", "rejection"),
    "sets": ("set",),
}
FEEDBACK = ("impression", "confirmation", "rejection", "set")


class Entry(NamedTuple):
    """One change. `product_id` and `scope` say which earlier entries it may make obsolete."""

    kind: str
    body: str  # JSON
    product_id: str | None = None
    scope: str | None = None  # a retailer ("" for all of them) or a listing
    available: bool | None = None
    price: float | None = None


def entry_of(change: Change) -> Entry:
    match change:
        case UpsertProduct():
            return Entry("product", _json(change.fields), change.fields["product_id"])
        case DeleteProduct():
            return Entry("deletion", "{}", change.product_id)
        case Availability():
            retailer = change.retailer_id or ""
            return Entry("stock", "{}", change.product_id, retailer, change.available, change.price)
        case MatchFeedback():
            kind = "confirmation" if change.confirmed else "rejection"
            listing = _json([getattr(change.offer, name) or "" for name in _LISTING])
            return Entry(kind, _json(change.offer), change.product_id or "", listing)
        case ReplacementFeedback():
            return Entry("impression", _json(change))
        case SetFeedback():
            return Entry("set", _json(change))


def change_of(entry: Entry) -> Change:
    product_id = entry.product_id or ""
    match entry.kind:
        case "product":
            return UpsertProduct(json.loads(entry.body))
        case "deletion":
            return DeleteProduct(product_id)
        case "stock":
            return Availability(product_id, bool(entry.available), entry.scope or None, entry.price)
        case "confirmation" | "rejection":
            offer = Offer(**{"title": None} | json.loads(entry.body))
            return MatchFeedback(offer, product_id or None, entry.kind == "confirmation")
        case "impression":
            return ReplacementFeedback(**json.loads(entry.body))
    return SetFeedback(**json.loads(entry.body))


def as_dict(record: Any) -> dict[str, Any]:
    """A dataclass's fields that are given."""
    values = ((field.name, getattr(record, field.name)) for field in fields(record))
    return {name: value for name, value in values if value is not None}


def _json(value: Any) -> str:
    plain = as_dict(value) if is_dataclass(value) else value
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
