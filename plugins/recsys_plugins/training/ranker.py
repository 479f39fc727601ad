"""The listwise ensembler's network, and how it is trained."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from recsys.api import Examples, Network, Ragged
from recsys_plugins.shared.scaling import standardised
from recsys_plugins.training.loop import Validation, minimise, warm_up_and_decay

_VALIDATIONS = 12  # during training; each member keeps its best
_PROBES = 256
_PROBED_RANGE = 4.0  # standard deviations
_FOLDS = 5  # each member holds one out, so with more members several hold out the same
_FARTHEST = 40.0  # logits, whose odds a float32 holds with room to spare
_ABSENT = -1e4  # the logit of padding


class Ranker(nn.Module):
    """Several two-layer networks side by side."""

    def __init__(self, width: int, options: Any, seed: int) -> None:
        super().__init__()
        self.random = np.random.default_rng([seed, 1])  # for dropout alone
        self.dropout, members = options.dropout, options.members
        shapes = list(pairwise((width, *options.hidden, 1)))
        self.weights = nn.ParameterList(
            torch.randn(members, fan_in, fan_out) * (fan_out > 1) / fan_in**0.5
            for fan_in, fan_out in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(members, 1, fan_out) for _, fan_out in shapes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Shaped (members, candidates)."""
        if self.training and self.dropout:  # NumPy draws bytes far faster than torch draws a mask
            draws = np.frombuffer(self.random.bytes(inputs.numel()), np.uint8).reshape(inputs.shape)
            kept = (draws >= round(256 * self.dropout)) * np.float32(1 / (1 - self.dropout))
            inputs = inputs * torch.from_numpy(kept)
        # Candidates go last, since the members' layers are too narrow to multiply quickly.
        (first, *weights), (bias, *biases) = self.weights, self.biases
        hidden = torch.addmm(bias.reshape(-1, 1), first.mT.flatten(0, 1), inputs.T)
        hidden = hidden.unflatten(0, (len(first), -1))
        for weight, bias in zip(weights, biases, strict=True):
            hidden = torch.baddbmm(bias.mT, weight.mT, hidden.relu())
        return hidden[:, 0]

    def averaged(self) -> nn.Module:
        """The members' mean as one plain network, which takes the fewest steps to run."""
        first, second, last = self.weights
        weights = (torch.cat(list(first), 1), torch.block_diag(*second), last.flatten(0, 1))
        layers = [nn.Linear(*weight.shape) for weight in weights]
        for layer, weight, bias in zip(layers, weights, self.biases, strict=True):
            layer.weight.data, layer.bias.data = weight.detach().T, bias.detach().flatten()
        layers[2].weight.data = layers[2].weight.data / len(last)
        layers[2].bias.data = layers[2].bias.data.mean(0, keepdim=True)
        return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])


class _Lists:
    """The examples, from which batches of whole queries are drawn."""

    def __init__(
        self,
        examples: Examples,
        inputs: np.ndarray,
        scaling: np.ndarray,
        priors: np.ndarray,
        pointwise_weight: float,
    ) -> None:
        self.examples, self.inputs, self.scaling, self.priors = examples, inputs, scaling, priors
        offsets = examples.candidates.offsets
        self.positions = Ragged.from_offsets(offsets, np.arange(offsets[-1]))
        refusals = examples.objective == "approval" and (examples.shown & ~examples.right).any()
        # Lists that are mostly judged options have few rivals to rank, and much to say of each.
        judged = min(2 * examples.shown.mean(), 1.0) if refusals and pointwise_weight else 0
        self.pointwise_weight = max(pointwise_weight, judged) if refusals else 0

    def logits(self, ranker: Ranker, positions: np.ndarray) -> torch.Tensor:
        """Each member's, for some candidates: its correction to the prior."""
        inputs = torch.from_numpy(standardised(self.inputs[positions], self.scaling))
        return ranker(inputs) + torch.from_numpy(self.priors[positions])

    def losses(self, ranker: Ranker, queries: np.ndarray) -> torch.Tensor:
        """Each member's weighted loss on each query."""
        batch = self.positions.take(queries).packed()
        present = torch.from_numpy(np.arange(max(batch.lengths.max(), 1)) < batch.lengths[:, None])
        flat = self.logits(ranker, batch.values)
        logits = flat.new_full((len(flat), *present.shape), _ABSENT).masked_scatter(present, flat)

        def padded(flags: np.ndarray) -> torch.Tensor:
            return torch.zeros_like(present).masked_scatter(
                present, torch.tensor(flags[batch.values])
            )

        right = padded(self.examples.right)
        if self.examples.objective == "approval":
            losses = self._approval(logits, right, padded(self.examples.shown))
        else:
            losses = self._choice(logits, right, padded(self.examples.shown))
        return losses * torch.from_numpy(self.examples.weights[queries]).float()

    def falls(
        self, ranker: Ranker, rising: np.ndarray, random: np.random.Generator
    ) -> torch.Tensor:
        """How far the correction drops as one of the `rising` inputs goes up, in some examples.

        Live feedback takes counts beyond any that training saw, where a network is free to err.
        """
        sample = self.inputs[random.integers(len(self.inputs), size=_PROBES)]
        before = standardised(sample, self.scaling)
        before[:, rising] += random.random((_PROBES, 1)) ** 2 * _PROBED_RANGE
        after = before.copy()
        after[np.arange(_PROBES), random.choice(rising, _PROBES)] += _PROBED_RANGE / 2
        lower, higher = ranker.eval()(torch.from_numpy(np.vstack([before, after]))).chunk(2, dim=1)
        return (lower - higher).relu().mean()

    def _choice(
        self, logits: torch.Tensor, right: torch.Tensor, shown: torch.Tensor
    ) -> torch.Tensor:
        found = right.any(-1)
        if self.examples.objective == "choice":
            return (
                logits.logsumexp(-1) - logits.masked_fill(~right, _ABSENT).logsumexp(-1)
            ) * found
        # "None" has logit 0. Where no candidate is known to be right, an unjudged one may be.
        possible = torch.where(found[:, None], right, ~shown)
        odds = logits.clamp(-_FARTHEST, _FARTHEST).exp()
        return odds.sum(-1).log1p() - ((odds * possible).sum(-1) + ~found).log()

    def _approval(
        self, logits: torch.Tensor, right: torch.Tensor, shown: torch.Tensor
    ) -> torch.Tensor:
        """Each approved candidate against the rest of its list, and each judged one by itself."""
        rivals = logits.masked_fill(right, _ABSENT).logsumexp(-1, keepdim=True)
        listwise = (functional.softplus(rivals - logits) * right).sum(-1)
        pointwise = ((functional.softplus(logits) - logits * right) * shown).sum(-1)
        return listwise + self.pointwise_weight * pointwise


