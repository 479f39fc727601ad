"""The largest inputs that are answered, and the checks that every kind of request shares.

Each limit is well above what a shop brings. Each check returns its value or names the `field`.
"""

import math
from collections.abc import Sized
from typing import TypeVar

from recsys.errors import RequestError

Values = TypeVar("Values", bound=Sized)

MAX_TEXT_LENGTH = 2_000  # characters of a title, name or id
MAX_DESCRIPTION_LENGTH = 100_000
MAX_LIST_LENGTH = 5_000  # ids in a set, a cart or a list of exclusions
MAX_LIMIT = 1_000  # ranked products in one answer
MAX_FILLED_SIZE = 100  # items in a pre-filled or scored set
MAX_FILLED_SETS = 20
# A price is 0 or in this range, so that sums and ratios of prices fit a 32-bit float.
MIN_AMOUNT, MAX_AMOUNT = 1e-9, 1e15


def whole_number(field: str, value: int, most: int, least: int = 1) -> int:
    """A count within its range."""
    if not (hasattr(value, "__index__") and least <= value <= most):
        raise RequestError(field, f"must be a whole number from {least} to {most:,}")
    return int(value)


def amount(field: str, value: float) -> float:
    """A finite number that is not negative."""
    if not 0 <= value < math.inf:
        raise RequestError(field, f"must be a finite number that is not negative, not {value}")
    return value


def price(field: str, value: float | None) -> float | None:
    """A price, which may be unknown."""
    if value and not MIN_AMOUNT <= value <= MAX_AMOUNT:
        raise RequestError(field, f"must be 0, or from {MIN_AMOUNT:g} to {MAX_AMOUNT:g}")
    return value


def listed(field: str, values: Values, most: int = MAX_LIST_LENGTH) -> Values:
    """A list or map that is not too long."""
    if isinstance(values, str):
        raise RequestError(field, "must be a list, not one piece of text")
    if len(values) > most:
        raise RequestError(field, f"may have at most {most:,} items, not {len(values):,}")
    return values


def short_text(field: str, text: str | None, most: int = MAX_TEXT_LENGTH) -> str | None:
    """Text that is not too long."""
    if text and len(text) > most:
        raise RequestError(field, f"may have at most {most:,} characters, not {len(text):,}")
    return text
