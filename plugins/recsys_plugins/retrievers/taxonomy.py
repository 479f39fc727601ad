"""Popular products of the source's own category, then of each wider one."""

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    ImpressionHistory,
    Ragged,
    ReplacementQueries,
    Retriever,
    kernel,
    row_of,
    scratch,
)

_FOLD_ABOVE = 512  # changed products, which every query looks through until they are folded in


class Taxonomy(Retriever[ReplacementQueries, ImpressionHistory]):
    """The most popular products near the source in the tree of categories."""

    name = "taxonomy"
    pipelines = ("replacement",)
    derived = ("codes", "members", "recent")

    def setup(self) -> None:
        self.codes = np.zeros(0, np.int32)  # every category at every level, sorted
        self.members = Ragged.empty()  # the products under each, most popular first
        self.recent = np.zeros(0, np.int32)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if len(rows) == len(self.catalog):
            self.rebuild()
        else:
            self.recent = np.concatenate([self.recent, rows.astype(np.int32)])

    def fit(self, history: ImpressionHistory) -> None:
        self.rebuild()  # training hides some of the catalog's popularity while it makes examples

    def rebuild(self) -> None:
        self.codes, self.members = _grouped(self.catalog.categories, self.catalog.popularity)

    def fold(self) -> None:
        with self.context.lock:
            folded = len(self.recent)
            if folded <= _FOLD_ABOVE:
                return
            snapshot = self.catalog.categories.copy(), self.catalog.popularity.copy()
        grouped = _grouped(*snapshot)
        with self.context.lock.writing():
            (self.codes, self.members), self.recent = grouped, self.recent[folded:]

    def retrieve(self, queries: ReplacementQueries, count: int) -> Candidates:
        allowed = queries.shelf.allowed
        tree = (self.catalog.categories, self.codes, self.members, self.recent)
        taken = scratch("rows taken", len(allowed), bool)
        return Candidates(*_near(tree, queries.sources, queries.excluded, allowed, count, taken))


def _grouped(categories: np.ndarray, popularity: np.ndarray) -> tuple[np.ndarray, Ragged]:
    order = np.argsort(-popularity, kind="stable").astype(np.int32)
    paths = categories[order]
    places, levels = np.nonzero(paths)
    codes, groups = np.unique(paths[places, levels], return_inverse=True)
    return codes, Ragged.from_groups(groups, order[places], len(codes))


@kernel
def _near(
    tree: tuple,
    sources: np.ndarray,
    excluded: Ragged,
    allowed: np.ndarray,
    count: int,
    taken: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    categories, codes, members, recent = tree
    offsets, found = np.zeros(len(sources) + 1, np.int64), np.empty(len(sources) * count, np.int32)
    for query in range(len(sources)):
        filled, full = offsets[query], offsets[query] + count
        for item in row_of(excluded, query):
            taken[item] = True
        for level in range(categories.shape[1] - 1, -1, -1):
            code = categories[sources[query], level]
            if code == 0:
                continue
            group = np.searchsorted(codes, code)
            known = group < len(codes) and codes[group] == code
            for offered in (row_of(members, group) if known else recent, recent):
                for item in offered:
                    if filled == full:
                        break
                    if allowed[item] and not taken[item] and categories[item, level] == code:
                        taken[item], found[filled] = True, item
                        filled += 1
        for item in row_of(excluded, query):
            taken[item] = False
        for at in range(offsets[query], filled):
            taken[found[at]] = False
        offsets[query + 1] = filled
    return offsets, found[: offsets[-1]]
