import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.api import HashTable, Ragged, best_positions, grown, key_of, scratch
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
def test_a_multimap_gives_each_key_its_values_latest_first(batches):
    table, texts = MultiMap(), []
    for batch in batches:
        table.add(keys_of(batch), np.arange(len(batch)) + len(texts))
        texts += batch
    for text in {*texts, "absent"}:
        _, found = table.find(Ragged.from_lists([keys_of([text])], np.int64), 1000)
        assert found.tolist() == [at for at in range(len(texts))[::-1] if texts[at] == text]


@quick
@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(1, 60)))))
def test_a_hash_table_sums_and_removes_as_a_dict_does(steps):
    def keys(numbers):
        return np.array([key_of(number, 0) for number in numbers], np.int64)

    table, expected = HashTable(1), np.zeros(61)
    for removes, numbers in steps:
        if removes:
            table.remove(keys(numbers))
            expected[numbers] = 0
        else:
            table.add(keys(numbers), np.ones((len(numbers), 1)))
            np.add.at(expected, numbers, 1)
    assert table.get(keys(range(61)))[:, 0].tolist() == expected.tolist()
    assert table.used == np.count_nonzero(expected)


@quick
@given(st.integers(0, 8), st.integers(0, 8), st.integers(0, 12))
def test_growing_a_slice_leaves_its_array_alone(start, stop, size):
    whole = grown(np.arange(1, 8), 8, fill=8)
    part = whole[start:stop]
    expected = [*part, *[-1] * (size - len(part))]
    assert grown(part, size, fill=-1).tolist() == expected
    assert whole.tolist() == list(range(1, 9))


def test_scratch_arrays_are_apart_by_package_and_type():
    def asked_by(module, dtype):
        return eval(
            "scratch('slots', 4, dtype)", {"__name__": module, "scratch": scratch, "dtype": dtype}
        )

    ours = asked_by("ours.one", np.int32)
    assert asked_by("ours.other", np.int32) is ours
    assert asked_by("theirs", np.int32) is not ours
    assert asked_by("ours.one", np.float64).dtype == np.float64
