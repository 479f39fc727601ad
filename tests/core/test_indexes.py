import numpy as np
import pytest

from recsys.api import Ragged, ReadWriteLock
from recsys_plugins.shared.indexes.vectors import VectorIndex, exact_search


@pytest.fixture
def vectors():
    vectors = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
    vectors[:500] = vectors[0]  # equal vectors cut an hnswlib graph apart
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_the_graph_finds_what_an_exact_search_finds(vectors):
    index, allowed = VectorIndex(exact_below=100), np.arange(3000) % 3 > 0
    index.build(vectors)
    queries, excluded = vectors[500:700], Ragged.from_lists([[row] for row in range(500, 700)])
    found = index.search(vectors, queries, 5, allowed, excluded)
    exact = exact_search(vectors, queries, 5, allowed, excluded)
    assert allowed[found.items].all()
    assert (found.items != found.owners + 500).all()
    assert (vectors[found.items] == vectors[exact.items]).all(axis=1).mean() > 0.97


def test_a_changed_vector_is_found_at_once(vectors):
    index = VectorIndex(exact_below=100)
    index.build(vectors)
    vectors[2000] = -vectors[2000]
    index.changed(np.array([2000]))
    found = index.search(vectors, vectors[2000:2001], 1, np.ones(3000, bool), Ragged.empty(1))
    assert found.items.tolist() == [2000]


@pytest.mark.parametrize("built", [50, 600])
def test_many_new_rows_are_folded_into_a_graph_that_finds_them(vectors, built):
    """With 50 rows there was no graph before, so the fold must take the old ones in too."""
    vectors = vectors[450:]
    index, size = VectorIndex(exact_below=100), len(vectors)
    index.build(vectors[:built])
    index.changed(np.arange(50, size))
    index.fold(lambda: vectors, ReadWriteLock())

    def found(matrix, rows):
        nothing = Ragged.empty(len(rows))
        return index.search(matrix, matrix[rows], 1, np.ones(size, bool), nothing).items

    rows = np.arange(50, size, 10)
    assert (found(vectors, rows) == rows).mean() > 0.97
    assert found(vectors, [0])[0] < 50
    # A search that still scored the new rows one by one would notice this change.
    vectors[2000] = -vectors[2000]
    assert found(vectors, [2000]).tolist() != [2000]
    index.changed(np.array([2000]))
    assert found(vectors, [2000]).tolist() == [2000]
