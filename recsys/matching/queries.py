"""Offers as the engine's queries."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from recsys.catalog.columns import TableColumns
from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged
from recsys.compute.hashing import NameCodes
from recsys.engine.batches import Queries
from recsys.facts.reader import FactReader
from recsys.facts.tokens import terms_of
from recsys.limits import (
    MAX_DESCRIPTION_LENGTH,
    MAX_TEXT_LENGTH,
    listed,
    price,
    short_text,
    whole_number,
)
from recsys.requests import Offer
from recsys.tables.schema import known_columns

OFFER_FIELDS = tuple(field.name for field in fields(Offer) if field.name != "attributes")
OFFER_SCHEMA = {
    each.name: each.dtype for each in known_columns("offers") if each.name in OFFER_FIELDS
}
OfferColumns = Mapping[str, Sequence[Any]]  # a list for each field of `Offer`, or column
_ALL_FIELDS = (*OFFER_FIELDS, "attributes")
_cells = attrgetter(*_ALL_FIELDS)
_MOST_ATTRIBUTES = 100
_MOST_PACKS = 1_000_000
_LONGEST = {name: MAX_TEXT_LENGTH for name, dtype in OFFER_SCHEMA.items() if dtype == pl.String}
_LONGEST["description"] = MAX_DESCRIPTION_LENGTH


@dataclass(kw_only=True)
class OfferQueries(Queries):
    """What matching's plugins get."""

    offers: OfferColumns
    texts: Ragged  # these three are as in `Facts`
    statements: Ragged
    quantities: Ragged
    names: NameCodes

    @classmethod
    def of(
        cls, offers: OfferColumns, shelf: Shelf, names: NameCodes, reader: FactReader
    ) -> "OfferQueries":
        """From a list for each field of `Offer`."""
        titles = [title and title[:MAX_TEXT_LENGTH] for title in offers["title"]]
        if any(given := offers.get("attributes", ())) and isinstance(given[0], Mapping):
            own = (name for name in reader.columns if name not in offers)
            offers = {**offers, **{name: [each.get(name) for each in given] for name in own}}
        columns = offers
        if any(offers["category"]):  # higher levels lump things with their accessories
            leaves = [path and path.rpartition(">")[2] for path in offers["category"]]
            columns = ChainMap({"category": leaves}, offers)  # type: ignore[arg-type]
        facts, nothing = reader.read(titles, columns), Ragged.empty(len(titles))
        return cls(
            items=nothing,
            excluded=nothing,
            shelf=shelf,
            offers=offers,
            texts=facts.texts,
            statements=facts.statements,
            quantities=facts.quantities,
            names=names,
        )

    @property
    def terms(self) -> Ragged:
        """The hashed words and 4-grams of each text."""
        return self.once("terms", lambda _: terms_of(self.texts))

    @property
    def merchants(self) -> np.ndarray:
        """The code of each offer's merchant; 0 where none is named."""
        return self.once("merchants", lambda _: self.names.codes(self.offers["merchant_id"]))

    @property
    def prices(self) -> np.ndarray:
        """The sale price, or else the price. NaN is unknown."""
        return self.once("prices", lambda _: _prices(self.offers))


def check_offer(offer: Offer) -> None:
    """Raise a `RequestError` if a field is out of range."""
    price("price", offer.price)
    price("sale_price", offer.sale_price)
    whole_number("multipack", offer.multipack or 0, _MOST_PACKS, least=0)
    for name, longest in _LONGEST.items():
        if text := getattr(offer, name):
            short_text(name, text, longest)
    for name in listed("attributes", offer.attributes, _MOST_ATTRIBUTES):
        short_text(f"attributes[{name[:80]}]", offer.attributes[name], MAX_DESCRIPTION_LENGTH)


def columns_of_offers(offers: Sequence[Offer]) -> OfferColumns:
    """A list for each field."""
    cells = zip(*map(_cells, offers), strict=True) if offers else [()] * len(_ALL_FIELDS)
    return dict(zip(_ALL_FIELDS, map(list, cells), strict=True))


def columns_of_table(offers: pl.DataFrame) -> OfferColumns:
    """A list for each column."""
    return TableColumns(offers)


def _prices(offers: OfferColumns) -> np.ndarray:
    prices = offers["price"]
    if any(offers["sale_price"]):
        prices = [sale or price for sale, price in zip(offers["sale_price"], prices, strict=True)]
    return np.array(prices, np.float64)
