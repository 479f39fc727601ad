"""An encoder's nearest products, through hnswlib."""

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt

from recsys import api
from recsys.api import Candidates, Encoder, History, Queries, Retriever
from recsys_plugins.shared.indexes.vectors import VectorIndex


class Hnsw(Retriever):
    """An encoder's nearest products. Small catalogs and small shelves are searched exactly."""

    name = "hnsw"
    derived = ("neighbours",)

    class Options(api.Options):
        encoder: str
        exact_below: NonNegativeInt = 8000  # products on the shelf
        links: int = Field(16, ge=4, le=128)  # hnswlib's M

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)
        self.neighbours = VectorIndex(self.options.exact_below, self.options.links)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.neighbours.changed(rows)

    def fit(self, history: History) -> None:
        self.rebuild()

    def rebuild(self) -> None:
        self.neighbours.build(self.encoder.vectors)

    def fold(self) -> None:
        self.neighbours.fold(lambda: self.encoder.vectors, self.context.lock)

    def retrieve(self, queries: Queries, count: int) -> Candidates:
        vectors, encoded = self.encoder.vectors, self.encoder.encoded(queries)
        allowed = queries.shelf.allowed
        return self.neighbours.search(vectors, encoded, count, allowed, queries.excluded)
