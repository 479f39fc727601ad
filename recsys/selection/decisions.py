"""From the engine's ranking to suggestions."""

from dataclasses import dataclass

import numpy as np

from recsys.answers import Suggestion
from recsys.engine.batches import Ranking
from recsys.engine.pipeline import Engine
from recsys.selection.queries import Asked, SetQueries


@dataclass(slots=True)
class Ranked:
    """A batch's candidates, with their final probabilities."""

    engine: Engine
    queries: SetQueries
    ranking: Ranking
    probabilities: np.ndarray
    keep: np.ndarray | None  # each candidate's chance of being kept, if any query is nudged

    def explained(self, query: int, position: int) -> Suggestion:
        """One candidate, with its reasons and features."""
        item = int(self.ranking.candidates.items[position])
        features = self.ranking.features.of(position)
        reasons = self.engine.explain(self.queries, query, item, features)
        if self.keep is not None and not np.isnan(self.keep[position]):
            features["nudge.keep"] = float(self.keep[position])
            reasons.append(f"{self.keep[position]:.0%} likely to be kept")
        product_id = self.engine.context.catalog.ids[item]
        return Suggestion(product_id, float(self.probabilities[position]), reasons, features)

    def suggestions(self, query: int, positions: np.ndarray, explain: bool) -> list[Suggestion]:
        """The candidates at some positions of the ranking."""
        if explain:
            return [self.explained(query, position) for position in positions.tolist()]
        ids = self.engine.context.catalog.ids
        items = self.ranking.candidates.items[positions].tolist()
        chances = self.probabilities[positions].tolist()
        return [Suggestion(ids[item], chance) for item, chance in zip(items, chances, strict=True)]

    def fallback(self, query: int, asked: Asked) -> str:
        """What was done instead of a normal answer, if anything."""
        notes = [self.ranking.fallback] if self.ranking.fallback else []
        if not asked.items:
            notes.append("the set has no known item: answered from context and popularity")
        if asked.request.nudge and self.keep is not None:
            start, end = self.ranking.candidates.offsets[query : query + 2]
            if end > start and np.isnan(self.keep[start:end]).all():
                notes.append("not nudged: train with a kept column, or give keep_probabilities")
        return "; ".join(notes)
