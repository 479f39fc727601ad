"""The retailers and clients, and the true probabilities with which they approve and keep."""

import numpy as np
import polars as pl

from recsys.simulator.catalog import STYLES, Catalog
from recsys.simulator.draws import NONE, numbered, shelf_prices, take
from recsys.simulator.vocabulary import SEASONS

KEPT_WHEN_REQUESTED = 0.96


class Retailers:
    """The last row of each array is for no retailer, so that NONE indexes it."""

    def __init__(self, names: list[str], catalog: Catalog, rng: np.random.Generator) -> None:
        count, shape = len(names), (len(names), len(catalog))
        self.ids = pl.Series([name.lower() for name in names], dtype=pl.String)
        self.store_brand_taste = np.append(np.resize([-1.5, 1.8, -0.8, 1.2], count), 0.0)
        self.premium_taste = np.append(np.resize([0.5, -1.0, 1.0, -0.5], count), 0.0)

        levels = np.resize([1.0, 0.9, 1.12, 0.97], count)[:, None]
        prices = shelf_prices(catalog["price"] * levels * rng.lognormal(0, 0.04, shape))
        self.prices = np.vstack([prices, catalog["price"]])

        carried = rng.random(shape) < np.linspace(1.0, 0.5, count)[:, None]
        owned = catalog["owner"] == np.arange(count)[:, None]
        self.stocked = np.where(catalog["store_brand"], owned, carried)

    def assortment(self, catalog: Catalog) -> pl.DataFrame:
        """The assortment table: what each retailer stocks, and its price there."""
        retailer, product = np.nonzero(self.stocked)
        return pl.DataFrame(
            {
                "retailer_id": take(self.ids, retailer),
                "product_id": take(catalog.listed["product_id"], product),
                "price": self.prices[retailer, product],
            }
        ).sort("retailer_id", "product_id")


class Clients:
    """The last row of each trait is for an anonymous client, so that NONE indexes it."""

    def __init__(self, count: int, catalog: Catalog, rng: np.random.Generator) -> None:
        self.ids = numbered("C", count)
        self.activity = rng.lognormal(0, 0.7, count)
        self.loyalty = np.append(rng.uniform(1.0, 2.6, count), 0.0)
        self.price_sensitivity = np.append(rng.lognormal(-0.2, 0.7, count), 1.0)
        self.style = np.append(rng.integers(STYLES, size=count), NONE)
        self.habit = rng.integers(2**30, size=count + 1)  # picks their usual shop, theme and size

        aisles = len({kind.aisle for kind in catalog.kinds})
        brands = np.ones(aisles)
        np.maximum.at(brands, catalog["aisle"], catalog["brand_rank"] + 1)
        # The brand rank of their favourite in each aisle: the better known, the likelier.
        self.favourite = ((brands + 1) ** rng.random((count + 1, aisles))).astype(np.int32) - 1


class Market:
    """Products, retailers and clients are given by row number."""

    def __init__(
        self, catalog: Catalog, retailers: list[str], clients: int, rng: np.random.Generator
    ) -> None:
        self.catalog = catalog
        self.retailers = Retailers(retailers, catalog, rng)
        self.clients = Clients(clients, catalog, rng)
        self.partners = catalog.partners()

    def approval_probability(
        self,
        source: np.ndarray,
        candidate: np.ndarray,
        retailer: np.ndarray,
        client: np.ndarray,
        carts: pl.Series,
    ) -> np.ndarray:
        """The true chance that each client accepts the candidate for the source."""
        prices = self.retailers.prices
        price_rise = np.log(prices[retailer, candidate] / prices[retailer, source])
        premium = self.catalog["style"][candidate] == STYLES - 1
        return _sigmoid(
            self._likeness(source, candidate)
            + 0.3 * self.catalog["appeal"][candidate]
            - 1.5 * self.clients.price_sensitivity[client] * np.maximum(price_rise, 0)
            + self.retailers.store_brand_taste[retailer] * self.catalog["store_brand"][candidate]
            + self.retailers.premium_taste[retailer] * premium
            + self._fondness(client, candidate)
            + self._fit_with_cart(candidate, carts)
        )

    def keep_probability(
        self, client: np.ndarray, product: np.ndarray, season: np.ndarray, requested: np.ndarray
    ) -> np.ndarray:
        """The true chance that each client keeps the product."""
        unasked = _sigmoid(
            0.1
            + 1.0 * self.catalog["appeal"][product]
            - 1.5 * self.clients.price_sensitivity[client] * np.log(self.catalog["markup"][product])
            + 0.7 * self._fondness(client, product)
            - 4.0 * self.out_of_season(self.catalog["kind"][product], season)
        )
        return np.where(requested, KEPT_WHEN_REQUESTED, unasked)

    def out_of_season(self, kind: np.ndarray, season: np.ndarray) -> np.ndarray:
        """Whether it is the opposite of the kind's season. Spring and autumn suit everything."""
        opposites = [
            (SEASONS.index(each.season) + 2) % len(SEASONS) if each.season else NONE
            for each in self.catalog.kinds
        ]
        return (np.array(opposites)[kind] == season) & (season != NONE)

    def _likeness(self, source: np.ndarray, candidate: np.ndarray) -> np.ndarray:
        def same(trait: str) -> np.ndarray:
            return self.catalog[trait][source] == self.catalog[trait][candidate]

        amount, needs, alcoholic = (self.catalog[name] for name in ("amount", "needs", "alcoholic"))
        within_kind = 1.2 * same("variant_number") - np.abs(
            np.log(amount[candidate] / amount[source])
        )
        unsafe = (needs[source] & ~needs[candidate] != 0) | (
            alcoholic[candidate] & ~alcoholic[source]
        )
        return (
            np.select([same("kind"), same("aisle")], [within_kind - 0.2, -3.0], -6.0)
            + 0.6 * same("brand_number")
            - 4.0 * unsafe
        )

    def _fondness(self, client: np.ndarray, product: np.ndarray) -> np.ndarray:
        favourite = self.clients.favourite[client, self.catalog["aisle"][product]]
        loyal = self.catalog["brand_rank"][product] == favourite
        own_style = self.catalog["style"][product] == self.clients.style[client]
        return self.clients.loyalty[client] * (loyal - 0.25) + np.where(
            client == NONE, 0.0, own_style - 1 / STYLES
        )

    def _fit_with_cart(self, candidate: np.ndarray, carts: pl.Series) -> np.ndarray:
        """The same two ties that hold a simulated set together: partners, and a shared style."""
        sizes = carts.list.len().fill_null(0).to_numpy().astype(np.int64)
        row = np.repeat(np.arange(len(candidate)), sizes)
        item = carts.explode().drop_nulls().to_numpy()
        option, style = candidate[row], self.catalog["style"]
        paired = (self.partners[item] == option) | (self.partners[option] == item)
        has_partner = np.bincount(row, paired, len(candidate)) > 0
        agreement = np.bincount(row, (style[item] == style[option]) - 1 / STYLES, len(candidate))
        return 2.0 * has_partner + 2.0 * agreement / np.maximum(sizes, 1)


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logit / 2)
