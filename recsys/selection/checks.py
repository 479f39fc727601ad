"""Refusing requests that make no sense."""

import math
from collections.abc import Sized

from recsys.errors import RequestError
from recsys.limits import MAX_FILLED_SETS, MAX_FILLED_SIZE, MAX_LIMIT, MAX_LIST_LENGTH
from recsys.requests import PrefillRequest, SetRequest


def check_set(request: SetRequest) -> None:
    _check_length("product_ids", request.product_ids)
    _check_length("excluded_ids", request.excluded_ids)
    _check_length("context", request.context)
    _check_length("keep_probabilities", request.keep_probabilities)
    _check_amount("nudge", request.nudge)
    if not all(0 <= chance <= 1 for chance in request.keep_probabilities.values()):
        raise RequestError("keep_probabilities", "each must be from 0 to 1")


def check_limit(limit: int) -> None:
    _check_whole("limit", limit, 1, MAX_LIMIT)


def check_prefill(request: PrefillRequest) -> None:
    check_set(request.start)
    _check_whole("size", request.size, 1, MAX_FILLED_SIZE)
    _check_whole("count", request.count, 1, MAX_FILLED_SETS)
    _check_whole("seed", request.seed, 0, 2**63 - 1)
    _check_amount("temperature", request.temperature)
    if request.budget is not None:
        _check_amount("budget", request.budget)
    if request.max_per_category is not None:
        _check_whole("max_per_category", request.max_per_category, 0, 2**31 - 1)
    _check_length("category_limits", request.category_limits, 100)
    for limit in request.category_limits.values():
        _check_whole("category_limits", limit, 0, 2**31 - 1)


def _check_length(field: str, values: Sized, most: int = MAX_LIST_LENGTH) -> None:
    if isinstance(values, str):
        raise RequestError(field, "must be a list, not one piece of text")
    if len(values) > most:
        raise RequestError(field, f"may have at most {most:,} entries, not {len(values):,}")


def _check_amount(field: str, value: float) -> None:
    if not 0 <= value < math.inf:
        raise RequestError(field, f"must be a number that is not negative, not {value}")


def _check_whole(field: str, value: int, least: int, most: int) -> None:
    if not (hasattr(value, "__index__") and least <= value <= most):
        raise RequestError(field, f"must be a whole number from {least} to {most:,}, not {value}")
