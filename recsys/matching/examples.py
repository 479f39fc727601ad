"""Running offers whose products are known through the engine, for the ensembler to learn from."""

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged, offsets_of
from recsys.engine.batches import Candidates, Examples, Objective
from recsys.matching.matcher import Matcher
from recsys.matching.pairs import joined
from recsys.matching.queries import columns_of_table


def examples_of(task: Matcher, cases: pl.DataFrame, objective: Objective) -> Examples:
    """From `cases_of`, with a `group` and a `weight` each, and whether its product is `hidden`."""
    engine, copies = task.engine, task.duplicates.copies
    queries, hidden = task.queries(columns_of_table(cases)), cases["hidden"].to_numpy()
    right, wrong = _lists(cases["right"]), _lists(cases["wrong"])
    queries.excluded = right._replace(ends=np.where(hidden, right.ends, right.starts))
    candidates = joined(_lists(cases["asked"]), engine.propose(queries))
    candidates = task.duplicates.merged(candidates)[0]
    candidates = candidates.where(~_among(candidates, queries.excluded, copies))

    is_right, owners = _among(candidates, right, copies), candidates.owners
    is_whole = cases["settled"].to_numpy()  # whether every other candidate is wrong
    if task.equivalents.common:
        is_whole = is_whole & (right.lengths == 0)
        groups = task.equivalents.group_of(np.arange(len(copies)))
        is_right |= _among(candidates, right, groups)
    judged = is_whole[owners] | is_right | _among(candidates, wrong, copies)
    features = engine.describe(queries, candidates)
    groups, weights = cases["group"].to_numpy(), cases["weight"].to_numpy()
    synthetic = (cases["origin"] != "label").to_numpy()
    return Examples(objective, candidates, features, is_right, judged, groups, weights, synthetic)


def _lists(column: pl.Series) -> Ragged:
    values = column.explode().drop_nulls().to_numpy(writable=True)
    return Ragged.from_offsets(offsets_of(column.list.len().to_numpy()), values)


def _among(candidates: Candidates, products: Ragged, keys: np.ndarray) -> np.ndarray:
    """Whether each candidate has the key of one of its query's products."""
    listed = products.take(candidates.owners).packed()
    positions = np.repeat(np.arange(listed.size), listed.lengths)
    agree = keys[listed.values] == keys[candidates.items[positions]]
    return np.bincount(positions, agree, listed.size) > 0
