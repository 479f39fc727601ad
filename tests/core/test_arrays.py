import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.api import Ragged, best_positions
from recsys.compute.hash_table import MultiMap
from recsys.compute.hashing import keys_of

quick = settings(max_examples=100, derandomize=True, deadline=None)


@quick
@given(st.lists(st.sampled_from([-2.5, -1.0, 0.0, 0.5, 3.0, np.inf])), st.integers(0, 12))
def test_best_positions_are_a_stable_sort(scores, count):
    scores = np.array(scores, np.float32)
    expected = np.argsort(-scores, kind="stable")[:count]
    assert best_positions(scores, count).tolist() == expected.tolist()


@quick
@given(st.lists(st.tuples(st.integers(0, 6), st.lists(st.integers(0, 99), max_size=4))))
def test_ragged_rows_keep_their_latest_values(edits):
    ragged, expected = Ragged.empty(), {}
    for row, values in edits:
        ragged, expected[row] = ragged.put(np.array([row]), Ragged.from_lists([values])), values
    assert {row: ragged.row(row).tolist() for row in expected} == expected


@quick
@given(st.lists(st.lists(st.sampled_from(["", "a", "A", "a ", "ab", "é"]))))
def test_a_key_table_gives_each_key_its_values_latest_first(batches):
    table, texts = MultiMap(), []
    for batch in batches:
        table.add(keys_of(batch), np.arange(len(batch)) + len(texts))
        texts += batch
    for text in {*texts, "absent"}:
        _, found = table.find(Ragged.from_lists([keys_of([text])], np.int64), 1000)
        assert found.tolist() == [at for at in range(len(texts))[::-1] if texts[at] == text]
