"""A live change's values as a table's reader would give them, so both mean the same."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import polars as pl

from recsys import limits
from recsys.changes import Availability, Change, ClientDigest, MatchFeedback, UpsertProduct
from recsys.errors import RequestError
from recsys.tables import read_batches
from recsys.tables.cells import is_placeholder, trimmed
from recsys.tables.records import text_of

Cleaned = TypeVar("Cleaned", bound=Change)


def cleaned(change: Cleaned) -> Cleaned:
    """The change with its text trimmed. A product's other columns are left to `read_table`."""
    if isinstance(change, UpsertProduct):
        given = change.fields.get("product_id")
        if given is None or (product_id := trimmed(text_of(given) or "")) == given:
            return change
        return type(change)({**change.fields, "product_id": product_id}, change.added)
    # Taken for "not given", these would mean every retailer, and that there is no product.
    if isinstance(change, Availability):
        _refuse_blank("retailer_id", change.retailer_id)
        limits.price("price", change.price)
    if isinstance(change, MatchFeedback):
        _refuse_blank("product_id", change.product_id)
        limits.price("offer.price", change.offer.price)
        limits.price("offer.sale_price", change.offer.sale_price)
    return _cleaned_record(change)


def read_accepted(products: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """Products that were acknowledged once. A cell that is now refused is read as empty."""
    return pl.concat(read_batches(products, "products", on_problem=lambda problem: None))


def _refuse_blank(field: str, text: str | None) -> None:
    if text and not trimmed(text):
        raise RequestError(field, "is blank. Give an id, or leave it out.")


def _cleaned_record(record: Any) -> Any:
    values = {}
    for field in fields(record):
        value = _cleaned_value(getattr(record, field.name))
        is_nobody = field.name == "client_id" and value and is_placeholder(value)
        values[field.name] = None if (value == "" or is_nobody) and field.default is None else value
    return type(record)(**values)


def _cleaned_value(value: Any) -> Any:
    if value is None or isinstance(value, int | float | ClientDigest):
        return value
    if isinstance(value, str):
        return trimmed(value)
    if isinstance(value, Mapping):
        pairs = ((name, _cleaned_value(each)) for name, each in value.items())
        return {name: each for name, each in pairs if each != ""}
    if isinstance(value, Sequence):
        return list(dict.fromkeys(filter(None, map(_cleaned_value, value))))
    return _cleaned_record(value) if is_dataclass(value) else value
