"""The catalog and feedback services: from messages to live changes."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from grpc import ServicerContext

from recsys.catalog.cleaning import cleaned
from recsys.changes import (
    Availability,
    Change,
    DeleteProduct,
    Feedback,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.errors import RequestError
from recsys.tables import TableKind, column_name
from recsys.tables.cells import trimmed
from recsys.tables.schema import known_columns
from recsys_api.v1 import catalog_pb2 as catalog
from recsys_api.v1 import feedback_pb2 as feedback
from recsys_server.errors import ForbiddenError
from recsys_server.handlers.queries import offer_of, optional
from recsys_server.handlers.validation import check, check_count, required, within
from recsys_server.runtime.capacity import Capacity, time_left
from recsys_server.runtime.host import ModelHost, Write

MAX_EXTRA_COLUMNS = 200  # distinct names of attributes in one call, or of context in one set
_CLOCK_SKEW = 86_400  # seconds that an event may lie in the future
# A product's fields that may also come among its attributes, where shops keep such details.
_DETAILS = {"allergens", "traces", "ingredients", "color", "condition", "gender", "age_group"}
_DETAILS |= {"multipack", "item_group_id"}
_FIELD_NAMES = {field: field.name for field in catalog.Product.DESCRIPTOR.fields}
_LISTS = ("tags", "allergens", "traces")
Result = TypeVar("Result")


class Writes:
    """The methods of `CatalogService` and `FeedbackService`. A write is taken whole or refused."""

    def __init__(self, host: ModelHost, capacity: Capacity, *, read_only: bool) -> None:
        self.host, self.capacity, self.read_only = host, capacity, read_only

    def upsert_products(
        self, request: catalog.UpsertProductsRequest, call: ServicerContext
    ) -> catalog.UpsertProductsResponse:
        """Add products, or replace them whole."""
        changes = _converted(request, "products", _upsert)
        names = {name for product in request.products for name in product.attributes}
        if len(names) > MAX_EXTRA_COLUMNS:
            problem = f"may have at most {MAX_EXTRA_COLUMNS} names of attributes between them"
            raise RequestError("products", problem)
        write = Write(_key("upsert", request.idempotency_key), changes)
        return catalog.UpsertProductsResponse(**self._write([write], call))

    def get_product(
        self, request: catalog.GetProductRequest, call: ServicerContext
    ) -> catalog.GetProductResponse:
        """A product as it is now, live edits included."""
        check(request)
        model, product_id = self.host.model, required(request.product_id, "product_id")
        row = self.capacity.run(lambda: model.product(product_id), call)
        given = {name: value for name, value in row.items() if value is not None}
        known = {column.name for column in known_columns("products")} & given.keys()
        product = catalog.Product(
            attributes={name: str(given[name]) for name in given.keys() - known},
            **{name: given[name] for name in known},
        )
        return catalog.GetProductResponse(product=product, bundle_id=model.manifest.bundle_id)

    def delete_products(
        self, request: catalog.DeleteProductsRequest, call: ServicerContext
    ) -> catalog.DeleteProductsResponse:
        """Take products out of every answer."""
        changes = _converted(request, "product_ids", lambda id_: DeleteProduct(required(id_, "")))
        write = Write(_key("delete", request.idempotency_key), changes)
        return catalog.DeleteProductsResponse(**self._write([write], call))

    def set_availability(
        self, request: catalog.SetAvailabilityRequest, call: ServicerContext
    ) -> catalog.SetAvailabilityResponse:
        """Change stock and prices, at one retailer or at all."""
        changes = _converted(request, "changes", _availability)
        write = Write(_key("stock", request.idempotency_key), changes)
        return catalog.SetAvailabilityResponse(**self._write([write], call))

    def record_feedback(
        self, request: feedback.RecordFeedbackRequest, call: ServicerContext
    ) -> feedback.RecordFeedbackResponse:
        """Record each event whose idempotency key is new."""
        writes = _converted(request, "events", _event)
        return feedback.RecordFeedbackResponse(**self._write(writes, call))

    def _write(self, writes: list[Write], call: ServicerContext) -> dict[str, Any]:
        if self.read_only:
            raise ForbiddenError("this sidecar is read-only")
        with self.capacity.writes:
            applied = self.host.write(writes, time_left(call))
        return {
            "applied_count": applied,
            "duplicate_count": sum(len(write.changes) for write in writes) - applied,
            "bundle_id": self.host.model.manifest.bundle_id,
        }


def _converted(request: Any, field: str, convert: Callable[[Any], Result]) -> list[Result]:
    items = getattr(request, field)
    check_count(items, field)
    check(request)
    results = []
    for position, item in enumerate(items):
        try:
            results.append(convert(item))
        except RequestError as error:
            raise within(f"{field}[{position}]", error) from None
    return results


def _key(method: str, key: str) -> str:
    """Each method has keys of its own, so that one id may cover a product and its stock."""
    return key and f"{method}:{key}"


def _upsert(message: catalog.Product) -> Change:
    fields = {_FIELD_NAMES[field]: value for field, value in message.ListFields()}
    fields["product_id"] = required(fields.get("product_id", ""), "product_id")
    required(fields.get("name", ""), "name")
    for name in _LISTS:
        if name in fields:
            fields[name] = fields[name][:]
    if given := fields.pop("attributes", None):
        fields |= _extra_columns(given, "products", "attributes", _DETAILS - fields.keys())
    return UpsertProduct(fields)


def _availability(message: catalog.AvailabilityChange) -> Change:
    change = Availability(
        product_id=required(message.product_id, "product_id"),
        available=_stated(message, "available"),
        retailer_id=message.retailer_id or None,
        price=optional(message, "price"),
    )
    return cleaned(change)


def _event(message: feedback.FeedbackEvent) -> Write:
    key = _key("feedback", required(message.idempotency_key, "idempotency_key"))
    kind = message.WhichOneof("kind")
    if kind is None:
        raise RequestError("kind", "set one of replacement, match and set")
    try:
        feedback = getattr(message, kind)
        change = _FEEDBACK[kind](feedback)
        change.bundle_id, change.rank = feedback.bundle_id or None, feedback.rank or None
        return Write(key, [change])
    except RequestError as error:
        raise within(kind, error) from None


def _replacement_feedback(message: feedback.ReplacementFeedback) -> Feedback:
    return ReplacementFeedback(
        source_id=required(message.source_id, "source_id"),
        candidate_id=required(message.candidate_id, "candidate_id"),
        approved=_stated(message, "approved"),
        retailer_id=message.retailer_id or None,
        client_id=message.client_id or None,
        event_id=message.event_id or None,
        timestamp=_seconds(message),
        cart_ids=message.cart_ids[:],
    )


def _match_feedback(message: feedback.MatchFeedback) -> Feedback:
    confirmed = _stated(message, "confirmed")
    change = cleaned(MatchFeedback(offer_of(message.offer), message.product_id or None, confirmed))
    if not (change.offer.title or change.offer.gtin or change.offer.mpn or change.offer.sku):
        raise RequestError("offer", "needs a title, gtin, mpn or sku to be remembered by")
    if not confirmed:
        required(message.product_id, "product_id")
    return change


def _set_feedback(message: feedback.SetFeedback) -> Feedback:
    product_ids, kept_ids = _ids(message.product_ids), _ids(message.kept_ids)
    if not product_ids:
        raise RequestError("product_ids", "is required")
    if not set(kept_ids) <= set(product_ids):
        raise RequestError("kept_ids", "must all be among product_ids")
    return SetFeedback(
        set_id=required(message.set_id, "set_id"),
        product_ids=product_ids,
        kept_ids=kept_ids if kept_ids or message.outcome_known else None,
        client_id=message.client_id or None,
        context=_extra_columns(message.context, "sets", "context"),
        timestamp=_seconds(message),
    )


_FEEDBACK: dict[str, Callable[[Any], Feedback]] = {
    "replacement": _replacement_feedback,
    "match": _match_feedback,
    "set": _set_feedback,
}


def _extra_columns(
    given: Mapping[str, str], table: TableKind, field: str, allowed: Collection[str] = ()
) -> dict[str, str]:
    """Values under the names that they would have as columns. Known ones must be `allowed`."""
    if not given:
        return {}
    if len(given) > MAX_EXTRA_COLUMNS:
        raise RequestError(field, f"may have at most {MAX_EXTRA_COLUMNS} names")
    taken = {column.name.replace("_", "") for column in known_columns(table)} | {""}
    columns: dict[str, str] = {}
    for spelling in sorted(given):
        name = column_name(spelling)
        if (name.replace("_", "") in taken and name not in allowed) or name in columns:
            raise RequestError(field, f"the name {spelling[:80]!r} is empty or taken already")
        columns[name] = given[spelling]
    return columns


def _stated(message: Any, field: str) -> bool:
    if not message.HasField(field):
        raise RequestError(field, "must be set to true or false")
    return getattr(message, field)


def _seconds(message: Any) -> float:
    now = time.time()
    if not message.HasField("timestamp"):
        return now
    seconds = message.timestamp.seconds + message.timestamp.nanos / 1e9
    if seconds > now + _CLOCK_SKEW:
        raise RequestError("timestamp", "is more than a day in the future")
    return seconds


def _ids(given: Iterable[str]) -> list[str]:
    return list(filter(None, map(trimmed, given)))
