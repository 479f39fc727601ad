"""A simulated shop: its five tables, and the truth behind them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from recsys.errors import RequestError, UnknownIdError
from recsys.simulator.catalog import make_catalog
from recsys.simulator.draws import NONE
from recsys.simulator.impressions import make_impressions
from recsys.simulator.market import Market
from recsys.simulator.offers import make_offers
from recsys.simulator.sets import make_sets
from recsys.simulator.vocabulary import SEASONS, retailer_names

_TABLES = ("products", "offers", "impressions", "assortment", "sets")


@dataclass(frozen=True, eq=False)
class Shop:
    """Made by `simulate`. The tables have the columns that training reads."""

    products: pl.DataFrame
    offers: pl.DataFrame
    impressions: pl.DataFrame
    assortment: pl.DataFrame
    sets: pl.DataFrame
    _market: Market = field(repr=False)

    def write(self, folder: str | Path) -> None:
        """Write each table as a CSV file, with lists joined by "|"."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        lists = pl.col(pl.List(pl.String)).list.join("|").replace("", None)
        for name in _TABLES:
            getattr(self, name).with_columns(lists).write_csv(
                Path(folder) / f"{name}.csv", datetime_format="%Y-%m-%dT%H:%M:%S"
            )

    def approval_probability(self, pairs: pl.DataFrame) -> np.ndarray:
        """The true chance that each `candidate_id` is approved in place of its `source_id`.

        Where `retailer_id`, `client_id` or `cart_ids` is missing or null, it has no effect.
        """
        market, products = self._market, self._market.catalog.listed["product_id"]
        carts = _optional(pairs, "cart_ids", pl.List(pl.String)).list.drop_nulls()
        _numbers(carts.explode(), products)  # names an unknown id
        return market.approval_probability(
            _numbers(_required(pairs, "source_id"), products),
            _numbers(_required(pairs, "candidate_id"), products),
            _numbers(_optional(pairs, "retailer_id", pl.String()), market.retailers.ids),
            _numbers(_optional(pairs, "client_id", pl.String()), market.clients.ids),
            carts.cast(pl.List(pl.Enum(products))).to_physical().cast(pl.List(pl.Int64)),
        )

    def keep_probability(self, items: pl.DataFrame) -> np.ndarray:
        """The true chance that each `client_id` keeps a `product_id` that is sent in a `season`.

        This is for an item that they did not ask for, unless a `requested` column says they did.
        """
        market = self._market
        return market.keep_probability(
            _numbers(_optional(items, "client_id", pl.String()), market.clients.ids),
            _numbers(_required(items, "product_id"), market.catalog.listed["product_id"]),
            _numbers(_optional(items, "season", pl.String()), pl.Series(SEASONS)),
            _optional(items, "requested", pl.Boolean()).fill_null(False).to_numpy(),
        )


def simulate(
    products: int = 600,
    offers: int = 3000,
    events: int = 8000,
    sets: int = 6000,
    retailers: int = 4,
    clients: int = 400,
    seed: int = 0,
) -> Shop:
    """Invent a shop. The same arguments give the same shop, and any count may be 0."""
    arguments = {
        "products": products,
        "offers": offers,
        "events": events,
        "sets": sets,
        "retailers": retailers,
        "clients": clients,
        "seed": seed,
    }
    for name, value in arguments.items():
        if value < 0:
            raise RequestError(name, f"must be 0 or more, not {value}")

    # A stream for each table, so that asking for more offers leaves the sets as they were.
    for_market, for_offers, for_events, for_sets = np.random.default_rng(seed).spawn(4)
    names = retailer_names(retailers)
    catalog = make_catalog(products, names, for_market)
    market = Market(catalog, names, clients, for_market)
    return Shop(
        products=catalog.products(),
        offers=make_offers(catalog, offers, for_offers),
        impressions=make_impressions(market, events, for_events),
        assortment=market.retailers.assortment(catalog),
        sets=make_sets(market, sets, for_sets),
        _market=market,
    )


def _required(frame: pl.DataFrame, column: str) -> pl.Series:
    if column not in frame.columns or frame[column].has_nulls():
        raise RequestError(column, "every row needs one")
    return frame[column].cast(pl.String)


def _optional(frame: pl.DataFrame, column: str, dtype: pl.DataType) -> pl.Series:
    if column in frame.columns:
        return frame[column].cast(dtype)
    return pl.Series(column, dtype=dtype).extend_constant(None, frame.height)


def _numbers(values: pl.Series, known: pl.Series) -> np.ndarray:
    """The place of each value among the known ones; NONE for a null."""
    numbers = values.cast(pl.Enum(known), strict=False)
    unknown = values.filter(numbers.is_null() & values.is_not_null())
    if len(unknown):
        raise UnknownIdError(values.name, f"the simulated shop has no {unknown[0]!r}")
    return numbers.to_physical().cast(pl.Int64).fill_null(NONE).to_numpy()
