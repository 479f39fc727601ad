"""Training the set network by maximum likelihood, on random prefixes of shuffled sets."""

from collections.abc import Iterator
from copy import deepcopy
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch

from recsys.api import Ragged, SetHistory, expected_counts
from recsys_plugins.training.loop import Validation, minimise, warm_up_and_decay
from recsys_plugins.training.set_network import SetModel

_VALIDATIONS = 8  # during training
_JUDGED_SETS = 6000
_JUDGED_LOGITS = 100_000_000  # fewer sets are judged in a large catalog
_CONTEXT_DROPOUT = 0.25  # of each column, so that the network can do without any
_BATCHES_SORTED = 8  # drawn together and sorted by size, which saves most of the padding
_LEAST_GAIN = 0.0005  # nats; a season may matter to only a few of the held-back sets
_BARRED = -1e4


class Batch(NamedTuple):
    """Shuffled sets, a row each, cut into what is given and what is still wanted."""

    products: np.ndarray
    given: np.ndarray
    wanted: np.ndarray
    context: np.ndarray

    @classmethod
    def of(cls, sets: Ragged, context: np.ndarray, random: np.random.Generator) -> "Batch":
        """Shuffle each set, and cut it at a random length."""
        lengths = sets.lengths[:, None]
        places = np.arange(lengths.max())
        present = places < lengths
        order = np.argsort(random.random(present.shape) + ~present, axis=1)
        products = sets.values[sets.starts[:, None] + order * present]
        given = places < random.integers(lengths)
        return cls(products, given, present & ~given, context)


