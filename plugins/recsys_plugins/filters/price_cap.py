"""A request's cap on price."""

import numpy as np

from recsys.api import Candidates, Objection, ReplacementQueries, Rule, kernel, units_for

_ROUNDING = 1 + 1e-9


class PriceCap(Rule):
    """Both one unit and the suggested quantity must be under the cap. An unknown price is not."""

    name = "price-cap"
    pipelines = ("replacement",)
    enforces = ("max_price_ratio",)

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (queries.sources, queries.max_price_ratios, queries.quantities)
        return _affordable(queries.shelf.prices, self.catalog.sizes, *asked, *candidates)

    def objections(self, queries: ReplacementQueries, query: int, item: int) -> list[Objection]:
        is_priced = np.isfinite(queries.shelf.prices[[queries.sources[query], item]]).all()
        return [
            Objection(
                "is over the price cap" if is_priced else "is not known to be under the price cap"
            )
        ]

    def eligible(self, queries: ReplacementQueries) -> np.ndarray | None:
        prices, ratio = queries.shelf.prices, queries.max_price_ratios[0]
        return prices <= ratio * prices[queries.sources[0]] * _ROUNDING if ratio < np.inf else None


@kernel
def _affordable(
    prices: np.ndarray,
    sizes: np.ndarray,
    sources: np.ndarray,
    ratios: np.ndarray,
    ordered: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    affordable = np.ones(len(items), np.bool_)
    for query in range(len(sources)):
        if ratios[query] < np.inf:
            cap = ratios[query] * prices[sources[query]] * _ROUNDING
            for at in range(offsets[query], offsets[query + 1]):
                units = units_for(sizes, sources[query], items[at], ordered[query])
                affordable[at] = prices[items[at]] * max(1, units / ordered[query]) <= cap
    return affordable
