"""Out-of-stock events: the substitutes that were shown, and which of them were approved."""

import numpy as np
import polars as pl

from recsys.simulator.draws import NONE, Shelves, moments, numbered, take, weighted
from recsys.simulator.market import Market
from recsys.simulator.sets import draw_sets, seasons_of

_USUAL_RETAILER = 0.8
_TRIES = 8  # draws per event, of which the first few different ones are shown
_PARTNER_IN_CART = 0.5


def make_impressions(market: Market, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Each event is one product missing from a basket, whose other products are the cart."""
    count = count if len(market.catalog) > 1 else 0
    timestamp = moments(count, rng)
    client = weighted(market.clients.activity, count, rng)
    retailer = _draw_retailers(market, client, rng)
    stock = _Stock(market)

    event, product = draw_sets(market, client, seasons_of(timestamp), rng)
    product = stock.nearest(retailer[event], product, rng)
    basket = pl.DataFrame({"event": event, "product": product}).filter(pl.col("product") != NONE)
    sources = basket.unique("event", keep="first", maintain_order=True).rename(
        {"product": "source"}
    )
    shown = _draw_options(stock, sources, retailer, rng)
    carts = _carts(market, stock, basket, shown, retailer, rng)
    shown = shown.join(carts, on="event", how="left", maintain_order="left")

    event, source, candidate = (shown[name].to_numpy() for name in ("event", "source", "candidate"))
    probability = market.approval_probability(
        source, candidate, retailer[event], client[event], shown["cart"]
    )
    ids = market.catalog.listed["product_id"]
    return pl.DataFrame(
        {
            "source_id": take(ids, source),
            "candidate_id": take(ids, candidate),
            "approved": rng.random(len(event)) < probability,
            "retailer_id": take(market.retailers.ids, retailer[event]),
            "client_id": take(market.clients.ids, client[event]),
            "event_id": take(numbered("E", count), event),
            "timestamp": timestamp.gather(event),
            "cart_ids": shown["cart_ids"].fill_null([]),
        }
    )


class _Stock:
    """Draws from what a retailer sells. Without retailers, NONE sells everything."""

    def __init__(self, market: Market) -> None:
        self.catalog = market.catalog
        stocked = market.retailers.stocked
        self._stocked = stocked if len(stocked) else np.full((1, len(self.catalog)), True)
        retailer, self._product = np.nonzero(self._stocked)
        weights = np.sqrt(self.catalog["popularity"][self._product])
        self._shelves = {
            trait: Shelves(self._key(retailer, self._product, trait), weights)
            for trait in ("kind", "aisle", "brand_number")
        }

    def has(self, retailer: np.ndarray, product: np.ndarray) -> np.ndarray:
        return self._stocked[retailer, product]

    def sharing(
        self, trait: str, retailer: np.ndarray, product: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A stocked product that shares this trait with each product, or NONE."""
        rows = self._shelves[trait].draw(self._key(retailer, product, trait), rng)
        return np.append(self._product, NONE)[rows]

    def nearest(
        self, retailer: np.ndarray, product: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return np.where(
            self.has(retailer, product), product, self.sharing("kind", retailer, product, rng)
        )

    def _key(self, retailer: np.ndarray, product: np.ndarray, trait: str) -> np.ndarray:
        return self.catalog[trait][product] * len(self._stocked) + np.maximum(retailer, 0)


def _draw_retailers(market: Market, client: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sizes = market.retailers.stocked.sum(axis=1)
    usual = weighted(sizes, len(market.clients.habit), rng)[client]
    habitual = (client != NONE) & (rng.random(len(client)) < _USUAL_RETAILER)
    return np.where(habitual, usual, weighted(sizes, len(client), rng))


def _draw_options(
    stock: _Stock, sources: pl.DataFrame, retailer: np.ndarray, rng: np.random.Generator
) -> pl.DataFrame:
    """Two to four options per event: mostly of the source's kind, else its brand or its aisle."""
    event, source = (np.repeat(sources[name].to_numpy(), _TRIES) for name in ("event", "source"))
    traits = rng.choice(3, len(event), p=[0.75, 0.15, 0.1])
    candidate = np.full(len(event), NONE)
    for number, trait in enumerate(("kind", "brand_number", "aisle")):
        rows = traits == number
        candidate[rows] = stock.sharing(trait, retailer[event[rows]], source[rows], rng)
    wanted = rng.integers(2, 5, size=len(retailer))[event]
    return (
        pl.DataFrame({"event": event, "source": source, "candidate": candidate, "wanted": wanted})
        .filter(pl.col("candidate") != NONE, pl.col("candidate") != pl.col("source"))
        .unique(["event", "candidate"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("event") < pl.col("wanted"))
    )


def _carts(
    market: Market,
    stock: _Stock,
    basket: pl.DataFrame,
    shown: pl.DataFrame,
    retailer: np.ndarray,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """The rest of each basket. Some also hold the partner of an option, so that it can matter."""
    last = shown.unique("event", keep="last", maintain_order=True)
    event, partner = last["event"].to_numpy(), market.partners[last["candidate"].to_numpy()]
    added = (partner != NONE) & stock.has(retailer[event], partner)
    added &= rng.random(len(event)) < _PARTNER_IN_CART
    items = pl.concat([basket, pl.DataFrame({"event": event[added], "product": partner[added]})])
    for column in ("source", "candidate"):
        items = items.join(
            shown.select("event", product=column),
            on=["event", "product"],
            how="anti",
            maintain_order="left",
        )
    items = items.unique(maintain_order=True)
    ids = take(market.catalog.listed["product_id"], items["product"].to_numpy())
    return items.with_columns(cart_ids=ids).group_by("event").agg("cart_ids", cart="product")