class Trainer:
    """One fit of a model to a history. `context` has a row per set, as `SetModel` takes it."""

    def __init__(
        self, model: SetModel, history: SetHistory, context: np.ndarray, options: Any, seed: int
    ) -> None:
        self.model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        self.options, self.random = options, np.random.default_rng(seed)
        self.sets, origins = history.short_sets
        self.context = context[origins]
        weights = history.weights(options.half_life)
        # A set has as many conditionals as items, and each draw samples one.
        self.draws = np.cumsum(weights[origins] * self.sets.lengths)
        size = len(model.trust)
        counts = np.bincount(history.items.values, minlength=size)
        weighted = np.bincount(history.items.values, weights[history.owners], size) + 1e-3
        self.seen, self.shares = np.flatnonzero(counts), weighted / weighted.sum()
        self.prior = np.log(weighted).astype(np.float32)
        # What was never chosen takes no part in training, and gets its share afterwards.
        usual = np.where(counts > 0, weighted / counts.clip(1), 1)
        self.final_prior = np.log(usual * expected_counts(counts)).astype(np.float32)
        # A product added later was not passed over, so it starts as a middling one.
        never = np.log(expected_counts(np.append(counts, 0))[-1])
        self.new_bias = float(max(never, np.median(self.final_prior)))
        self.batch_size = options.batch_sets * (4 if len(history) > 200_000 else 1)
        passes = options.epochs * len(history.table) ** 0.5 * len(history) ** 0.5
        self.steps = int(np.clip(passes / self.batch_size, *options.steps))

    def train(self, share: float, judged: list[Batch]) -> float:
        """Run a share of the schedule, or keep its best point. Returns the share that was kept."""
        model, options = self.model, self.options
        optimiser = torch.optim.AdamW(
            model.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
        )
        best, least, kept = None, np.inf, share

        def keep_the_best(done: float) -> bool:
            nonlocal best, least, kept
            if (loss := self.losses(judged).mean()) < least:
                best, least, kept = deepcopy(model.state_dict()), loss, done
            return done - kept > 2.5 / _VALIDATIONS

        minimise(
            map(self._sampled_loss, self._batches()),
            optimiser,
            self.steps,
            warm_up_and_decay,
            "Training the set network",
            validation=Validation(keep_the_best, _VALIDATIONS) if judged else None,
            share=share,
        )
        if best:
            model.load_state_dict(best)
        return kept

    def judged(self, history: SetHistory, context: np.ndarray) -> list[Batch]:
        """Fixed batches of held-back sets, to validate on."""
        sets, origins = history.short_sets
        if not sets.size:
            return []
        count = min(_JUDGED_SETS, 5 * sets.size, max(_JUDGED_LOGITS // len(self.prior), 256))
        chosen = np.resize(self.random.permutation(sets.size), count)
        chosen = chosen[np.argsort(sets.lengths[chosen], kind="stable")]
        parts = np.array_split(chosen, ceil(len(chosen) / 128))
        return [Batch.of(sets.take(part), context[origins[part]], self.random) for part in parts]

    @torch.no_grad()
    def losses(self, batches: list[Batch]) -> np.ndarray:
        """Each set's loss, with a softmax over the whole catalog."""
        vectors = self.model.eval().vectors(np.arange(len(self.prior)))
        losses = [self._losses(each, vectors, each.products, self.final_prior) for each in batches]
        return torch.cat(losses).cpu().numpy()

    @torch.no_grad()
    def context_strengths(self, judged: list[Batch], columns: list[list[int]]) -> list[float]:
        """For each column, given as its rows, the strength that does best: 0 if none helps.

        A column's vectors hold noise beside their signal, so half strength may help where full
        strength does not. Columns are settled in turn, so that of two copies one stays.
        """
        table, strengths = self.model.contexts, []
        for rows in columns:
            learned, losses = table[rows], {}
            for strength in (0.0, 0.5, 1.0) if judged and rows else ():
                table[rows] = learned * strength
                losses[strength] = self.losses(judged).mean() + _LEAST_GAIN * (strength > 0)
            strengths.append(min(losses, key=losses.__getitem__, default=0.0))
            table[rows] = learned * strengths[-1]
        return strengths

    def _batches(self) -> Iterator[Batch]:
        random = self.random
        while True:
            points = random.random(self.batch_size * _BATCHES_SORTED) * self.draws[-1]
            chosen = np.searchsorted(self.draws, points)
            lengths = self.sets.take(chosen).lengths
            parts = chosen[np.argsort(lengths, kind="stable")].reshape(_BATCHES_SORTED, -1)
            for part in random.permutation(parts):
                context = self.context[part]
                context = context * (random.random(context.shape) >= _CONTEXT_DROPOUT)
                yield Batch.of(self.sets.take(part), context, random)

    def _sampled_loss(self, batch: Batch) -> torch.Tensor:
        """The softmax is over the batch's products and some at random, corrected for the draw."""
        negatives = self.options.negatives
        products, prior = self.seen, self.prior[self.seen]
        if len(self.seen) > 2 * negatives:
            drawn = self.random.choice(self.seen, negatives)
            products = np.unique(np.concatenate([batch.products.ravel(), drawn]))
            rates = self.shares[products] * (batch.given | batch.wanted).sum()
            chances = -np.expm1(-rates - negatives / len(self.seen))
            prior = self.prior[products] - np.log(chances).astype(np.float32)
        members = np.searchsorted(products, batch.products)
        return self._losses(batch, self.model.train().vectors(products), members, prior).mean()

    def _losses(
        self, batch: Batch, vectors: torch.Tensor, members: np.ndarray, prior: np.ndarray
    ) -> torch.Tensor:
        """Any wanted item is as likely to be next in a shuffle, so the loss is their mean."""
        model = self.model
        places, given = model.tensor(members).long(), model.tensor(batch.given)
        questions = model.questions(vectors, places, given, batch.context)
        logits = torch.addmm(model.tensor(prior), questions, vectors.T)
        with torch.no_grad():  # a constant shift, which the gradient need not know of
            logits.scatter_add_(1, places, given * _BARRED)
        wanted = model.tensor(batch.wanted)
        return -(logits.log_softmax(1).gather(1, places) * wanted).sum(1) / wanted.sum(1)
