"""Without approvals to show otherwise, a substitute comes from the source's own department."""

import numpy as np
import polars as pl

from recsys import api
from recsys.api import (
    Candidates,
    ImpressionHistory,
    ReplacementQueries,
    Rule,
    are_eaten,
    kernel,
    put,
)
from recsys_plugins.scorers.product_kind import ProductKind


class SameDepartment(Rule):
    """Keeps to the source's first category level, where it has one.

    Shops file one kind of product in several departments, such as "Organic" and "Pantry". The
    same kind may cross between them, but not between food and other goods.
    """

    name = "same-department"
    pipelines = ("replacement",)
    is_hard = False
    saved = ("active",)
    derived = ("eaten",)

    class Options(api.Options):
        below_approvals: int | None = 150  # with this many it steps aside; None never does
        kinds: str | None = None  # a product-kind plugin, by which the same kind may cross

    def setup(self) -> None:
        self.active = True
        self.eaten = np.zeros(0, bool)
        self.kinds: ProductKind | None = None
        if self.options.kinds:
            self.kinds = self.context.plugin(self.options.kinds, ProductKind)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.eaten = put(self.eaten, rows, are_eaten(products["category"]))

    def fit(self, history: ImpressionHistory) -> None:
        enough = self.options.below_approvals
        self.active = enough is None or history.all_approvals < enough

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        keep = _in_department(self.active, self.catalog.categories, queries.sources, *candidates)
        if self.active and self.kinds:
            others = candidates.where(~keep)
            is_same_use = self.eaten[others.items] == self.eaten[queries.sources[others.owners]]
            keep[~keep] = is_same_use & self.kinds.are_alike(queries, others)
        return keep


@kernel
def _in_department(
    active: bool,
    categories: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    keep = np.ones(len(items), np.bool_)
    for query in range(len(sources) if active else 0):
        department = categories[sources[query], 0]
        for at in range(offsets[query], offsets[query + 1] if department else 0):
            keep[at] = categories[items[at], 0] == department
    return keep
