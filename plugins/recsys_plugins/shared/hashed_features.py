"""A product as hashed features, from which encoders make vectors for new products too."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recsys.api import Catalog, Ragged, kernel, label_code, mixed, row_of, terms_of


def hashed_features(
    catalog: Catalog,
    rows: np.ndarray,
    products: pl.DataFrame,
    buckets: int,
    *,
    grams: bool = False,
    columns: Sequence[str] = (),
) -> Ragged:
    """Buckets for each product's name, brand, category levels and the values of other `columns`."""
    codes = [catalog.brands[rows, None], catalog.categories[rows]]
    for column in columns:
        cells = products[column].to_list() if column in products.columns else [None] * len(rows)
        codes.append(np.array([[label_code(cell and str(cell))] for cell in cells], np.int32))
    terms = terms_of(catalog.texts.take(rows), grams=grams)
    return Ragged.from_offsets(*_hashed(terms, np.hstack(codes), buckets))


@kernel
def _hashed(terms: Ragged, codes: np.ndarray, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    offsets, filled = np.zeros(len(codes) + 1, np.int64), 0
    feature_ids = np.empty(len(terms.values) + codes.size, np.int32)
    for row in range(len(codes)):
        for term in row_of(terms, row):
            feature_ids[filled] = term % buckets
            filled += 1
        for column in range(codes.shape[1]):
            if codes[row, column]:
                feature_ids[filled] = mixed(codes[row, column] * 64 + column) % buckets
                filled += 1
        offsets[row + 1] = filled
    return offsets, feature_ids[:filled]


@kernel
def embedding_sums(feature_ids: Ragged, embeddings: np.ndarray) -> np.ndarray:
    """Each row's embeddings, summed: a trained `torch.nn.EmbeddingBag`, without torch."""
    sums = np.zeros((len(feature_ids.starts), embeddings.shape[1]), np.float32)
    for row in range(len(sums)):
        for bucket in row_of(feature_ids, row):
            for column in range(sums.shape[1]):
                sums[row, column] += embeddings[bucket, column]
    return sums


def sum_scales(feature_ids: Ragged) -> np.ndarray:
    """A column that keeps the sums of many and of few features at one scale."""
    return (feature_ids.lengths.clip(1)[:, None] ** -0.5).astype(np.float32)
