"""A product as a bag of hashed features, from which encoders make vectors for new products too."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recsys.api import Catalog, Ragged, kernel, label_code, mixed, row_of, terms_of


def product_bags(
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
    return Ragged.from_offsets(*_bags(terms, np.hstack(codes), buckets))


@kernel
def _bags(terms: Ragged, codes: np.ndarray, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    offsets, filled = np.zeros(len(codes) + 1, np.int64), 0
    bags = np.empty(len(terms.values) + codes.size, np.int32)
    for row in range(len(codes)):
        for term in row_of(terms, row):
            bags[filled] = term % buckets
            filled += 1
        for column in range(codes.shape[1]):
            if codes[row, column]:
                bags[filled] = mixed(codes[row, column] * 64 + column) % buckets
                filled += 1
        offsets[row + 1] = filled
    return offsets, bags[:filled]


@kernel
def bag_sums(bags: Ragged, embeddings: np.ndarray) -> np.ndarray:
    """The sum of each bag's embeddings: a trained `torch.nn.EmbeddingBag`, without torch."""
    sums = np.zeros((len(bags.starts), embeddings.shape[1]), np.float32)
    for row in range(len(sums)):
        for bucket in row_of(bags, row):
            for column in range(sums.shape[1]):
                sums[row, column] += embeddings[bucket, column]
    return sums
