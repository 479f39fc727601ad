"""The one learned ensembler of all three pipelines."""

from itertools import compress

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import Candidates, Ensembler, Examples, Features, Network, Objective, kernel
from recsys_plugins.shared.probabilities import probabilities_of, weight_vector, weighted_sums
from recsys_plugins.shared.scaling import scaling_of, standardised


class Listwise(Ensembler):
    """A small network over each candidate's features, trained on whole lists, then calibrated.

    It learns a correction to the `prior` weighted sum. With too few labels, the prior answers.
    """

    name = "listwise"
    saved = ("objective", "network", "scaling", "tempering", "slope", "intercept", "calibrated")

    class Options(api.Options):
        prior: dict[str, float] = {}  # by `scorer.feature`; absent features are skipped
        prior_bias: float = 0.0
        reads: list[str] = []  # the scorers whose features it learns from; all, if none is named
        margins: bool = False  # also give it each feature's margin over the best other candidate
        rising: list[str] = []  # features that it is taught never to count against a candidate
        hidden: tuple[PositiveInt, PositiveInt] = (96, 32)
        members: int = Field(1, ge=1, le=16)  # networks averaged, each validated on its own fold
        dropout: float = Field(0.0, ge=0, lt=1)
        learning_rate: PositiveFloat = 0.003
        weight_decay: NonNegativeFloat = 0.01
        epochs: PositiveInt = 12
        steps: tuple[PositiveInt, PositiveInt] = (300, 4000)  # the fewest and most, whatever epochs
        batch_queries: PositiveInt = 128
        pointwise_weight: NonNegativeFloat = 1.0  # of approvals against refusals, beside the lists
        least_labels: PositiveInt = 30

    def setup(self) -> None:
        self.objective: Objective = "approval"
        self.network = Network()
        self.scaling = np.zeros((2, 0), np.float32)  # see `scaling_of`
        self.tempering = [1.0, 0.0]  # a factor and an addend for the logits of `choice_or_none`
        self.slope, self.intercept = 1.0, 0.0  # Platt scaling, which keeps the order
        names, reads = self.context.feature_names, self.options.reads
        self._prior = weight_vector(self.options.prior, names)
        self._read = np.array([not reads or name.partition(".")[0] in reads for name in names])

    def learn(self, examples: Examples) -> np.ndarray:
        from recsys_plugins.training.calibration import fit_platt, fit_tempering
        from recsys_plugins.training.ranker import train_ranker

        self.objective, candidates = examples.objective, examples.candidates
        if examples.right.sum() < self.options.least_labels:
            return super().learn(examples)
        inputs, priors = self._inputs(candidates, examples.features), self._sums(examples.features)
        self.scaling = scaling_of(inputs)
        lists = (examples, inputs, self.scaling, priors)
        read = list(compress(examples.features.names, self._read))
        rising = np.flatnonzero(np.isin(read, self.options.rising))
        seed = self.context.settings.seed
        self.network, logits = train_ranker(*lists, rising, self.options, seed)

        self.calibrated = True
        if self.objective == "choice_or_none":
            self.tempering = fit_tempering(logits, examples)
        if self.objective == "approval":
            refusals = (examples.shown & ~examples.right).sum()
            self.calibrated = bool(refusals >= self.options.least_labels)
            judged = ~np.isnan(logits) & ~examples.synthetic[candidates.owners]
            judged &= examples.shown | (not self.calibrated)
            weights = examples.weights[candidates.owners][judged]
            self.slope, self.intercept = fit_platt(logits[judged], examples.right[judged], weights)
        return self._probabilities(candidates, logits)

    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        logits = self._sums(features)
        if self.network and len(logits):
            inputs = standardised(self._inputs(candidates, features), self.scaling)
            logits += self.network(inputs=inputs)[:, 0]
        return self._probabilities(candidates, logits)

    def _sums(self, features: Features) -> np.ndarray:
        return weighted_sums(features.values, self._prior, self.options.prior_bias)

    def _inputs(self, candidates: Candidates, features: Features) -> np.ndarray:
        values = features.values.compress(self._read, 1) if self.options.reads else features.values
        return _with_margins(values, candidates.offsets) if self.options.margins else values

    def _log_odds(self, candidates: Candidates, logits: np.ndarray) -> np.ndarray:
        if self.objective == "approval":
            return logits
        logits = logits * np.float32(self.tempering[0]) + np.float32(self.tempering[1])
        return _log_odds(probabilities_of(logits, candidates.offsets, self.objective))

    def _probabilities(self, candidates: Candidates, logits: np.ndarray) -> np.ndarray:
        if self.objective == "choice":
            return probabilities_of(logits, candidates.offsets, self.objective)
        return _platt(self._log_odds(candidates, logits), self.slope, self.intercept)


@kernel
def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    log_odds = np.empty_like(probabilities)
    for at, probability in enumerate(probabilities):
        log_odds[at] = np.log((probability + 1e-30) / (1 + 1e-7 - probability))
    return log_odds


@kernel
def _platt(log_odds: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    probabilities = np.empty_like(log_odds)
    for at in range(len(log_odds)):
        probabilities[at] = 1 / (1 + np.exp(-slope * log_odds[at] - intercept))
    return probabilities


@kernel
def _with_margins(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The features, then each less the best that another candidate of its query has."""
    width = values.shape[1]
    inputs = np.empty((len(values), 2 * width), np.float32)
    best, second = np.empty(width, np.float32), np.empty(width, np.float32)
    for query in range(len(offsets) - 1):
        best[:], second[:] = -np.inf, -np.inf
        for row in range(offsets[query], offsets[query + 1]):
            for column in range(width):
                value = values[row, column]
                first = best[column]  # comparisons with an unknown value are false
                lesser = first if value > first else value
                second[column] = lesser if lesser > second[column] else second[column]
                best[column] = value if value > first else first
        for row in range(offsets[query], offsets[query + 1]):
            own, margins = inputs[row, :width], inputs[row, width:]
            for column in range(width):
                value, first, runner_up = values[row, column], best[column], second[column]
                rival = runner_up if value == first else first
                own[column], margins[column] = value, value - rival if rival > -np.inf else value
    return inputs
