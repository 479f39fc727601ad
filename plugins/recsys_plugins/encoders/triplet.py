"""A text encoder that puts a product's offers near each other and near its name."""

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import Encoder, OfferHistory, OfferQueries, Ragged, decoded, put, terms_of
from recsys_plugins.shared.hashed_features import embedding_sums

_MOST_PRODUCTS = 100_000  # that training draws from, those with offers first
_AT_ONCE = 100_000


class Triplet(Encoder[OfferQueries, OfferHistory]):
    """Embeddings of words and 4-grams, trained with the batch-hard triplet loss."""

    name = "triplet"
    pipelines = ("matching",)
    saved = portable = ("embeddings",)
    derived = ("vectors",)

    class Options(api.Options):
        width: PositiveInt = 256
        most_buckets: int = Field(1 << 17, ge=256)
        products: int = Field(128, ge=2)  # in a batch
        offers: int = Field(4, ge=2)  # of each product in a batch; its name counts as one
        margin: PositiveFloat = 0.5
        dropout: float = Field(0.1, ge=0, lt=1)  # of terms
        learning_rate: PositiveFloat = 0.05
        epochs: PositiveInt = 8
        most_steps: PositiveInt = 2000

    def setup(self) -> None:
        self.embeddings = np.zeros((0, self.options.width), np.float32)
        self.vectors = np.zeros((0, self.options.width), np.float32)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if len(self.embeddings):
            self.vectors = put(self.vectors, rows, self.vectors_of(self.catalog.texts.take(rows)))

    def fit(self, history: OfferHistory) -> None:
        from recsys_plugins.training.triplet import train_triplet

        matches, seed = np.flatnonzero(history.products >= 0), self.context.settings.seed
        owners = history.products[matches]
        rows = np.random.default_rng(seed).permutation(len(self.catalog))
        rows = rows[np.argsort(~np.isin(rows, owners), kind="stable")][:_MOST_PRODUCTS]
        names = self.catalog.texts.take(rows).packed()
        in_order = rows[np.argsort(decoded(names))]  # look-alikes become neighbours
        texts = names.put(np.arange(len(owners)) + len(rows), history.queries(matches).texts)
        terms = terms_of(texts)
        buckets = int(np.clip(4 * len(np.unique(terms.values)), 256, self.options.most_buckets))
        feature_ids = terms._replace(values=terms.values % buckets)
        members = np.arange(texts.size)
        groups = Ragged.from_groups(np.r_[rows, owners], members, len(self.catalog)).take(in_order)
        counts = np.bincount(feature_ids.values, minlength=buckets)
        rarity = np.log(1 + texts.size / (1 + counts)).astype(np.float32)
        self.embeddings = train_triplet(feature_ids, groups, rarity, self.options, seed)
        self.vectors = self.vectors_of(self.catalog.texts)

    def encode(self, queries: OfferQueries) -> np.ndarray:
        return self.vectors_of(queries.texts)

    def vectors_of(self, texts: Ragged) -> np.ndarray:
        """A vector of length 1 for each normalised text; zeros for an empty one."""
        vectors = np.empty((texts.size, self.options.width), np.float32)
        for start in range(0, texts.size, _AT_ONCE):
            terms = terms_of(texts.take(slice(start, start + _AT_ONCE)))
            feature_ids = terms._replace(values=terms.values % len(self.embeddings))
            sums = embedding_sums(feature_ids, self.embeddings)
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            vectors[start : start + _AT_ONCE] = sums / lengths.clip(1e-9)
        return vectors
