"""Requests, checked and turned into the engine's queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged
from recsys.engine.batches import Queries
from recsys.errors import RequestError
from recsys.limits import (
    MAX_FILLED_SETS,
    MAX_FILLED_SIZE,
    MAX_LIMIT,
    amount,
    listed,
    short_text,
    whole_number,
)
from recsys.requests import PrefillRequest, SetRequest
from recsys.tables import column_name

_key = lru_cache(maxsize=1024)(column_name)


@dataclass(kw_only=True)
class SetQueries(Queries):
    """Partial sets. Each one's `items` are distinct and sorted, and are `excluded` too."""

    clients: Sequence[str | None]
    contexts: Sequence[Mapping[str, str]]  # as `context_of` writes them


@dataclass(slots=True)
class Asked:
    """A checked request, in catalog rows."""

    request: SetRequest
    items: Sequence[int]
    excluded: Sequence[int]
    unknown_ids: list[str]
    context: dict[str, str]

    @classmethod
    def of(cls, request: SetRequest, catalog: Catalog) -> "Asked":
        """Check a request, and look its products up."""
        check_set(request)
        items, unknown_ids = catalog.split_known(request.product_ids)
        excluded, _ = catalog.split_known(request.excluded_ids)
        context = context_of({"retailer_id": request.retailer_id, **request.context})
        return cls(request, items, excluded, unknown_ids, context)

    def with_items(self, items: Sequence[int]) -> "Asked":
        """The same request about other items, with nothing excluded."""
        return Asked(self.request, items, (), self.unknown_ids, self.context)


def queries_of(asked: Sequence[Asked], shelf: Shelf) -> SetQueries:
    """Checked requests as one batch at one shelf."""
    excluded = items = Ragged.from_lists([sorted(each.items) for each in asked])
    if any(each.excluded for each in asked):
        excluded = Ragged.from_lists([[*each.items, *each.excluded] for each in asked])
    return SetQueries(
        items=items,
        excluded=excluded,
        shelf=shelf,
        clients=[each.request.client_id for each in asked],
        contexts=[each.context for each in asked],
    )


def context_of(given: Mapping[str, object]) -> dict[str, str]:
    """Context in one spelling: keys as columns are named, values in lower case, none empty."""
    context = {}
    for key, value in given.items():
        text = "" if value is None else str(value).strip().lower()
        if text:
            context[_key(key)] = text
    return context


def check_set(request: SetRequest) -> None:
    """Raise a `RequestError` if a field is out of range."""
    listed("product_ids", request.product_ids)
    listed("excluded_ids", request.excluded_ids)
    listed("context", request.context)
    listed("keep_probabilities", request.keep_probabilities)
    short_text("client_id", request.client_id)
    short_text("retailer_id", request.retailer_id)
    amount("nudge", request.nudge)
    if not all(0 <= chance <= 1 for chance in request.keep_probabilities.values()):
        raise RequestError("keep_probabilities", "each must be from 0 to 1")


def check_limit(limit: int) -> None:
    """Raise a `RequestError` unless this many suggestions can be given."""
    whole_number("limit", limit, MAX_LIMIT)


def check_prefill(request: PrefillRequest) -> None:
    """Raise a `RequestError` if a field is out of range."""
    check_set(request.start)
    whole_number("size", request.size, MAX_FILLED_SIZE)
    whole_number("count", request.count, MAX_FILLED_SETS)
    whole_number("seed", request.seed, 2**63 - 1, least=0)
    amount("temperature", request.temperature)
    if request.budget is not None:
        amount("budget", request.budget)
    if request.max_per_category is not None:
        whole_number("max_per_category", request.max_per_category, 2**31 - 1, least=0)
    listed("category_limits", request.category_limits, 100)
    for limit in request.category_limits.values():
        whole_number("category_limits", limit, 2**31 - 1, least=0)
