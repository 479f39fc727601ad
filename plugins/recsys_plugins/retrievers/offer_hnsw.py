"""One hnswlib index over products and their known offers."""

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from recsys import api
from recsys.api import (
    SPACE,
    Candidates,
    Encoder,
    OfferHistory,
    OfferQueries,
    Ragged,
    Retriever,
    Scorer,
    kernel,
    put,
    row_of,
)
from recsys_plugins.shared.indexes.vectors import VectorIndex, dots

_NEIGHBOURS = 4  # for each candidate, since several may be one product's


class OfferHnsw(Retriever[OfferQueries, OfferHistory], Scorer[OfferQueries, OfferHistory]):
    """An encoder's nearest products and known offers. Offers that say too little are left out."""

    name = "offer-hnsw"
    pipelines = ("matching",)
    # Offers are nearer to each other than to names, so the nearest of both favours known products.
    features = ("similarity", "to_name", "beyond_name")
    saved = ("vectors", "products")
    derived = ("neighbours",)

    class Options(api.Options):
        encoder: str
        least_entropy: NonNegativeFloat = 3.0  # Shannon's, in bits for each byte of a known offer
        exact_below: NonNegativeInt = 2000  # products and offers
        links: int = Field(16, ge=4, le=128)  # hnswlib's M

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)
        self.neighbours = VectorIndex(self.options.exact_below, self.options.links)
        self.vectors = np.zeros((0, 0), np.float32)
        self.products = np.zeros(0, np.int32)  # of each vector
        self.restored()

    def restored(self) -> None:
        self._all = np.ones(len(self.products), bool)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if len(self.products):  # an earlier name stays, as one more known offer
            self._add(self.encoder.vectors[rows], rows)

    def fit(self, history: OfferHistory) -> None:
        vectors, products = self._known(history)
        self.vectors = np.concatenate([self.encoder.vectors, vectors])
        self.products = np.concatenate([np.arange(len(self.catalog), dtype=np.int32), products])
        self.rebuild()
        self.restored()

    def rebuild(self) -> None:
        self.neighbours.build(self.vectors)

    def observe(self, history: OfferHistory) -> None:
        self._add(*self._known(history))

    def fold(self) -> None:
        self.neighbours.fold(lambda: self.vectors, self.context.lock)

    def retrieve(self, queries: OfferQueries, count: int) -> Candidates:
        near = queries.once(self, self._near)
        return Candidates(near.offsets, self.products[near.items])

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        near, encoded = queries.once(self, self._near), self.encoder.encoded(queries)
        to_name = dots(self.encoder.vectors, encoded, *candidates)
        scores = to_name.copy()
        found = (near.offsets, self.products[near.items], dots(self.vectors, encoded, *near))
        _raise_to_nearest(*candidates, scores, *found)
        return np.hstack([scores, to_name, scores - to_name])

    def _near(self, queries: OfferQueries) -> Candidates:
        encoded = self.encoder.encoded(queries)
        near = self.neighbours.search(
            self.vectors,
            encoded,
            _NEIGHBOURS * self.context.settings.candidates,
            self._all,
            queries.items,
        )
        return near.where(queries.texts.lengths[near.owners] > 0)

    def _known(self, history: OfferHistory) -> tuple[np.ndarray, np.ndarray]:
        matches = np.flatnonzero(history.products >= 0)
        queries = history.queries(matches)
        kept = _entropies(queries.texts) >= self.options.least_entropy
        return self.encoder.encode(queries)[kept], history.products[matches[kept]]

    def _add(self, vectors: np.ndarray, products: np.ndarray) -> None:
        rows = np.arange(len(products)) + len(self.products)
        self.vectors = put(self.vectors, rows, vectors)
        self.products = put(self.products, rows, products)
        self._all = put(self._all, rows, True)
        self.neighbours.changed(rows)


@kernel
def _entropies(texts: Ragged) -> np.ndarray:
    entropies, counts = np.zeros(len(texts.starts)), np.zeros(256)
    for row in range(len(entropies)):
        counts[:], total = 0, 0
        for byte in row_of(texts, row):
            counts[byte] += byte != SPACE
            total += byte != SPACE
        for count in counts:
            if count:
                entropies[row] -= count / total * np.log2(count / total)
    return entropies


@kernel
def _raise_to_nearest(
    offsets: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    near_offsets: np.ndarray,
    near_items: np.ndarray,
    near_scores: np.ndarray,
) -> None:
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            for near in range(near_offsets[query], near_offsets[query + 1]):
                if near_items[near] == items[position]:
                    scores[position, 0] = max(scores[position, 0], near_scores[near, 0])
