"""What a caller asks. Empty text and None both mean "not given"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(slots=True)
class Offer:
    """A merchant's listing, to be matched with a product."""

    title: str | None
    offer_id: str | None = None
    brand: str | None = None
    gtin: str | None = None
    mpn: str | None = None
    price: float | None = None
    currency: str | None = None
    description: str | None = None
    merchant_id: str | None = None
    sku: str | None = None
    size: str | None = None
    color: str | None = None
    condition: str | None = None
    gender: str | None = None
    age_group: str | None = None
    multipack: int | None = None  # identical products that the merchant has packed together
    is_bundle: bool | None = None  # whether other products come with it
    item_group_id: str | None = None
    category: str | None = None
    sale_price: float | None = None  # takes the place of `price`
    attributes: Mapping[str, str] = field(default_factory=dict)  # for facts of your own


@dataclass(slots=True)
class ReplacementRequest:
    """A product that is out of stock, and what is known of the order that it was in."""

    source_id: str
    retailer_id: str | None = None
    client_id: str | None = None
    limit: int = 10
    unavailable_ids: Sequence[str] = ()
    cart_ids: Sequence[str] = ()
    max_price_ratio: float | None = None
    needs: Sequence[str] = ()  # dietary needs to keep, beyond the source's own
    waived_needs: Sequence[str] = ()
    quantity: int = 1  # units of the source that were ordered
    min_probability: float | None = None  # the least for the decision "substitute"


@dataclass(slots=True)
class SetRequest:
    """A basket or outfit, to complete or to score."""

    product_ids: Sequence[str] = ()
    client_id: str | None = None
    retailer_id: str | None = None
    context: Mapping[str, str] = field(default_factory=dict)
    limit: int = 10
    excluded_ids: Sequence[str] = ()
    nudge: float = 0.0  # how hard to tilt towards what this client keeps
    keep_probabilities: Mapping[str, float] = field(default_factory=dict)  # the caller's own model


@dataclass(slots=True)
class PrefillRequest:
    """Whole sets to build around the locked items, which are `start.product_ids`."""

    start: SetRequest
    size: int
    category_limits: Mapping[str, int] = field(default_factory=dict)  # a path or a level's name
    max_per_category: int | None = None  # for every full category path
    budget: float | None = None  # for the whole set, locked items included
    count: int = 1
    temperature: float = 0.0  # 0 builds the best set; above 0 samples
    seed: int = 0
