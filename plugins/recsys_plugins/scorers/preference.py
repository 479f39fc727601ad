"""The chance that a client keeps a product if it is sent."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from recsys import api
from recsys.api import Candidates, Scorer, SetHistory, SetQueries, kernel, key_of, mixed

_TERMS = 9  # of a product and a client; each column of context adds two
_MEAN, _PRECISION, _SENT = range(3)  # what is held of each weight


class Preference(Scorer[SetQueries, SetHistory]):
    """A logistic model of `kept` from the product, the client's tastes and the context.

    It has seen only what was sent, so it is not to be trusted far from what a stylist would send.
    """

    name = "preference"
    pipelines = ("selection",)
    features = ("keep",)
    given = ("forgotten",)
    saved = ("weights", "columns", "outcomes")

    class Options(api.Options):
        prior_variance: PositiveFloat = 0.15  # of each weight, before any outcome is seen
        least_outcomes: PositiveInt = 30  # both kept and returned, before it answers

    def setup(self) -> None:
        self.weights = np.zeros((0, 3), np.float32)  # by the hash of a term
        self.columns: list[str] = []
        self.outcomes = np.zeros(2, np.int64)  # returned, kept
        self._forgotten: Counter[int] = Counter()  # how often, by a client's code

    def fit(self, history: SetHistory) -> None:
        self.setup()
        self.columns = history.context_columns
        self.observe(history)

    def observe(self, history: SetHistory) -> None:
        kept = history.table["kept"]
        if not kept.count():
            return
        if not len(self.weights):
            size = np.clip(8 * kept.count(), 1 << (18 if history.live else 16), 1 << 21)
            self.weights = np.zeros((size, 3), np.float32)
        judged = kept.is_not_null().to_numpy()
        outcomes = kept.drop_nulls().to_numpy().copy()
        heads = history.heads
        columns = [heads[name] if name in heads else [None] * len(heads) for name in self.columns]
        askers = self._askers(heads["client_id"].to_list(), [list(column) for column in columns])
        pairs = (history.owners[judged].astype(np.int64), history.items.values[judged])
        self._run(askers, *pairs, outcomes)
        self.outcomes += np.bincount(outcomes, minlength=2)

    @property
    def forgotten(self) -> list[int]:
        """A client's code for each time that they were forgotten."""
        return list(self._forgotten.elements())

    @forgotten.setter
    def forgotten(self, codes: list[int]) -> None:
        self._forgotten = Counter(codes)

    def forget(self, client_ids: Sequence[str]) -> None:
        """Weights are shared by hashing, so a client's are put out of reach and not removed."""
        self._forgotten.update(self.context.names.codes(client_ids).tolist())

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        if self.outcomes.min() < self.options.least_outcomes:
            return np.full((len(candidates.items), 1), np.nan, np.float32)
        columns = [[context.get(name) for context in queries.contexts] for name in self.columns]
        askers = self._askers(queries.clients, columns)
        return self._run(askers, candidates.owners, candidates.items, np.zeros(0, bool))

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        return [f"{features['keep']:.0%} likely to be kept"]

    def _askers(
        self, clients: Sequence[str | None], columns: Sequence[Sequence[str | None]]
    ) -> np.ndarray:
        """A column of codes for each set: its client, then its context. 0 is unknown."""
        codes = np.array([self.context.names.codes(column) for column in (clients, *columns)])
        for at, code in enumerate(codes[0].tolist() if self._forgotten else ()):
            if code in self._forgotten:
                codes[0, at] = key_of(code, self._forgotten[code])
        return codes

    def _run(
        self, askers: np.ndarray, owners: np.ndarray, items: np.ndarray, outcomes: np.ndarray
    ) -> np.ndarray:
        catalog, precision = self.catalog, 1 / self.options.prior_variance
        traits = (catalog.brands, catalog.leaves, catalog.categories, catalog.prices)
        return _predict_and_learn(self.weights, precision, askers, owners, items, outcomes, *traits)


@kernel
def _predict_and_learn(
    weights: np.ndarray,
    precision: float,
    askers: np.ndarray,
    owners: np.ndarray,
    items: np.ndarray,
    outcomes: np.ndarray,
    brands: np.ndarray,
    leaves: np.ndarray,
    categories: np.ndarray,
    prices: np.ndarray,
) -> np.ndarray:
    """Each pair's chance. With `outcomes`, each is then learned by one Bayesian update."""
    chances = np.empty((len(items), 1), np.float32)
    places = np.empty(_TERMS + 2 * (len(askers) - 1), np.int64)
    for at in range(len(items)):
        item, client = np.int64(items[at]), askers[0, owners[at]]
        brand, aisle = np.int64(brands[item]), np.int64(categories[item, 1])
        group = np.int64(leaves[item] if leaves[item] else item + 1)
        band = np.int64(np.log2(1 + 100 * prices[item])) + 1 if prices[item] >= 0 else 0
        # A term is a pair of codes, and is absent if either is unknown.
        firsts = (1, group, item + 1, brand, client, client, client, client, client)
        seconds = (1, 1, 1, 1, 1, brand, aisle, band, item + 1)
        count, logit, variance = 0, 0.0, 0.0
        for term in range(_TERMS):
            if firsts[term] and seconds[term]:
                places[count] = _place(term, firsts[term], seconds[term], len(weights))
                count += 1
        for column in range(1, len(askers)):
            value = askers[column, owners[at]]
            if value:
                alone = _place(_TERMS + column, value, 0, len(weights))
                paired = _place(_TERMS + column, value, group, len(weights))
                places[count], places[count + 1] = alone, paired
                count += 2
                if not len(outcomes) and weights[paired, _MEAN] > 0:
                    # What is seldom sent in a context, and then kept, was likely asked for.
                    usual = weights[places[1], _SENT] / (weights[places[0], _SENT] + 1)
                    exposure = weights[paired, _SENT] / (usual * weights[alone, _SENT] + 1e-9)
                    logit -= weights[paired, _MEAN] * (1 - min(exposure, 1) ** 2)
        for place in places[:count]:
            logit += weights[place, _MEAN]
            variance += 1 / (precision + weights[place, _PRECISION])
        chances[at, 0] = chance = 1 / (1 + np.exp(-logit / np.sqrt(1 + variance * np.pi / 8)))
        if len(outcomes):
            curvature = chance * (1 - chance)
            step = (outcomes[at] - chance) / (1 + variance * curvature)
            for place in places[:count]:
                weights[place, _MEAN] += step / (precision + weights[place, _PRECISION])
                weights[place, _PRECISION] += curvature / (1 + variance * curvature)
                weights[place, _SENT] += 1
    return chances


@kernel
def _place(term: int, first: Any, second: Any, size: int) -> int:
    return mixed((mixed(first * 1024 + term) << 31) + second) % size
