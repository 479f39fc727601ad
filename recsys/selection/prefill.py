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
    """Fills one request. It takes the lock for each item, so that a write waits for one at most."""

    limits: Limits  # as they were when the set being filled was begun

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

    def sets(self, locked: list[int], pause: Callable[[], None]) -> list[FilledSet]:
        """Distinct sets. Without sampling, each does without the first choices of those before.

        `pause` is called before each item, outside the lock.
        """
        found: dict[frozenset[int], FilledSet] = {}
        barred: list[int] = []
        longest = 0
        for _ in range(self.request.count * (_TRIES_PER_SET if self.temperature else 1)):
            with self.lock:
                self.limits = self.current_limits()
            chosen, added = self._fill(locked, barred, pause)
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

    def _fill(
        self, locked: list[int], barred: list[int], pause: Callable[[], None]
    ) -> tuple[list[int], list[Suggestion]]:
        limits, chosen, added = self.limits, list(locked), []
        allowed = limits.open(chosen)
        allowed[barred] = False
        cheapest = np.zeros(0, np.int64)
        while len(chosen) < self.request.size:
            pause()
            if self.request.budget is not None:
                # The cheapest way to go on is part of the way before: the shelf is searched once.
                cheapest = limits.cheapest(chosen, cheapest)
                if not len(cheapest):
                    cheapest = limits.cheapest(chosen, limits.by_price(allowed))
            with self.lock:
                if self.request.budget is None:
                    step, position = self._best(chosen, allowed)
                else:
                    step, position = self._within_budget(chosen, allowed, cheapest)
                if position is None:
                    break
                added.append(step.suggestion(position))
            chosen.append(int(step.items[position]))
            limits.close(allowed, chosen)
        return chosen, added

    def _best(self, chosen: list[int], allowed: np.ndarray) -> tuple[Step, int | None]:
        step = self._rank(chosen, allowed)
        return step, int(self._merits(step).argmax()) if len(step.items) else None

    def _within_budget(
        self, chosen: list[int], allowed: np.ndarray, cheapest: np.ndarray
    ) -> tuple[Step, int | None]:
        """The best item that leaves enough to fill as many places as `cheapest` does."""
        prices, left, places = self.limits.prices, self.limits.left(chosen), len(cheapest)
        step = self._rank(chosen, allowed & self.limits.affordable(chosen, cheapest))
        if len(step.items):
            costs = prices[step.items]
            # So that one dear item does not leave the other places to the cheapest in the shop.
            modest = _lower_quartile(costs, step.probabilities)
            lavish = costs > max(left - (places - 1) * modest, left / places)
            order = np.lexsort((-self._merits(step), lavish))
            first = self.limits.first_to_leave_room(chosen, cheapest, step.items[order])
            if first is not None:
                return step, int(order[first])
        safe = np.zeros_like(allowed)
        safe[cheapest] = True
        return self._best(chosen, safe)

    def _rank(self, chosen: list[int], allowed: np.ndarray) -> Step:
        if added_since := len(self.ids) - len(allowed):
            allowed = np.pad(allowed, (0, added_since))
        return self.rank(chosen, allowed)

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
