"""A pre-filled set's hard limits: its categories and its budget."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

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
        """Whether each product is in a category, or an error if there is none of that name."""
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


class _Rules(NamedTuple):
    """`Limits`, as kernels take them."""

    size: int
    prices: np.ndarray
    members: np.ndarray  # a row for each limited category, and a column for each product
    most: np.ndarray  # items in each of those categories
    leaves: np.ndarray
    per_leaf: int


class Limits:
    """What may join a set, so that it breaks no limit and can still be filled.

    It copies the stock and prices, so live changes can go on while the set is filled.
    """

    def __init__(
        self, request: PrefillRequest, shelf: Shelf, excluded: Sequence[int], categories: Categories
    ) -> None:
        self.request = request
        self.prices, self.leaves = shelf.prices.copy(), categories.catalog.leaves.copy()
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
        categories_of = (self.members, self.most, self.leaves, int(self.per_leaf))
        self._rules = _Rules(int(request.size), self.prices, *categories_of)

    def left(self, chosen: Sequence[int]) -> float:
        """Of the budget; NaN if one applies and an item has no price."""
        if self.request.budget is None:
            return np.inf
        return float(self.budget - self.prices[list(chosen)].sum())

    def by_price(self, allowed: np.ndarray) -> np.ndarray:
        """The allowed products that the budget could buy, the cheapest first."""
        affordable = np.flatnonzero(allowed & (self.prices <= self.budget))
        return affordable[np.argsort(self.prices[affordable])]

    def cheapest(self, chosen: Sequence[int], by_price: np.ndarray) -> np.ndarray:
        """The cheapest way to fill the set from `by_price`, as far as the limits allow."""
        return _cheapest(np.array(chosen, np.int64), by_price, self.left(chosen), self._rules)

    def affordable(self, chosen: Sequence[int], cheapest: np.ndarray) -> np.ndarray:
        """Whether the budget would cover each product in place of one of `cheapest`.

        That is the dearest of them, or of its own category if they fill that.
        """
        if not len(cheapest):
            return np.zeros(len(self.prices), bool)
        costs = self.prices[cheapest]
        spare = self.left(chosen) - costs.sum()
        if self.request.max_per_category is None:
            return self.prices <= spare + costs[-1]
        leaves, numbers = self._numbered_leaves
        counts = np.bincount(numbers[[*chosen, *cheapest]], minlength=len(leaves))
        dearest = np.zeros(len(leaves))
        np.maximum.at(dearest, numbers[cheapest], costs)
        dearest[(counts < self.per_leaf) | (leaves == 0)] = costs[-1]
        return self.prices <= (spare + dearest)[numbers]

    def first_to_leave_room(
        self, chosen: Sequence[int], cheapest: np.ndarray, items: np.ndarray
    ) -> int | None:
        """The position of the first item after which all but one of `cheapest` still fit."""
        state = (np.array(chosen, np.int64), cheapest, self.left(chosen))
        position = _first_to_leave_room(items, *state, self._rules)
        return position if position >= 0 else None

    def open(self, chosen: Sequence[int]) -> np.ndarray:
        """Whether each product is in stock, and has room in its categories."""
        allowed = self.in_stock & ~self.members[self.most == 0].any(axis=0)
        if self.per_leaf == 0:
            allowed &= self.leaves == 0
        for count in range(len(chosen)):
            self.close(allowed, chosen[: count + 1])
        return allowed

    def close(self, allowed: np.ndarray, chosen: Sequence[int]) -> None:
        """Take the latest item out of `allowed`, with the categories that it has filled."""
        latest, leaf = chosen[-1], self.leaves[chosen[-1]]
        allowed[latest] = False
        for limit in np.flatnonzero(self.members[:, latest]):
            if self.members[limit, chosen].sum() >= self.most[limit]:
                allowed &= ~self.members[limit]
        if leaf and np.count_nonzero(self.leaves[chosen] == leaf) >= self.per_leaf:
            allowed &= self.leaves != leaf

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

    @cached_property
    def _numbered_leaves(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.leaves, return_inverse=True)

    def _leaves_with(self, chosen: Sequence[int], least: int) -> set[int]:
        leaves = self.leaves[list(chosen)].tolist()
        return {leaf for leaf in leaves if leaf and leaves.count(leaf) >= least}


@kernel
def _cheapest(chosen: np.ndarray, by_price: np.ndarray, left: float, rules: _Rules) -> np.ndarray:
    size, prices, members, most, leaves, per_leaf = rules
    items, held_leaves = np.empty(size, np.int64), np.empty(size, leaves.dtype)
    room, count = most.copy(), 0
    for position in range(len(chosen) + len(by_price)):
        if position < len(chosen):
            product = chosen[position]
        else:
            product = by_price[position - len(chosen)]
            if count == size or not prices[product] <= left:
                break
            leaf, alike, blocks = leaves[product], 0, 0
            for other in range(count):
                blocks += items[other] == product
                alike += held_leaves[other] == leaf
            for limit in range(len(room)):
                blocks += room[limit] <= 0 and members[limit, product]
            if blocks or (leaf and alike >= per_leaf):
                continue
            left -= prices[product]
        for limit in range(len(room)):
            room[limit] -= members[limit, product]
        items[count], held_leaves[count] = product, leaves[product]
        count += 1
    return items[len(chosen) : count]


@kernel
def _first_to_leave_room(
    items: np.ndarray, chosen: np.ndarray, cheapest: np.ndarray, left: float, rules: _Rules
) -> int:
    tried = np.empty(len(chosen) + 1, np.int64)
    for position in range(len(chosen)):
        tried[position] = chosen[position]
    for position, item in enumerate(items):
        tried[-1] = item
        if len(_cheapest(tried, cheapest, left - rules.prices[item], rules)) >= len(cheapest) - 1:
            return position
    return -1
