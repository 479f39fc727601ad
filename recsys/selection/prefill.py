"""Building sets an item at a time, each ranked against those before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from recsys.answers import FilledSet, Suggestion
from recsys.catalog.lock import ReadWriteLock
from recsys.requests import PrefillRequest
from recsys.selection.constraints import Limits

_TRIES_PER_SET = 3  # sampling may repeat a set


@dataclass(slots=True)
class Step:
    """The candidates for a set's next item."""

    items: np.ndarray
    probabilities: np.ndarray
    suggestion: Callable[[int], Suggestion]  # for a position


# From the items so far, and whether each product may come next.
Ranker = Callable[[Sequence[int], np.ndarray], Step]


class Filler:
    """Fills one request. It takes the lock for each set, so that a write waits for one at most."""

    limits: Limits  # of the set being filled: between sets, the catalog may grow

    def __init__(
        self,
        request: PrefillRequest,
        lock: ReadWriteLock,
        current_limits: Callable[[], Limits],
        rank: Ranker,
        ids: Sequence[str],
    ) -> None:
        self.request, self.lock, self.current_limits = request, lock, current_limits
        self.rank, self.ids = rank, ids
        self.temperature = self.request.temperature
        self.random = np.random.default_rng(self.request.seed) if self.temperature else None

    def sets(self, locked: list[int]) -> list[FilledSet]:
        """Distinct sets. Without sampling, each does without the first choices of those before."""
        found: dict[frozenset[int], FilledSet] = {}
        barred: list[int] = []
        longest = 0
        for _ in range(self.request.count * (_TRIES_PER_SET if self.temperature else 1)):
            with self.lock:
                self.limits = self.current_limits()
                chosen, added = self._fill(locked, barred)
                total, unmet = float(self.limits.prices[chosen].sum()), self.limits.unmet(chosen)
            if len(chosen) >= longest:
                longest = len(chosen)
                filled = FilledSet(
                    [self.ids[row] for row in locked],
                    added,
                    None if np.isnan(total) else round(total, 8),
                    unmet,
                )
                found.setdefault(frozenset(chosen), filled)
            if len(found) == self.request.count or not added:
                break
            if not self.temperature:
                barred.append(chosen[len(locked)])
        return list(found.values())

    def _fill(self, locked: list[int], barred: list[int]) -> tuple[list[int], list[Suggestion]]:
        chosen, added = list(locked), []
        while len(chosen) < self.request.size:
            allowed = self.limits.open(chosen)
            allowed[barred] = False
            if self.request.budget is None:
                step = self.rank(chosen, allowed)
                position = int(self._merits(step).argmax()) if len(step.items) else None
            else:
                step, position = self._within_budget(chosen, allowed)
            if position is None:
                break
            chosen.append(int(step.items[position]))
            added.append(step.suggestion(position))
        return chosen, added

    def _within_budget(self, chosen: list[int], allowed: np.ndarray) -> tuple[Step, int | None]:
        """The best item that leaves enough to fill as many places as can be filled now."""
        limits, prices = self.limits, self.limits.prices
        cheapest, left = limits.cheapest(chosen), limits.left(chosen)
        places = len(cheapest)
        dearest = left - prices[cheapest[:-1]].sum() if places else -1.0
        step = self.rank(chosen, allowed & (prices <= dearest))
        if len(step.items):
            costs = prices[step.items]
            # So that one dear item does not leave the other places to the cheapest in the shop.
            modest = _lower_quartile(costs, step.probabilities)
            lavish = costs > max(left - (places - 1) * modest, left / places)
            for position in np.lexsort((-self._merits(step), lavish)).tolist():
                if len(limits.cheapest([*chosen, step.items[position]])) >= places - 1:
                    return step, position
        safe = np.zeros_like(allowed)
        safe[cheapest] = True
        step = self.rank(chosen, allowed & safe)
        return step, int(self._merits(step).argmax()) if len(step.items) else None

    def _merits(self, step: Step) -> np.ndarray:
        """The largest is a draw from the probabilities at the request's temperature."""
        if self.random is None:
            return step.probabilities
        noise = self.random.gumbel(size=len(step.items))
        return np.log(step.probabilities.clip(1e-30)) + min(self.temperature, 1e9) * noise


def _lower_quartile(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, totals[-1] / 4)]])
