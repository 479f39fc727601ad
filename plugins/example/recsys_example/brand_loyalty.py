"""A scorer with options, trained state, live feedback and an explanation."""

from collections.abc import Mapping

import numpy as np
from pydantic import PositiveFloat

from recsys import api
from recsys.api import Candidates, ImpressionHistory, ReplacementQueries, Scorer, grown


class BrandLoyalty(Scorer[ReplacementQueries, ImpressionHistory]):
    """How often customers who wanted a product have refused another brand in its place."""

    name = "brand-loyalty"
    pipelines = ("replacement",)
    features = ("refusal_rate",)
    saved = ("offered", "refused")

    class Options(api.Options):
        smoothing: PositiveFloat = 4.0  # imagined offers, half of them refused

    def setup(self) -> None:
        self.offered, self.refused = np.zeros(0), np.zeros(0)  # by the product that was wanted

    def index(self, rows: np.ndarray, products: object) -> None:
        self.offered = grown(self.offered, len(self.catalog))
        self.refused = grown(self.refused, len(self.catalog))

    def fit(self, history: ImpressionHistory) -> None:
        self.offered[:] = self.refused[:] = 0  # each fit replaces the last
        self.observe(history)

    def observe(self, history: ImpressionHistory) -> None:
        sources, candidates = history.sources, history.candidates
        switched = self.catalog.brands[sources] != self.catalog.brands[candidates]
        np.add.at(self.offered, sources, switched)
        np.add.at(self.refused, sources, switched & ~history.approved)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        sources, smoothing = queries.sources[candidates.owners], self.options.smoothing
        rates = (self.refused[sources] + smoothing / 2) / (self.offered[sources] + smoothing)
        switched = self.catalog.brands[sources] != self.catalog.brands[candidates.items]
        return np.where(switched, rates, np.nan)[:, None]

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> list[str]:
        return [f"other brands are refused about {features['refusal_rate']:.0%} of the time"]
