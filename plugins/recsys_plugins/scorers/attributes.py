"""How a candidate differs from the source in category, brand, size and price."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import (
    AMOUNT,
    BASE_UNITS,
    COUNT,
    DIMENSION,
    PACK,
    Candidates,
    ReplacementQueries,
    Scorer,
    column_numbers,
    kernel,
    size_ratio,
    units_for,
)

_WIDEST = 3.0  # a log ratio beyond this says no more
_FAR = 1.6  # nor does a gap in size beyond five times


class Attributes(Scorer[ReplacementQueries]):
    """Changes are logs of the candidate's value over the source's, and gaps are their sizes."""

    name = "attributes"
    pipelines = ("replacement",)
    features = (
        *("same_category", "shared_path", "same_brand", "store_brand", "source_store_brand"),
        *("same_size", "size_change", "size_gap", "pack_gap", "other_unit"),
        *("price_change", "price_rise", "same_price", "unit_price_gap", "source_price"),
        "amount_gap",
    )

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        catalog = self.catalog
        kinds = (catalog.leaves, catalog.categories, catalog.brands, catalog.store_brand)
        measures = (catalog.sizes, queries.shelf.prices)
        return _compare(kinds, measures, queries.sources, *candidates)

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        source, ordered = int(queries.sources[query]), int(queries.quantities[query])
        reasons = []
        if features.get("same_brand"):
            reasons.append("same brand")
        elif features["store_brand"]:
            reasons.append("store brand")
        if features.get("same_category"):
            reasons.append("same category")
        if features.get("same_size"):
            reasons.append("same size")
        elif "size_gap" in features:
            units = units_for(self.catalog.sizes, source, item, ordered)
            taken = f", so {units} for {ordered}" if units != ordered else ""
            reasons.append(f"{self._size(item)} against {self._size(source)}{taken}")
        change = queries.shelf.prices[item] - queries.shelf.prices[source]
        if abs(change) >= 0.005:
            reasons.append(f"{abs(change):,.2f} {'more' if change > 0 else 'less'} each")
        elif change == change:
            reasons.append("same price")
        return reasons

    def _size(self, row: int) -> str:
        """As the catalog writes it, or else as it was read from the name."""
        if stated := self.catalog.product(row)["size"]:
            return stated
        dimension, amount, pieces = self.catalog.sizes[row].tolist()
        if dimension == PACK:
            return f"{pieces:g} pieces"
        each = f"{amount:.4g} {BASE_UNITS[int(dimension)]}"
        return f"{pieces:g} x {each}" if pieces > 1 else each


_COLUMNS = column_numbers(Attributes.features)


@kernel
def _change(ratio: float) -> float:
    if not 0 < ratio < np.inf:
        return np.nan
    return min(max(np.log(np.float32(ratio)), -_WIDEST), _WIDEST)


@kernel
def _shared_path(categories: np.ndarray, source: int, item: int) -> float:
    """The share of the source's category levels that the candidate is under too."""
    depth = shared = 0
    for level in range(categories.shape[1]):
        depth += categories[source, level] != 0
        shared += categories[source, level] == categories[item, level] != 0
    return shared / depth if depth else np.nan


@kernel
def _compare(
    kinds: tuple, measures: tuple, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    (leaves, categories, brands, store_brand), (sizes, prices) = kinds, measures
    columns = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(sources)):
        source = sources[query]
        source_price = np.log1p(prices[source])
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            if leaves[source]:
                columns[at, _COLUMNS.same_category] = leaves[source] == leaves[item]
                columns[at, _COLUMNS.shared_path] = _shared_path(categories, source, item)
            if brands[source] and brands[item]:
                columns[at, _COLUMNS.same_brand] = brands[source] == brands[item]
            columns[at, _COLUMNS.store_brand] = store_brand[item]
            columns[at, _COLUMNS.source_store_brand] = store_brand[source]
            size = _change(size_ratio(sizes, source, item))
            price = _change(prices[item] / prices[source])
            if size == size:
                same_pieces = sizes[item, COUNT] == sizes[source, COUNT]
                columns[at, _COLUMNS.same_size] = same_pieces and abs(size) < 0.02
                columns[at, _COLUMNS.size_change] = size
                columns[at, _COLUMNS.size_gap] = min(abs(size), _FAR)
                units = units_for(sizes, source, item, 1)  # what is still off with this many
                columns[at, _COLUMNS.amount_gap] = min(
                    abs(size + _change(units) if units > 1 else size), _FAR
                )
                packs = 0 if same_pieces else _change(sizes[item, COUNT] / sizes[source, COUNT])
                columns[at, _COLUMNS.pack_gap] = min(abs(packs), _FAR)
            if sizes[source, DIMENSION] and sizes[source, AMOUNT]:
                columns[at, _COLUMNS.other_unit] = (
                    sizes[source, DIMENSION] != sizes[item, DIMENSION]
                )
            if price == price:
                columns[at, _COLUMNS.price_change] = price
                columns[at, _COLUMNS.price_rise] = max(price, 0)
                columns[at, _COLUMNS.same_price] = abs(price) < 0.01
                columns[at, _COLUMNS.unit_price_gap] = abs(price - size)
            columns[at, _COLUMNS.source_price] = source_price
    return columns
