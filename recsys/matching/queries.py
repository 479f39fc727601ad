"""Offers as the engine's queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl

from recsys.catalog.products import full_name
from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged
from recsys.compute.hashing import NameCodes
from recsys.engine.batches import Queries
from recsys.facts.normalise import normalise_all
from recsys.facts.quantities import quantities_of
from recsys.facts.tokens import terms_of
from recsys.limits import MAX_DESCRIPTION_LENGTH, MAX_TEXT_LENGTH, price, short_text
from recsys.requests import Offer

OFFER_FIELDS = tuple(field.name for field in fields(Offer))
OFFER_SCHEMA = {name: pl.Float64() if name == "price" else pl.String() for name in OFFER_FIELDS}
OfferColumns = Mapping[str, Sequence[Any]]  # a list for each field of `Offer`
_LONGEST = {name: MAX_TEXT_LENGTH for name, dtype in OFFER_SCHEMA.items() if dtype == pl.String}
_LONGEST["description"] = MAX_DESCRIPTION_LENGTH


@dataclass(kw_only=True)
class OfferQueries(Queries):
    """What matching's plugins get."""

    offers: OfferColumns
    texts: Ragged  # brand and title, normalised
    names: NameCodes

    @classmethod
    def of(cls, offers: OfferColumns, shelf: Shelf, names: NameCodes) -> "OfferQueries":
        """From a list for each field of `Offer`."""
        titles = [title and title[:MAX_TEXT_LENGTH] for title in offers["title"]]
        if any(offers["brand"]):
            titles = list(map(_branded, titles, offers["brand"]))
        nothing, texts = Ragged.empty(len(titles)), normalise_all(titles)
        return cls(
            items=nothing, excluded=nothing, shelf=shelf, offers=offers, texts=texts, names=names
        )

    @property
    def terms(self) -> Ragged:
        """The hashed words and 4-grams of each text."""
        return self.once("terms", lambda _: terms_of(self.texts))

    @property
    def quantities(self) -> Ragged:
        """The amounts that each text states, as `quantities_of` gives them."""
        return self.once("quantities", lambda _: quantities_of(self.texts))

    @property
    def merchants(self) -> np.ndarray:
        """The code of each offer's merchant; 0 where none is named."""
        return self.once("merchants", lambda _: self.names.codes(self.offers["merchant_id"]))

    @property
    def prices(self) -> np.ndarray:
        """NaN is unknown."""
        return self.once("prices", lambda _: np.array(self.offers["price"], np.float64))


def check_offer(offer: Offer) -> None:
    """Raise a `RequestError` if a field is out of range."""
    price("price", offer.price)
    for name, longest in _LONGEST.items():
        short_text(name, getattr(offer, name), longest)


def columns_of_offers(offers: Sequence[Offer]) -> OfferColumns:
    """A list for each field."""
    return {name: [getattr(offer, name) for offer in offers] for name in OFFER_FIELDS}


def columns_of_table(offers: pl.DataFrame) -> OfferColumns:
    """A list for each column that is a field of `Offer`."""
    return {name: offers[name].to_list() for name in OFFER_FIELDS}


def _branded(title: str | None, brand: str | None) -> str | None:
    """A brand alone says nothing of which product is meant."""
    return full_name(title, brand) if title and any(map(str.isalnum, title)) else None
