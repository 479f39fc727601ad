"""A retriever with no state."""

import numpy as np

from recsys.api import Candidates, Queries, Retriever


class SameBrand(Retriever):
    """The most popular products of the brands that a query is about. It scans the catalog."""

    name = "same-brand"
    pipelines = ("replacement", "selection")

    def retrieve(self, queries: Queries, count: int) -> Candidates:
        brands, lists = self.catalog.brands, []
        for query in range(len(queries)):
            wanted = np.isin(brands, brands[queries.items.row(query)]) & (brands != 0)
            wanted[queries.excluded.row(query)] = False
            rows = np.flatnonzero(wanted & queries.shelf.allowed)
            best = np.argsort(-self.catalog.popularity[rows], kind="stable")[:count]
            lists.append(rows[best].tolist())
        return Candidates.from_lists(lists)
