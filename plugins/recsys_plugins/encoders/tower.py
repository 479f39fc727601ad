"""A Siamese tower over products' hashed features, trained by softmax on approvals."""

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    Encoder,
    ImpressionHistory,
    Ragged,
    ReplacementQueries,
    Scorer,
    column_numbers,
    grown,
    kernel,
    put,
)
from recsys_plugins.shared.hashed_features import embedding_sums, hashed_features


class Tower(
    Encoder[ReplacementQueries, ImpressionHistory], Scorer[ReplacementQueries, ImpressionHistory]
):
    """A product's vector is the sum of embeddings of its words, brand, category, tags and price.

    One with approvals adds an embedding of its own. That is often dropped in training, so that
    new products are placed well without it. The last column is the product's appeal to any source.
    """

    name = "tower"
    pipelines = ("replacement",)
    features = ("similarity", "score", "content")
    saved = ("embeddings", "of_bucket", "of_product")
    derived = ("vectors", "content")

    class Options(api.Options):
        width: int = Field(64, ge=8, le=1024)
        columns: list[str] = ["tags", "store_brand", "size"]  # of the products table
        epochs: PositiveFloat = 8
        steps: tuple[PositiveInt, PositiveInt] = (60, 3000)  # the fewest and most, whatever epochs
        batch: PositiveInt = 256
        learning_rate: PositiveFloat = 0.04
        temperature: PositiveFloat = 0.08
        id_dropout: float = Field(0.35, ge=0, le=1)
        word_dropout: float = Field(0.2, ge=0, lt=1)

    def setup(self) -> None:
        width = self.options.width
        self.embeddings = np.zeros((1, width), np.float32)
        self.of_bucket = self.of_product = np.zeros(0, np.int32)  # rows of `embeddings`; 0 is none
        self.vectors = np.zeros((0, width), np.float32)
        self.content = np.zeros((0, width), np.int8)  # directions without the id, in 127ths

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.of_product = grown(self.of_product, len(self.catalog))
        if len(self.of_bucket):
            self._place(rows, self._features_of(rows, products))

    def fit(self, history: ImpressionHistory) -> None:
        from recsys_plugins.training.tower import train_tower

        rows, seed = np.arange(len(self.catalog)), self.context.settings.seed
        buckets = 1 << int(np.clip(np.log2(len(rows) * 32), 12, 19))
        self.of_bucket, self.of_product = np.zeros(buckets, np.int32), np.zeros(len(rows), np.int32)
        feature_ids = self._features_of(rows, self.catalog.table)
        pairs = np.column_stack([history.sources, history.candidates])[history.approved]
        if len(pairs):
            weights = history.weights(half_lives=2)[history.approved]
            self.embeddings, places = train_tower(
                feature_ids, buckets, pairs, weights, self.options, seed
            )
            self.of_bucket, self.of_product = places[:buckets], places[buckets:]
        self._place(rows, feature_ids)

    def encode(self, queries: ReplacementQueries) -> np.ndarray:
        encoded = self.vectors[queries.sources]
        encoded[:, -1] = 1
        return encoded

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        return _likeness(self.vectors, self.content, queries.sources, *candidates)

    def _features_of(self, rows: np.ndarray, products: pl.DataFrame) -> Ragged:
        # Popularity is read from the catalog, where training hides what it must not see.
        known = pl.Series(self.catalog.popularity[rows], dtype=pl.Float64)
        popularity = pl.when(pl.col("popularity").is_not_null()).then(known)
        bands = {
            "\0price": (pl.col("price").log() * 3).round(),
            "\0popularity": (popularity.log1p() * 2).round(),
        }
        banded, columns = products.with_columns(**bands), [*self.options.columns, *bands]
        return hashed_features(self.catalog, rows, banded, len(self.of_bucket), columns=columns)

    def _place(self, rows: np.ndarray, feature_ids: Ragged) -> None:
        sums = embedding_sums(
            feature_ids._replace(values=self.of_bucket[feature_ids.values]), self.embeddings
        )
        sums /= np.sqrt(feature_ids.lengths.clip(1), dtype=np.float32)[:, None]
        content = _scaled(sums, 0)
        self.content = put(self.content, rows, np.rint(content * 127))
        sums += self.embeddings[self.of_product[rows]]
        self.vectors = put(self.vectors, rows, _scaled(sums, self.options.temperature))


_COLUMNS = column_numbers(Tower.features)


def _scaled(sums: np.ndarray, appeal_scale: float) -> np.ndarray:
    """Directions of unit length, then the appeal."""
    vectors = sums / np.linalg.norm(sums[:, :-1], axis=1, keepdims=True).clip(1e-9)
    vectors[:, -1] = sums[:, -1] * appeal_scale
    return vectors


@kernel
def _likeness(
    vectors: np.ndarray,
    content: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns, last = np.empty((len(items), len(_COLUMNS)), np.float32), vectors.shape[1] - 1
    for query in range(len(sources)):
        source = sources[query]
        for at in range(offsets[query], offsets[query + 1]):
            item, cosine, plain = items[at], np.float32(0), np.float32(0)
            for column in range(last + 1):
                cosine += vectors[source, column] * vectors[item, column]
                plain += np.float32(content[source, column]) * np.float32(content[item, column])
            cosine -= vectors[source, last] * vectors[item, last]
            columns[at, _COLUMNS.similarity] = cosine
            columns[at, _COLUMNS.score] = cosine + vectors[item, last]
            columns[at, _COLUMNS.content] = plain / 127**2
    return columns
