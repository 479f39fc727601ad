"""A pointwise Siamese network, reconstructed from Instacart's account of its replacement model."""

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import (
    AMOUNT,
    COUNT,
    DIMENSION,
    MASS,
    PACK,
    VOLUME,
    Candidates,
    Encoder,
    ImpressionHistory,
    Network,
    ReplacementQueries,
    Scorer,
    grown,
    put,
)
from recsys_plugins.filters.dietary import Dietary
from recsys_plugins.shared.indexes.vectors import dots
from recsys_plugins.shared.probabilities import sigmoid

_BUCKETS = 1 << 15  # for brands and categories
_ROWS_AT_ONCE = 8192


class Siamese(
    Encoder[ReplacementQueries, ImpressionHistory], Scorer[ReplacementQueries, ImpressionHistory]
):
    """One tower embeds both products, and their cosine gives the probability.

    It reads the name's sentence embedding, brand, category, size, dietary tags, and a product
    embedding that was pre-trained on baskets if the bundle has them, or else on approvals.
    Without labels it is the sentence embedding alone.
    """

    name = "siamese"
    pipelines = ("replacement",)
    features = ("probability",)
    saved = ("network", "vectors", "pretrained", "slope", "intercept")

    class Options(api.Options):
        text: str = "bert-sentence"  # an encoder
        dietary: str = "dietary"  # the plugin that reads dietary tags
        baskets: str = "selection"  # the pipeline that pre-trains products' embeddings
        width: int = Field(64, ge=2, le=1024)
        hidden: PositiveInt = 256
        random_negatives: NonNegativeInt = 16  # for each approval, beside the options refused
        epochs: PositiveFloat = 3
        steps: tuple[PositiveInt, PositiveInt] = (150, 1500)  # the fewest and most, whatever epochs
        batch: PositiveInt = 256
        learning_rate: PositiveFloat = 0.003

    def setup(self) -> None:
        self.text: Encoder = self.context.plugin(self.options.text, Encoder)
        self.dietary: Dietary = self.context.plugin(self.options.dietary, Dietary)
        self.selection = self.context.task(self.options.baskets)
        self.network = Network()
        self.vectors = np.zeros((0, 0), np.float32)
        self.pretrained = np.zeros((0, 0), np.float32)
        self.slope, self.intercept = 8.0, -5.0

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.pretrained = grown(self.pretrained, len(self.catalog))
        if len(self.vectors):
            self.vectors = put(self.vectors, rows, self._embed(rows))

    def fit(self, history: ImpressionHistory) -> None:
        from recsys_plugins.training.siamese import approval_embeddings, train_siamese

        rows, seed = np.arange(len(self.catalog)), self.context.settings.seed
        pairs = np.column_stack([history.sources, history.candidates])
        approved = history.approved
        if approved.any():
            if self.selection:
                self.pretrained = self.selection.baskets.vectors.copy()
            else:
                self.pretrained = approval_embeddings(pairs[approved], len(rows), seed)
            self.pretrained /= np.linalg.norm(self.pretrained, axis=1, keepdims=True).clip(1e-6)
            inputs = self._inputs(rows)
            self.network, self.slope, self.intercept = train_siamese(
                inputs, _BUCKETS, pairs, approved, self.options, seed
            )
        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        self.vectors = np.vstack([self._embed(part) for part in parts])

    def encode(self, queries: ReplacementQueries) -> np.ndarray:
        return self.vectors[queries.sources]

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        cosines = dots(self.vectors, self.encoded(queries), *candidates)[:, 0]
        return sigmoid(self.slope * cosines + self.intercept)[:, None]

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return self.network(**self._inputs(rows)) if self.network else self.text.vectors[rows]

    def _inputs(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        catalog = self.catalog
        sizes = catalog.sizes[rows]
        measures = [
            self.text.vectors[rows] * 8,  # a unit vector's entries are small beside the flags
            np.log1p(sizes[:, [AMOUNT, COUNT]]) / 3,
            sizes[:, DIMENSION, None] == [MASS, VOLUME, PACK],
            self.dietary.flags(rows),
        ]
        codes = np.column_stack([catalog.brands[rows], catalog.categories[rows]])
        return {
            "measures": np.hstack(measures, dtype=np.float32),
            "codes": np.where(codes, codes % (_BUCKETS - 1) + 1, 0).astype(np.int64),
            "pretrained": self.pretrained[rows],
        }
