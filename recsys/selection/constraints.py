"""A pre-filled set's hard limits: its categories and its budget."""

from collections.abc import Sequence

import numpy as np

from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf
from recsys.compute.kernels import kernel
from recsys.errors import RequestError
from recsys.facts.normalise import label_code
from recsys.requests import PrefillRequest

_ROUNDING = 1e-9  # 0.1 + 0.2 is within a budget of 0.3


class Categories:
    """Finds products by a category's path, or by the name of one of its levels."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._leaves: dict[int, list[int]] = {}  # by the code of a name or path
        self._read = np.zeros(0, np.int32)  # the catalog's leaves, when they were last read

    def members(self, category: str) -> np.ndarray:
        if not np.array_equal(self._read, self.catalog.leaves):
            self._read_names()
        leaves = self._leaves.get(label_code(category))
        if not leaves:
            raise RequestError("category_limits", f"no category is named {category[:80]!r}")
        return np.isin(self.catalog.leaves, leaves)

    def _read_names(self) -> None:
        leaves: dict[int, list[int]] = {}
        for leaf, row in zip(*np.unique(self.catalog.leaves, return_index=True), strict=True):
            levels = (self.catalog.product(int(row))["category"] or "").split(" > ")
            paths = [" > ".join(levels[: depth + 1]) for depth in range(len(levels))]
            for code in {label_code(name) for name in (*levels, *paths)} - {0}:
                leaves.setdefault(code, []).append(int(leaf))
        self._leaves, self._read = leaves, self.catalog.leaves.copy()


class Limits:
    """What may join a set, so that it breaks no limit and can still be filled."""

    def __init__(
        self, request: PrefillRequest, shelf: Shelf, excluded: Sequence[int], categories: Categories
    ) -> None:
        self.request, self.prices, self.leaves = request, shelf.prices, categories.catalog.leaves
        self.budget = np.inf if request.budget is None else request.budget + _ROUNDING
        self.per_leaf = (
            request.size if request.max_per_category is None else request.max_per_category
        )
        self.most = np.array(list(request.category_limits.values()), np.int64)
        self.members = np.zeros((len(self.most), len(self.prices)), bool)
        for at, category in enumerate(request.category_limits):
            self.members[at] = categories.members(category)
        self.in_stock = shelf.allowed.copy()
        self.in_stock[list(excluded)] = False
        self._by_price = np.zeros(0, np.int64)
        if request.budget is not None:
            affordable = np.flatnonzero(self.in_stock & (self.prices <= self.budget))
            self._by_price = affordable[np.argsort(self.prices[affordable])]

    def left(self, chosen: Sequence[int]) -> float:
        """Of the budget; NaN if one applies and an item has no price."""
        if self.request.budget is None:
            return np.inf
        return float(self.budget - self.prices[list(chosen)].sum())

    def cheapest(self, chosen: Sequence[int]) -> np.ndarray:
        """The cheapest way to fill the set as far as the budget and the categories allow."""
        room = self.most - self.members[:, chosen].sum(axis=1)
        filled = np.full(self.request.size, -1, np.int64)
        filled[: len(chosen)] = chosen
        limits = (self.members, room, self.leaves, self.per_leaf, self.prices, self.left(chosen))
        return filled[len(chosen) : _fill(filled, len(chosen), self._by_price, *limits)]

    def open(self, chosen: Sequence[int]) -> np.ndarray:
        """Whether each product is in stock, and has room in its categories."""
        allowed = self.in_stock.copy()
        allowed[list(chosen)] = False
        for members, most in zip(self.members, self.most, strict=True):
            if members[chosen].sum() >= most:
                allowed &= ~members
        if self.per_leaf == 0:
            allowed &= self.leaves == 0
        for leaf in self._leaves_with(chosen, self.per_leaf):
            allowed &= self.leaves != leaf
        return allowed

    def unmet(self, chosen: Sequence[int]) -> list[str]:
        """The limits that the locked items break already, then those that kept the set short."""
        request, unmet = self.request, []
        counts = self.members[:, chosen].sum(axis=1)
        for (category, most), count in zip(request.category_limits.items(), counts, strict=True):
            if count > most:
                unmet.append(f"category_limits: {count} locked items are in {category!r}")
        if self._leaves_with(chosen, self.per_leaf + 1):
            unmet.append(f"max_per_category: over {self.per_leaf} locked items share a category")
        left = self.left(chosen)
        if np.isnan(left):
            unmet.append("budget: a locked item has no price, so nothing was added")
        elif left < 0:
            unmet.append(f"budget: the locked items alone cost {self.budget - left:.2f}")
        elif len(chosen) < request.size:
            short = f"only {len(chosen)} of {request.size} items"
            if self.open(chosen).any():
                unmet.append(f"budget: {short} can be had for {request.budget:.2f}")
            elif np.count_nonzero(self.in_stock) > np.count_nonzero(self.in_stock[list(chosen)]):
                fields = ["category_limits"] * bool((counts >= self.most).any())
                full = self.per_leaf == 0 or self._leaves_with(chosen, self.per_leaf)
                fields += ["max_per_category"] * bool(full)
                unmet.append(f"{' and '.join(fields)}: {short} fit the limits")
            else:
                unmet.append(f"stock: {short} are to be had")
        return unmet

    def _leaves_with(self, chosen: Sequence[int], least: int) -> set[int]:
        leaves = self.leaves[list(chosen)].tolist()
        return {leaf for leaf in leaves if leaf and leaves.count(leaf) >= least}


@kernel
def _fill(
    filled: np.ndarray,
    count: int,
    by_price: np.ndarray,
    members: np.ndarray,
    room: np.ndarray,
    leaves: np.ndarray,
    per_leaf: int,
    prices: np.ndarray,
    left: float,
) -> int:
    """Add the cheapest products that fit to `filled[:count]`, and return the new count."""
    for product in by_price:
        if count == len(filled) or not prices[product] <= left:
            break
        fits, alike = True, 0
        for other in filled[:count]:
            fits &= other != product
            alike += leaves[other] == leaves[product]
        for limit in range(len(room)):
            fits &= room[limit] > 0 or not members[limit, product]
        if fits and (alike < per_leaf or leaves[product] == 0):
            for limit in range(len(room)):
                room[limit] -= members[limit, product]
            filled[count] = product
            count, left = count + 1, left - prices[product]
    return count
