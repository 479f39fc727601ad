"""Products whose labelled offers resemble this one."""

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    OfferHistory,
    OfferQueries,
    Ragged,
    Retriever,
    Scorer,
    column_numbers,
    grown,
    kernel,
    put,
    row_of,
)
from recsys_plugins.shared.indexes.lexical import COSINE, LexicalIndex
from recsys_plugins.shared.wording.pieces import pieces_of
from recsys_plugins.shared.wording.profiles import profiles_of

NONE = -1  # the product of an offer that has none


class KnownOffers(Retriever[OfferQueries, OfferHistory], Scorer[OfferQueries, OfferHistory]):
    """Labelled offers, in an index of their own. Those with no product count against a match."""

    name = "known-offers"
    pipelines = ("matching",)
    features = ("count", "nearest", "mean", "nearest_none", "over_none", "same_merchant", "price")
    saved = ("texts", "products", "merchants", "prices")
    derived = ("titles", "by_product", "profiles")

    class Options(api.Options):
        per_product: PositiveInt = 16  # the latest are kept
        postings: PositiveInt = 300
        within: float = Field(0.5, ge=0, lt=1)  # of the best cosine, below which none is proposed

    def setup(self) -> None:
        self.titles = LexicalIndex()
        self.texts = Ragged.empty(dtype=np.uint8)
        self.products, self.merchants = np.zeros(0, np.int32), np.zeros(0, np.int64)
        self.prices = np.zeros(0)
        self.by_product = Ragged.empty()
        self.profiles = profiles_of(self.texts, self.by_product)
        self.restored()

    def restored(self) -> None:
        self._all = np.ones(len(self.products), bool)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.by_product = self.by_product.grown(len(self.catalog))
        self.profiles = self.profiles.grown(len(self.catalog))

    def fit(self, history: OfferHistory) -> None:
        recency = pl.int_range(pl.len(), 0, -1).over("product")
        is_kept = (recency <= self.options.per_product) | pl.col("product").is_null()
        kept = history.table.select(is_kept).to_series().arg_true().to_numpy()
        queries, self.products = history.queries(kept), history.products[kept]
        self.texts, self.merchants, self.prices = queries.texts, queries.merchants, queries.prices
        self.rebuild()
        self.restored()

    def rebuild(self) -> None:
        self.titles.build(pieces_of(self.texts))
        matched = np.flatnonzero(self.products >= 0).astype(np.int32)
        self.by_product = Ragged.from_groups(self.products[matched], matched, len(self.catalog))
        self.profiles = profiles_of(self.texts, self.by_product)

    def observe(self, history: OfferHistory) -> None:
        queries, products = history.queries(), history.products
        rows = np.arange(len(products)) + len(self.products)
        self.titles.put(rows, self._terms(queries))
        self.texts = self.texts.put(rows, queries.texts)
        self.products = put(self.products, rows, products)
        self.merchants = put(self.merchants, rows, queries.merchants)
        self.prices = put(self.prices, rows, queries.prices)
        self._all = grown(self._all, len(self.products), True)
        offers: dict[int, list[int]] = {}
        for row, product in zip(rows.tolist(), products.tolist(), strict=True):
            if product != NONE:
                offers.setdefault(product, self.by_product.row(product).tolist()).append(row)
        latest = Ragged.from_lists([each[-self.options.per_product :] for each in offers.values()])
        changed = np.array(list(offers), np.int64)
        self.by_product = self.by_product.put(changed, latest)
        self.profiles = self.profiles.put(changed, profiles_of(self.texts, latest))

    def fold(self) -> None:
        self.titles.fold(self.context.lock)

    def retrieve(self, queries: OfferQueries, count: int) -> Candidates:
        near = queries.once(self, self._near)
        products = self.products[near.items]
        return Candidates(near.offsets, products).where(products != NONE)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        offers = Candidates(*_offers_of(*candidates, self.by_product, self.nearest_nones(queries)))
        cosines = self.titles.similarity(self._terms(queries), offers)
        known = (self.by_product, self.merchants, self.prices)
        return _features(
            *candidates, offers.offsets, cosines, (queries.merchants, queries.prices), known
        )

    def nearest_nones(self, queries: OfferQueries) -> np.ndarray:
        """For each query, a known offer near it that has no product, or -1."""
        return _first_nones(*queries.once(self, self._near), self.products)

    def _near(self, queries: OfferQueries) -> Candidates:
        nothing = queries.items
        return self.titles.search(
            self._terms(queries), 6, self._all, nothing, self.options.postings, self.options.within
        )

    def _terms(self, queries: OfferQueries) -> Ragged:
        return queries.once("pieces", lambda _: pieces_of(queries.texts))


_COLUMNS = column_numbers(KnownOffers.features)


@kernel
def _first_nones(offsets: np.ndarray, offers: np.ndarray, products: np.ndarray) -> np.ndarray:
    nones = np.full(len(offsets) - 1, -1, np.int32)
    for query in range(len(nones)):
        for position in range(offsets[query + 1] - 1, offsets[query] - 1, -1):
            if products[offers[position]] == NONE:
                nones[query] = offers[position]
    return nones


@kernel
def _offers_of(
    offsets: np.ndarray, items: np.ndarray, by_product: Ragged, nones: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each query: its candidates' known offers in order, then the nearest with no product."""
    room = len(nones)
    for item in items:
        room += by_product.ends[item] - by_product.starts[item]
    bounds, offers, filled = np.zeros_like(offsets), np.empty(room, np.int32), 0
    for query in range(len(nones)):
        for position in range(offsets[query], offsets[query + 1]):
            for offer in row_of(by_product, items[position]):
                offers[filled] = offer
                filled += 1
        if nones[query] >= 0:
            offers[filled] = nones[query]
            filled += 1
        bounds[query + 1] = filled
    return bounds, offers[:filled]


@kernel
def _features(
    offsets: np.ndarray,
    items: np.ndarray,
    bounds: np.ndarray,
    cosines: np.ndarray,
    asked: tuple,
    known: tuple,
) -> np.ndarray:
    (merchants, prices), (by_product, known_merchants, known_prices) = asked, known
    features = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(offsets) - 1):
        read = bounds[query]
        for position in range(offsets[query], offsets[query + 1]):
            offers = row_of(by_product, items[position])
            nearest, total, same_merchant, price = 0.0, 0.0, False, -1.0
            for offer in offers:
                nearest, total = max(nearest, cosines[read, COSINE]), total + cosines[read, COSINE]
                same_merchant |= (
                    merchants[query] != 0 and known_merchants[offer] == merchants[query]
                )
                if prices[query] > 0 and known_prices[offer] > 0:
                    ratio = prices[query] / known_prices[offer]
                    price = max(price, min(ratio, 1 / ratio))
                read += 1
            features[position, _COLUMNS.count] = np.log1p(len(offers))
            features[position, _COLUMNS.same_merchant] = same_merchant
            if len(offers):
                features[position, _COLUMNS.nearest] = nearest
                features[position, _COLUMNS.mean] = total / len(offers)
            if price >= 0:
                features[position, _COLUMNS.price] = price
        none = cosines[read, COSINE] if read < bounds[query + 1] else 0
        for position in range(offsets[query], offsets[query + 1]):
            features[position, _COLUMNS.nearest_none] = none
            features[position, _COLUMNS.over_none] = features[position, _COLUMNS.nearest] - none
    return features
