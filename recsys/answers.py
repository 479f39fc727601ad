"""What a caller gets back.

`fallback` is empty for a normal answer, and otherwise says what was done instead. `reasons` and
`features` are filled only when a call asks to `explain`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from recsys.errors import RequestError

Decision = Literal["match", "review", "no_match", "unusable"]
ReplacementDecision = Literal["substitute", "ask", "refund"]


@dataclass(slots=True)
class Suggestion:
    """One ranked product."""

    product_id: str
    probability: float
    reasons: Sequence[str] = ()
    features: Mapping[str, float] | None = None


@dataclass(slots=True)
class Match:
    """The decision on one offer."""

    offer_id: str | None
    decision: Decision
    product_id: str | None  # only for "match"
    candidate_id: str | None  # the best candidate, whatever the decision
    probability: float
    reason: str
    candidates: Sequence[Suggestion] = ()
    fallback: str = ""
    reason_code: str = ""  # `reason` for programs
    error: RequestError | None = None  # with the decision "unusable", if a field is invalid


@dataclass(slots=True)
class Substitute:
    """One replacement for a source product."""

    product_id: str
    probability: float
    price_difference: float | None  # one unit of this less one of the source, at the retailer
    costs_more: bool  # markedly, for the suggested quantity
    quantity: int  # units that make up the ordered amount
    decision: ReplacementDecision = "ask"  # "substitute" may be sent without asking the shopper
    reason: str = ""  # why it may not
    changes: Sequence[str] = ()  # how it differs from the source, in words for the shopper
    reasons: Sequence[str] = ()
    features: Mapping[str, float] | None = None


@dataclass(slots=True)
class Waiver:
    """What a request would get with these among its `waived_needs`."""

    waived_needs: Sequence[str]
    product_id: str


@dataclass(slots=True)
class Replacements:
    """Ranked substitutes. A request that cannot be answered has none, and an `error`."""

    substitutes: Sequence[Substitute] = ()
    calibrated: bool = False
    fallback: str = ""
    error: RequestError | None = None
    decision: ReplacementDecision = "refund"  # that of the first substitute, if there is one
    reason: str = ""  # likewise, or else which rule emptied the list
    waiver: Waiver | None = None  # for an empty list


@dataclass(slots=True)
class Judgement:
    """Whether one item may replace a source. A pair that cannot be judged has only an `error`."""

    allowed: bool = False
    substitute: Substitute | None = None  # if it is not allowed: "refund", why, and probability 0
    waived_needs: Sequence[str] = ()  # those that would allow it
    calibrated: bool = False
    fallback: str = ""
    error: RequestError | None = None


@dataclass(slots=True)
class Completion:
    """What to add to a set next. A request that cannot be answered has an `error`."""

    suggestions: Sequence[Suggestion] = ()
    unknown_ids: Sequence[str] = ()
    fallback: str = ""
    error: RequestError | None = None


@dataclass(slots=True)
class FilledSet:
    """One pre-filled set: its locked items, then those added, in the order they were chosen."""

    locked_ids: Sequence[str]
    added: Sequence[Suggestion]
    total_price: float | None  # None when an item has no price
    unmet: Sequence[str] = ()  # each limit that kept the set short, in words


@dataclass(slots=True)
class Prefill:
    """Distinct pre-filled sets."""

    sets: Sequence[FilledSet]
    unknown_ids: Sequence[str] = ()
    fallback: str = ""


@dataclass(slots=True)
class SetScore:
    """How well a set hangs together."""

    log_likelihood: float
    least_fitting_id: str | None
    items: Sequence[Suggestion] = ()  # each item's probability given the others
    unknown_ids: Sequence[str] = ()
