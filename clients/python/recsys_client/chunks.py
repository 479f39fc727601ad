"""Cuts a batch into calls that the sidecar takes, gives writes their keys, and joins answers."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar
from uuid import uuid4

from google.protobuf.message import Message

from recsys_api.v1 import catalog_pb2, feedback_pb2, matching_pb2, replacement_pb2

MAX_ITEMS = 1_000
MAX_BYTES = 4 * 2**20 - 2**16  # leaves room for a request's other fields
MAX_ANSWER = 100_000  # ranked products
_EXPLAINED_WEIGHT = 10  # an explained product counts as this many
_DEFAULT_LIMIT, _MAX_LIMIT = 10, 1_000
_ITEM_OVERHEAD = 48  # an item's tag and length, and a generated key

_BATCH_FIELDS: dict[type[Message], str] = {
    matching_pb2.MatchOffersRequest: "offers",
    matching_pb2.ScoreOffersRequest: "pairs",
    replacement_pb2.BatchGetReplacementsRequest: "requests",
    catalog_pb2.UpsertProductsRequest: "products",
    catalog_pb2.DeleteProductsRequest: "product_ids",
    catalog_pb2.SetAvailabilityRequest: "changes",
    feedback_pb2.RecordFeedbackRequest: "events",
}

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)


def split(request: Request) -> Iterator[tuple[int, Request]]:
    """Each call to make, with the position of its first item. `request` is left as it is."""
    name = _BATCH_FIELDS.get(type(request))
    if name is None:
        yield 0, request
        return
    items = getattr(request, name)
    others = {field.name: value for field, value in request.ListFields() if field.name != name}
    for start, end in _ranges(items, getattr(request, "explain", False)):
        chunk = type(request)(**others, **{name: items[start:end]})
        _add_keys(chunk, start)
        yield start, chunk


def _ranges(items: Sequence[Message | str], explain: bool) -> Iterator[tuple[int, int]]:
    start = filled = answered = 0
    for position, item in enumerate(items):
        size = _ITEM_OVERHEAD + (len(item.encode()) if isinstance(item, str) else item.ByteSize())
        answer = _answer_size(item, explain)
        too_large = filled + size > MAX_BYTES or answered + answer > MAX_ANSWER
        if position - start == MAX_ITEMS or (position > start and too_large):
            yield start, position
            start, filled, answered = position, 0, 0
        filled, answered = filled + size, answered + answer
    yield start, len(items)


def _answer_size(item: Message | str, explain: bool) -> int:
    """As the sidecar counts it. Only a request for substitutes can ask for much."""
    if not isinstance(item, replacement_pb2.GetReplacementsRequest):
        return 0
    limit = item.limit if 0 < item.limit <= _MAX_LIMIT else _DEFAULT_LIMIT
    return limit * (_EXPLAINED_WEIGHT if explain or item.explain else 1)


def _add_keys(chunk: Any, start: int) -> None:
    if isinstance(chunk, feedback_pb2.RecordFeedbackRequest):
        for event in chunk.events:
            event.idempotency_key = event.idempotency_key or uuid4().hex
    elif hasattr(chunk, "idempotency_key"):
        if not chunk.idempotency_key:
            chunk.idempotency_key = uuid4().hex
        elif start:
            # Derived from the caller's key, so that sending the batch again repeats no chunk.
            chunk.idempotency_key += f"#chunk-at-{start}"


def join(responses: Sequence[Response]) -> Response:
    """One response for all of a batch's calls."""
    total = responses[0]
    for response in responses[1:]:
        for field, value in response.ListFields():
            so_far = getattr(total, field.name)
            if field.is_repeated:
                so_far.extend(value)
            elif isinstance(value, int):
                setattr(total, field.name, so_far + value)
            elif not so_far:
                setattr(total, field.name, value)
    return total


def locate(error: Exception, start: int) -> None:
    """Says on `error` how far a batch got."""
    if start:
        error.add_note(f"In the chunk that starts at item {start}. Earlier chunks succeeded.")
