"""Filters that can say why they refuse a substitute, and what a shopper should know of one."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from recsys.engine.batches import Candidates
from recsys.engine.kinds import Filter
from recsys.replacement.history import ImpressionHistory
from recsys.replacement.queries import ReplacementQueries

_KEPT_MASKS = 64


class Objection(NamedTuple):
    """Why a product may not be offered."""

    reason: str  # follows the product's id, as in "adds peanuts"
    waiver: tuple[str, ...] = ()  # the `waived_needs` that would lift it, if any would


class Remarks(NamedTuple):
    """What is said of a product that may be offered."""

    changes: tuple[str, ...] = ()  # for the shopper
    caution: str = ""  # why it must not be sent without asking


class Rule(Filter[ReplacementQueries, ImpressionHistory]):
    """A filter with words. Any other `Filter` is a hard rule that only its name explains."""

    # False for one that only keeps filler out of lists, and so never refuses an item in hand.
    is_hard: ClassVar[bool] = True

    def objections(self, queries: ReplacementQueries, query: int, item: int) -> Sequence[Objection]:
        """The reasons against one product that `keep` refused."""
        return ()

    def remarks(
        self, queries: ReplacementQueries, candidates: Candidates
    ) -> Sequence[Remarks] | None:
        """One for each candidate, or None if this rule has nothing to say of any."""
        return None


class Masks(dict[Hashable, np.ndarray]):
    """A rule's latest answers to `eligible`. The rule clears them when products change."""

    def of(self, key: Hashable, rule: Rule, queries: ReplacementQueries) -> np.ndarray:
        """`rule.keep` over the whole catalog, for one query whose answer `key` settles."""
        mask = self.get(key)
        if mask is None:
            if len(self) >= _KEPT_MASKS:
                self.clear()
            rows = np.arange(len(rule.catalog), dtype=np.int32)
            mask = self[key] = rule.keep(queries, Candidates(np.array([0, len(rows)]), rows))
        return mask
