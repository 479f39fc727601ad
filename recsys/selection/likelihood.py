"""The chance of a whole set, from the chances of each next item."""

import math
from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

from recsys.engine.batches import Queries
from recsys.engine.kinds import Encoder

_EXACT_UP_TO = 5  # items: 120 orders, but only 31 distinct partial sets
_STEPS = 96  # partial sets to spend on the orders of a larger set

# From partial sets to the log-probability, given each, of every item of the whole set.
Conditionals = Callable[[Sequence[Sequence[int]]], np.ndarray]


def inventory_log_probabilities(encoder: Encoder, queries: Queries) -> np.ndarray:
    """A softmax over the shelf for each query: -inf for what it may not get."""
    logits = encoder.encoded(queries) @ encoder.vectors.T
    logits[:, ~queries.shelf.allowed] = -np.inf
    excluded = queries.excluded.packed()
    logits[np.repeat(np.arange(len(queries)), excluded.lengths), excluded.values] = -np.inf
    logits -= log_sum_exp(logits)[:, None]
    return logits


def log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Of each row. It is finite even where the whole row is -inf."""
    peak = logits.max(axis=1, initial=-1e30)
    return peak + np.log(np.exp(logits - peak[:, None]).sum(axis=1).clip(1e-30))


def judge(size: int, conditionals: Conditionals) -> tuple[float, np.ndarray, np.ndarray]:
    """A set's log-likelihood, then each item's log-probability given the others and given none.

    The likelihood is the chance of drawing just these items in `size` draws, in any order. For a
    large set it is estimated from a fixed sample of orders.
    """
    if size <= _EXACT_UP_TO:
        orders = [list(order) for order in permutations(range(size))]
    else:
        random = np.random.default_rng(size)
        orders = [random.permutation(size).tolist() for _ in range(max(2, _STEPS // size))]
    numbers: dict[frozenset[int], int] = {frozenset(): 0}

    def number(part: Sequence[int]) -> int:
        return numbers.setdefault(frozenset(part), len(numbers))

    steps = [[number(order[:step]) for step in range(size)] for order in orders]
    others = [number([*range(item), *range(item + 1, size)]) for item in range(size)]
    chances = conditionals([sorted(part) for part in numbers]).astype(np.float64)
    of_orders = chances[steps, orders].sum(axis=1)
    mean = np.logaddexp.reduce(of_orders) - math.log(len(orders))
    total = min(float(mean) + math.lgamma(size + 1), 0.0)
    return total, chances[others, range(size)], chances[0]
