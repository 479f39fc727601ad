"""Products whose names share rare words and letter sequences with the query."""

from math import isqrt

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    OfferQueries,
    Queries,
    Ragged,
    Retriever,
    Scorer,
    kernel,
    row_of,
    terms_of,
)
from recsys_plugins.shared.indexes.lexical import LexicalIndex


class Lexical(Retriever, Scorer):
    """IDF-weighted words and 4-grams. The query is an offer's title, or its products' names."""

    name = "lexical"
    features = ("cosine", "query_covered", "product_covered")
    derived = ("names",)

    class Options(api.Options):
        grams: bool = True  # whole words only, if false
        postings: PositiveInt = 4000  # the most that a search reads; fewer in a small catalog
        within: float = Field(0.0, ge=0, lt=1)  # of the best cosine, below which none is proposed

    def setup(self) -> None:
        self.names = LexicalIndex()

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        terms = terms_of(self.catalog.texts.take(rows), grams=self.options.grams)
        if self.names.terms.size:
            self.names.put(rows, terms)
        else:
            self.names.build(terms)

    def fold(self) -> None:
        self.names.fold(self.context.lock)

    def retrieve(self, queries: Queries, count: int) -> Candidates:
        terms, allowed = queries.once(self, self._terms), queries.shelf.allowed
        budget = min(self.options.postings, 2 * isqrt(len(allowed) * count))
        return self.names.search(
            terms, count, allowed, queries.excluded, budget, self.options.within
        )

    def score(self, queries: Queries, candidates: Candidates) -> np.ndarray:
        return self.names.similarity(queries.once(self, self._terms), candidates)

    def _terms(self, queries: Queries) -> Ragged:
        if isinstance(queries, OfferQueries):
            return queries.terms if self.options.grams else terms_of(queries.texts, grams=False)
        return Ragged(*_terms_of_items(queries.items, self.names.terms))


@kernel
def _terms_of_items(items: Ragged, terms: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = total = 0
    for query in range(len(items.starts)):
        for item in row_of(items, query):
            total += terms.ends[item] - terms.starts[item]
    starts, ends = np.empty_like(items.starts), np.empty_like(items.starts)
    joined = np.empty(total, np.int32)
    for query in range(len(items.starts)):
        starts[query] = size
        for item in row_of(items, query):
            for term in row_of(terms, item):
                joined[size] = term
                size += 1
        if len(row_of(items, query)) > 1:
            distinct = np.unique(joined[starts[query] : size])
            size = starts[query] + len(distinct)
            joined[starts[query] : size] = distinct
        ends[query] = size
    return starts, ends, joined
