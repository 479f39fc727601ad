"""How well a candidate goes with the rest of the order."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys import api
from recsys.api import (
    BasketModel,
    Candidates,
    ImpressionHistory,
    Ragged,
    ReplacementQueries,
    Scorer,
    column_numbers,
    kernel,
    row_of,
)


class Cart(Scorer[ReplacementQueries, ImpressionHistory]):
    """The selection model's view of the cart, if the bundle has one, and the brands in it."""

    name = "cart"
    pipelines = ("replacement",)
    features = ("affinity", "in_cart", "brand_share", "store_brand_share", "missing")

    class Options(api.Options):
        baskets: str = "selection"  # the pipeline that knows them

    def setup(self) -> None:
        selection = self.context.task(self.options.baskets)
        self._all_baskets: BasketModel | None = selection and selection.baskets
        self._baskets = self._all_baskets

    def fit(self, history: ImpressionHistory) -> None:
        self._baskets = self._all_baskets
        if self._baskets and history.held_back is not None:
            judged = history.held_back.filter("approved", pl.col("cart_ids").list.len() > 0)
            orders = [
                {*self.catalog.split_known(cart)[0], candidate} - {source}
                for cart, source, candidate in judged["cart_ids", "source", "candidate"].iter_rows()
            ]
            self._baskets = self._baskets.without(Ragged.from_lists(list(map(list, orders))))

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        carts, catalog = queries.carts, self.catalog
        if self._baskets and len(carts.values):
            affinity = self._baskets.affinity(carts, candidates)
        else:
            affinity = np.full(len(candidates.items), np.nan, np.float32)
        return _fit(affinity, carts, catalog.brands, catalog.store_brand, *candidates)

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        if features["missing"]:
            return ()
        if features["in_cart"]:
            return ["already in your cart"]
        if features.get("affinity", 0) > 1:
            return ["often bought with what is in your cart"]
        return ["a brand that is in your cart"] if features["brand_share"] else []


_COLUMNS = column_numbers(Cart.features)


@kernel
def _fit(
    affinity: np.ndarray,
    carts: Ragged,
    brands: np.ndarray,
    store_brand: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(offsets) - 1):
        cart = row_of(carts, query)
        for at in range(offsets[query], offsets[query + 1]):
            # The ensembler reads an unknown as an average, so it is told of a missing cart.
            columns[at, _COLUMNS.missing] = len(cart) == 0
            if len(cart) == 0:
                continue
            item = items[at]
            present = same_brand = store_brands = 0
            for other in cart:
                present += other == item
                same_brand += brands[other] == brands[item] != 0
                store_brands += store_brand[other]
            columns[at, _COLUMNS.affinity], columns[at, _COLUMNS.in_cart] = affinity[at], present
            columns[at, _COLUMNS.brand_share] = same_brand / len(cart)
            columns[at, _COLUMNS.store_brand_share] = store_brands / len(cart)
    return columns
