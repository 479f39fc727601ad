"""What each merchant does to every offer: cutting its title short, and pricing it high or low."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    HashTable,
    OfferHistory,
    OfferQueries,
    Scorer,
    column_numbers,
    kernel,
    key_of,
    label_code,
    put,
    slot_of,
)

_LEVEL, _SPREAD = range(2)  # of the logarithm of offers' prices over their products'
_LEAST_PRICES = 5  # from which a level is learned
_USUAL_SPREAD = 0.3
_FINEST = 0.02  # prices that are nearer than this are as good as equal


class Habits(Scorer[OfferQueries, OfferHistory]):
    """Whether a title was cut short, and the price at its merchant's level, beside the rivals'.

    A level is learned for each two currencies too, so it needs no exchange rates.
    """

    name = "habits"
    pipelines = ("matching",)
    features = (
        "cut",
        "priced",
        "price_gap",
        "price_rise",
        "price_surprise",
        "price_lead",
        "same_price",
    )
    saved = ("cuts", "levels")
    derived = ("currencies",)

    def setup(self) -> None:
        self.cuts = HashTable(1, np.int32)  # by merchant: the length at which its titles end
        self.levels = HashTable(2)  # see `_level_key`
        self.currencies = np.zeros(0, np.int32)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.currencies = put(self.currencies, rows, _codes(products["currency"].to_list()))

    def fit(self, history: OfferHistory) -> None:
        self.cuts, self.levels = HashTable(1, np.int32), HashTable(2)
        cuts = history.title_cuts
        merchants = self.context.names.codes(cuts)
        self.cuts.add(_merchant_keys(merchants), np.array(list(cuts.values())).reshape(-1, 1))

        matches = np.flatnonzero(history.products >= 0)
        queries, products = history.queries(matches), history.products[matches]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.log(queries.prices / self.catalog.prices[products])
        currencies = (_codes(queries.offers["currency"]), self.currencies[products])
        keys = _level_keys(queries.merchants, *currencies)
        rows = pl.DataFrame({"key": keys.ravel(), "ratio": np.repeat(ratios, 2)})
        ratio = pl.col("ratio")
        levels = (
            rows.filter(ratio.is_finite(), pl.col("key") != 0)
            .group_by("key", maintain_order=True)
            .agg(level=ratio.median(), spread=(ratio - ratio.median()).abs().mean(), count=pl.len())
            .filter(pl.col("count") >= _LEAST_PRICES)
            .with_columns(pl.col("spread") + _USUAL_SPREAD * _LEAST_PRICES / pl.col("count"))
        )
        self.levels.add(levels["key"].to_numpy().copy(), levels["level", "spread"].to_numpy())

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        lengths = np.array([len(title or "") for title in queries.offers["title"]], np.int64)
        offers = (queries.merchants, lengths, queries.prices, _codes(queries.offers["currency"]))
        tables = (self.cuts.keys, self.cuts.rows, self.levels.keys, self.levels.rows)
        return _score(*candidates, offers, self.catalog.prices, self.currencies, tables)


_COLUMNS = column_numbers(Habits.features)


def _codes(currencies: Sequence[str | None]) -> np.ndarray:
    return np.fromiter(map(label_code, currencies), np.int32, len(currencies))


def _merchant_keys(merchants: np.ndarray) -> np.ndarray:
    return np.array([key_of(merchant, 0) for merchant in merchants], np.int64)


@kernel
def _level_key(merchant: int, currency: int, product_currency: int) -> int:
    """With 0 for the merchant, the level is that of all merchants."""
    return key_of(key_of(merchant, currency), product_currency)


@kernel
def _level_keys(merchants: np.ndarray, currencies: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    keys = np.zeros((len(merchants), 2), np.int64)
    for at, merchant in enumerate(merchants):
        keys[at, 0] = _level_key(0, currencies[at], theirs[at])
        keys[at, 1] = _level_key(merchant, currencies[at], theirs[at]) if merchant else 0
    return keys


@kernel
def _level(
    keys: np.ndarray, levels: np.ndarray, merchant: int, currency: int, product_currency: int
) -> tuple[float, float]:
    """The merchant's level and spread, or else everyone's. NaN between unknown currencies."""
    for owner in (merchant, 0):
        slot = slot_of(keys, _level_key(owner, currency, product_currency))
        if keys[slot]:
            return levels[slot, _LEVEL], levels[slot, _SPREAD]
    comparable = currency == product_currency or not currency or not product_currency
    return 0.0 if comparable else np.nan, _USUAL_SPREAD


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    offers: tuple,
    product_prices: np.ndarray,
    product_currencies: np.ndarray,
    tables: tuple,
) -> np.ndarray:
    (merchants, lengths, prices, currencies), (cut_keys, cuts, keys, levels) = offers, tables
    features = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(offsets) - 1):
        cut = cuts[slot_of(cut_keys, key_of(merchants[query], 0)), 0]
        nearest = second = np.inf
        for position in range(offsets[query], offsets[query + 1]):
            row, item = features[position], items[position]
            row[_COLUMNS.cut] = cut - 1 <= lengths[query] <= cut  # a last space is trimmed
            level, spread = _level(
                keys, levels, merchants[query], currencies[query], product_currencies[item]
            )
            row[_COLUMNS.priced] = prices[query] > 0 and product_prices[item] > 0 and level == level
            if row[_COLUMNS.priced]:
                rise = np.log(prices[query] / product_prices[item]) - level
                row[_COLUMNS.price_gap] = gap = np.log(min(abs(rise), 3) + _FINEST)
                row[_COLUMNS.price_rise] = min(max(rise, -1), 1)
                row[_COLUMNS.price_surprise] = np.log1p(min(abs(rise) / spread, 20))
                row[_COLUMNS.same_price] = prices[query] == product_prices[item]
                nearest, second = min(nearest, gap), min(second, max(nearest, gap))
        for position in range(offsets[query], offsets[query + 1]):
            gap = features[position, _COLUMNS.price_gap]
            rival = second if gap == np.float32(nearest) else nearest
            features[position, _COLUMNS.price_lead] = rival - gap if rival < np.inf else np.nan
    return features
