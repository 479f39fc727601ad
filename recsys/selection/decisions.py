"""From requests to the engine's queries, and from its ranking to suggestions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.answers import Suggestion
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged
from recsys.engine.batches import Ranking
from recsys.engine.pipeline import Engine
from recsys.requests import SetRequest
from recsys.selection.checks import check_set
from recsys.selection.history import SetQueries, context_of


@dataclass(slots=True)
class Asked:
    """A checked request, in catalog rows."""

    request: SetRequest
    items: Sequence[int]
    excluded: Sequence[int]
    unknown_ids: list[str]
    context: dict[str, str]

    @classmethod
    def of(cls, request: SetRequest, catalog: Catalog) -> "Asked":
        check_set(request)
        items, unknown_ids = catalog.split_known(request.product_ids)
        excluded, _ = catalog.split_known(request.excluded_ids)
        context = context_of({"retailer_id": request.retailer_id, **request.context})
        return cls(request, items, excluded, unknown_ids, context)

    def with_items(self, items: Sequence[int]) -> "Asked":
        return Asked(self.request, items, (), self.unknown_ids, self.context)


def queries_of(asked: Sequence[Asked], shelf: Shelf) -> SetQueries:
    excluded = items = Ragged.from_lists([sorted(each.items) for each in asked])
    if any(each.excluded for each in asked):
        excluded = Ragged.from_lists([[*each.items, *each.excluded] for each in asked])
    return SetQueries(
        items=items,
        excluded=excluded,
        shelf=shelf,
        clients=[each.request.client_id for each in asked],
        contexts=[each.context for each in asked],
    )


@dataclass(slots=True)
class Ranked:
    """A batch's candidates, with their final probabilities."""

    engine: Engine
    queries: SetQueries
    ranking: Ranking
    probabilities: np.ndarray
    keep: np.ndarray | None  # each candidate's chance of being kept, if any query is nudged

    def explained(self, query: int, position: int) -> Suggestion:
        item = int(self.ranking.candidates.items[position])
        features = self.ranking.features.of(position)
        reasons = self.engine.explain(self.queries, query, item, features)
        if self.keep is not None and not np.isnan(self.keep[position]):
            features["nudge.keep"] = float(self.keep[position])
            reasons.append(f"{self.keep[position]:.0%} likely to be kept")
        product_id = self.engine.context.catalog.ids[item]
        return Suggestion(product_id, float(self.probabilities[position]), reasons, features)

    def suggestions(self, query: int, positions: np.ndarray, explain: bool) -> list[Suggestion]:
        if explain:
            return [self.explained(query, position) for position in positions.tolist()]
        ids = self.engine.context.catalog.ids
        items = self.ranking.candidates.items[positions].tolist()
        chances = self.probabilities[positions].tolist()
        return [Suggestion(ids[item], chance) for item, chance in zip(items, chances, strict=True)]

    def fallback(self, query: int, asked: Asked) -> str:
        notes = [self.ranking.fallback] if self.ranking.fallback else []
        if not asked.items:
            notes.append("the set has no known item: answered from context and popularity")
        if asked.request.nudge and self.keep is not None:
            start, end = self.ranking.candidates.offsets[query : query + 2]
            if end > start and np.isnan(self.keep[start:end]).all():
                notes.append("not nudged: train with a kept column, or give keep_probabilities")
        return "; ".join(notes)
