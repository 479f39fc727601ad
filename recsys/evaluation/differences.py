"""Whether one model is better than another, by a bootstrap over the cases that both answered."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from recsys.evaluation.figures import Outcomes, measured

_RESAMPLES = 400
_MOST_GROUPS = 10_000  # in one resample


@dataclass(frozen=True)
class Difference:
    """One figure of two models, with a 95% confidence interval for `bundle - other`."""

    bundle: float
    other: float
    difference: float
    low: float
    high: float


def differences(
    first: Outcomes, second: Outcomes, names: Sequence[str], seed: int
) -> dict[str, Difference]:
    """Cases are resampled by `group`, and each resample is the same for both models."""
    pair = [
        first.take(np.isin(first["case"], second["case"])),
        second.take(np.isin(second["case"], first["case"])),
    ]
    ours, theirs = (measured(outcomes, names) for outcomes in pair)
    shared = [name for name in ours if name in theirs]
    if not shared:
        return {}
    random, groups = np.random.default_rng(seed), np.unique(pair[0]["group"])
    chosen = np.sort(random.permutation(groups)[:_MOST_GROUPS])
    resampled = _resampled(pair, chosen, shared, random)
    found = {}
    for name in filter(resampled.get, shared):
        difference = ours[name] - theirs[name]
        ends = np.quantile(resampled[name], [0.025, 0.975])
        if len(chosen) < len(groups):  # fewer groups spread more widely, by a known factor
            ends = difference + sqrt(len(chosen) / len(groups)) * (ends - np.mean(resampled[name]))
        found[name] = Difference(ours[name], theirs[name], difference, *ends.tolist())
    return found


def _resampled(
    pair: list[Outcomes], groups: np.ndarray, names: Sequence[str], random: np.random.Generator
) -> dict[str, list[float]]:
    """Each figure's difference in every resample of these sorted groups that defines it."""
    pair = [outcomes.take(np.isin(outcomes["group"], groups)) for outcomes in pair]
    owners = [np.searchsorted(groups, outcomes["group"]) for outcomes in pair]
    values = defaultdict(list)
    for _ in range(_RESAMPLES):
        draws = np.bincount(random.integers(len(groups), size=len(groups)), minlength=len(groups))
        ours, theirs = (
            measured(outcomes.take(np.repeat(np.arange(len(outcomes)), draws[own])), names)
            for outcomes, own in zip(pair, owners, strict=True)
        )
        for name in ours.keys() & theirs.keys():
            values[name].append(ours[name] - theirs[name])
    return values