def train_ranker(
    examples: Examples,
    inputs: np.ndarray,
    scaling: np.ndarray,
    priors: np.ndarray,
    rising: np.ndarray,
    options: Any,
    seed: int,
) -> tuple[Network, np.ndarray]:
    """The exported network, and each example's logit from the members that held it out, or NaN."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    ranker = Ranker(inputs.shape[1], options, seed)
    lists = _Lists(examples, inputs, scaling, priors, options.pointwise_weight)
    _, groups = np.unique(examples.groups, return_inverse=True)
    folds = random.permutation(groups.max() + 1)[groups] % _FOLDS
    held_out = torch.from_numpy(folds == np.arange(options.members)[:, None] % _FOLDS)
    learners = np.flatnonzero(~held_out.all(0).numpy())
    judges = random.permutation(np.flatnonzero(folds < options.members))[:8000]

    batches = ceil(len(learners) / options.batch_queries)
    steps = int(np.clip(options.epochs * batches, *options.steps)) if batches else 0

    def losses() -> Iterator[torch.Tensor]:
        while True:
            for queries in np.array_split(random.permutation(learners), batches):
                loss = (lists.losses(ranker.train(), queries) * ~held_out[:, queries]).mean()
                yield loss + lists.falls(ranker, rising, random) if len(rising) else loss

    optimiser = torch.optim.AdamW(
        ranker.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
    )
    best = _BestMembers(ranker, lists, judges, held_out)
    validation, title = Validation(best.check, _VALIDATIONS), "Training the ensembler"
    minimise(losses(), optimiser, steps, warm_up_and_decay, title, validation=validation)
    best.restore()

    logits = np.full(len(inputs), np.nan, np.float32)
    queries = examples.candidates.owners
    judged = np.flatnonzero(folds[queries] < options.members)
    with torch.no_grad():
        for part in np.array_split(judged, len(judged) // 50_000 + 1) if len(judged) else ():
            each = lists.logits(ranker.eval(), part).numpy()
            logits[part] = np.average(each, axis=0, weights=held_out.numpy()[:, queries[part]])
    return Network.export(ranker.averaged(), {"inputs": torch.zeros(2, inputs.shape[1])}), logits


class _BestMembers:
    """Each member's parameters from when it did best on the queries that it holds out."""

    def __init__(
        self, ranker: Ranker, lists: _Lists, judges: np.ndarray, held_out: torch.Tensor
    ) -> None:
        self.ranker, self.lists, self.judges, self.held_out = ranker, lists, judges, held_out
        self.losses = torch.full((len(held_out),), torch.inf)
        self.parameters = [each.detach().clone() for each in ranker.parameters()]

    @torch.no_grad()
    def check(self, done: float) -> bool:
        losses = torch.zeros_like(self.losses)
        for part in np.array_split(self.judges, len(self.judges) // 256 + 1):
            losses += (self.lists.losses(self.ranker.eval(), part) * self.held_out[:, part]).sum(1)
        better = losses <= self.losses
        self.losses[better] = losses[better]
        for kept, current in zip(self.parameters, self.ranker.parameters(), strict=True):
            kept[better] = current[better]
        return False

    @torch.no_grad()
    def restore(self) -> None:
        for kept, current in zip(self.parameters, self.ranker.parameters(), strict=True):
            current.copy_(kept)
