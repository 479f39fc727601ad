"""How well a candidate goes with the rest of the order."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import Candidates, Ragged, ReplacementQueries, Scorer, kernel, row_of

# The ensembler reads an unknown as an average, so it must be told when there is no cart at all.
_NO_CART = np.array([[np.nan, np.nan, np.nan, np.nan, 1]], np.float32)


class Cart(Scorer):
    """The selection model's view of the cart, if the bundle has one, and the brands in it."""

    name = "cart"
    pipelines = ("replacement",)
    features = ("affinity", "in_cart", "brand_share", "store_brand_share", "missing")

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        carts, catalog = queries.carts, self.catalog
        if not len(carts.values):
            return _NO_CART.repeat(len(candidates.items), axis=0)
        selection = self.context.tasks.get("selection")
        if selection is None:
            affinity = np.full(len(candidates.items), np.nan, np.float32)
        else:
            affinity = np.ascontiguousarray(selection.affinity(carts, candidates), np.float32)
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


@kernel
def _fit(
    affinity: np.ndarray,
    carts: Ragged,
    brands: np.ndarray,
    store_brand: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.full((len(items), 5), np.nan, np.float32)
    for query in range(len(offsets) - 1):
        cart = row_of(carts, query)
        for at in range(offsets[query], offsets[query + 1]):
            columns[at, 4] = len(cart) == 0
            if len(cart) == 0:
                continue
            item = items[at]
            present = same_brand = store_brands = 0
            for other in cart:
                present += other == item
                same_brand += brands[other] == brands[item] != 0
                store_brands += store_brand[other]
            columns[at, 0], columns[at, 1] = affinity[at], present
            columns[at, 2], columns[at, 3] = same_brand / len(cart), store_brands / len(cart)
    return columns
