"""Training the tower: a sampled softmax over approved pairs.

torch differentiates the loss. Kernels gather and update the embeddings, because a step touches
few of them and torch's sparse optimisers would take most of its time.
"""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from recsys.api import Ragged, kernel
from recsys_plugins.training.loop import hold_and_decay, minimise

_INITIAL_SPREAD = 0.02
_DAMPING = 1.0  # keeps a rare word's first steps short
_APPEAL_PACE = 4.0  # appeal is a logit, so it has further to go than a direction


class _Embeddings:
    """A table, and the optimiser of the rows that its latest sums were made from."""

    def __init__(self, table: np.ndarray, learning_rate: float) -> None:
        self.table, self.squares = table, np.zeros(len(table), np.float32)
        self.param_groups: list[dict[str, Any]] = [{"lr": learning_rate}]

    def sums(self, feature_ids: tuple, ids: np.ndarray) -> torch.Tensor:
        self._rows = (feature_ids, ids)
        self._sums = torch.from_numpy(_gather(self.table, feature_ids, ids)).requires_grad_()
        return self._sums

    def zero_grad(self) -> None:
        self._sums.grad = None

    def step(self) -> None:
        assert self._sums.grad is not None
        gradients, rate = self._sums.grad.numpy(), self.param_groups[0]["lr"]
        _update(self.table, self.squares, *self._rows, gradients, rate)


def train_tower(
    feature_ids: Ragged,
    buckets: int,
    pairs: np.ndarray,
    weights: np.ndarray,
    options: Any,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Learn from rows of (source, approved candidate).

    Returns the embeddings that were trained, after a row of zeros, and the row of each bucket
    and then of each product.
    """
    random, products = np.random.default_rng(seed), feature_ids.size
    table = np.zeros((buckets + products, options.width), np.float32)
    used = np.unique(feature_ids.values)
    table[used, :-1] = random.normal(0, _INITIAL_SPREAD, (len(used), options.width - 1))
    embeddings = _Embeddings(table, options.learning_rate)
    # A product that nobody has met is not known to be a bad substitute, so it is no rival.
    met = np.unique(pairs)

    batch = min(options.batch, max(32, len(pairs) // 4))
    strangers = batch // 2
    shares = weights / weights.sum()
    # How often each product is among a step's candidates, which the softmax must discount.
    drawn = batch * np.bincount(pairs[:, 1], shares, products) + strangers / len(met)
    log_drawn = np.log(drawn).astype(np.float32)
    steps = int(np.clip(options.epochs * len(pairs) / batch, *options.steps))
    chosen = pairs[random.choice(len(pairs), (steps, batch), p=shares)]

    def loss(step_pairs: np.ndarray) -> torch.Tensor:
        rows = np.concatenate([*step_pairs.T, random.choice(met, strangers)])
        words = feature_ids.take(rows).packed()
        kept = random.random(len(words.values)) >= options.word_dropout
        with_id = random.random(len(rows)) >= options.id_dropout
        batch_features = (words.starts, words.ends, words.values, kept)
        ids = np.where(with_id, buckets + rows, -1)
        sums = embeddings.sums(batch_features, ids)
        return _loss(sums, rows, batch, log_drawn, options.temperature)

    minimise(map(loss, chosen), embeddings, steps, hold_and_decay, "Training the tower")
    table[:, -1] *= _APPEAL_PACE
    trained = embeddings.squares > 0
    kept = np.vstack([np.zeros_like(table[:1]), table[trained]])
    return kept, (trained * np.cumsum(trained)).astype(np.int32)


def _loss(
    sums: torch.Tensor, rows: np.ndarray, batch: int, log_drawn: np.ndarray, temperature: float
) -> torch.Tensor:
    """Each source must pick its candidate, and each candidate its source."""
    directions = functional.normalize(sums[:, :-1])
    logits = (directions[:batch] / temperature) @ directions[batch:].T
    with torch.no_grad():  # a product is no rival to itself
        logits[np.nonzero(rows[:batch, None] == rows[batch:])] = -1e4
    appeal = _APPEAL_PACE * sums[batch:, -1] - torch.from_numpy(log_drawn[rows[batch:]])
    wanted = torch.arange(batch)
    forward = functional.cross_entropy(logits + appeal, wanted, reduction="sum")
    backward = -logits[:, :batch].log_softmax(0).diagonal().sum()
    return forward + 0.5 * backward


@kernel
def _scale(kept: np.ndarray, start: int, end: int) -> np.float32:
    """One over the root of the number of features, raised to make up for what dropout took."""
    count = 0
    for at in range(start, end):
        count += kept[at]
    return np.float32(np.sqrt(end - start) / max(count, 1))


@kernel
def _gather(table: np.ndarray, feature_ids: tuple, ids: np.ndarray) -> np.ndarray:
    starts, ends, buckets, kept = feature_ids
    sums = np.zeros((len(ids), table.shape[1]), np.float32)
    for row in range(len(ids)):
        scale = _scale(kept, starts[row], ends[row])
        for at in range(starts[row], ends[row]):
            if kept[at]:
                for column in range(table.shape[1]):
                    sums[row, column] += scale * table[buckets[at], column]
        if ids[row] >= 0:
            for column in range(table.shape[1]):
                sums[row, column] += table[ids[row], column]
    return sums


@kernel
def _update(
    table: np.ndarray,
    squares: np.ndarray,
    feature_ids: tuple,
    ids: np.ndarray,
    gradients: np.ndarray,
    pace: float,
) -> None:
    """Adagrad, with one sum of squares for each embedding."""
    starts, ends, buckets, kept = feature_ids
    width = table.shape[1]
    for row in range(len(ids)):
        square = np.float32(0)
        for column in range(width):
            square += gradients[row, column] ** 2 / width
        for at in range(starts[row] - 1, ends[row]):
            is_word = at >= starts[row]
            target = buckets[at] if is_word else ids[row]
            if target >= 0 and (not is_word or kept[at]):
                squares[target] += square
                rate = np.float32(pace / np.sqrt(squares[target] + _DAMPING))
                for column in range(width):
                    table[target, column] -= rate * gradients[row, column]
