"""Live changes, which overlay a loaded bundle in memory. Times are seconds since the epoch."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recsys.requests import Offer


@dataclass(slots=True)
class UpsertProduct:
    """Add a product or replace it whole. `fields` is a row of the products table."""

    fields: Mapping[str, Any]
    added: float | None = None  # when it joined the catalog, if that was live


@dataclass(slots=True)
class DeleteProduct:
    """Remove a product from every answer."""

    product_id: str


@dataclass(slots=True)
class Availability:
    """Stock and price at one retailer, or at all of them when none is named."""

    product_id: str
    available: bool
    retailer_id: str | None = None
    price: float | None = None  # None leaves the price as it is


@dataclass(slots=True)
class ReplacementFeedback:
    """A customer approved or refused a substitute."""

    source_id: str
    candidate_id: str
    approved: bool
    retailer_id: str | None = None
    client_id: str | None = None
    event_id: str | None = None
    timestamp: float | None = None
    cart_ids: Sequence[str] = ()  # the rest of the order; unknown products are skipped
    bundle_id: str | None = None  # of the answer that was shown
    rank: int | None = None  # in that answer, from 1


@dataclass(slots=True)
class MatchFeedback:
    """A reviewer confirmed or rejected a match. Confirming no product says that there is none."""

    offer: Offer
    product_id: str | None
    confirmed: bool
    timestamp: float | None = None
    bundle_id: str | None = None  # of the answer that was shown
    rank: int | None = None  # in that answer, from 1


@dataclass(slots=True)
class SetFeedback:
    """A set was sent or bought."""

    set_id: str
    product_ids: Sequence[str]
    kept_ids: Sequence[str] | None = None  # None when the outcome is not known
    client_id: str | None = None
    context: Mapping[str, str] = field(default_factory=dict)
    timestamp: float | None = None
    bundle_id: str | None = None  # of the answer that was shown
    rank: int | None = None  # in that answer, from 1


@dataclass(slots=True)
class ForgetClient:
    """Erase what the model knows of one client."""

    client_id: str  # or its `client_digest`, which is all that an archive keeps


class ClientDigest(str):
    """Stands for a client's id where the id itself must not be kept.

    Its two parts are the hashes under which bundles of format 1 filed a client.
    """

    @property
    def blake2b(self) -> int:
        """The id's BLAKE2b of 7 bytes."""
        return int(self[:-8], 16)

    @property
    def crc32(self) -> int:
        """The id's CRC-32."""
        return int(self[-8:], 16)


def client_digest(client_id: str) -> ClientDigest:
    """The same for an id and for its digest, so whatever is keyed on it can be erased by either."""
    if isinstance(client_id, ClientDigest):
        return client_id
    text = client_id.encode(errors="replace")
    digest = hashlib.blake2b(text, digest_size=7).hexdigest()
    return ClientDigest(f"{digest}{zlib.crc32(text):08x}")


Feedback = ReplacementFeedback | MatchFeedback | SetFeedback
Change = UpsertProduct | DeleteProduct | Availability | Feedback | ForgetClient
