"""Refusing requests that make no sense."""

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


def check_set(request: SetRequest) -> None:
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
    whole_number("limit", limit, MAX_LIMIT)


def check_prefill(request: PrefillRequest) -> None:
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
