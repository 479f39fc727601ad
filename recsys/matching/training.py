"""Training matching: folds of labelled offers, synthetic ones where those are few, a threshold."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged, offsets_of
from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Candidates, Examples, Ranking
from recsys.engine.pipeline import Engine
from recsys.engine.training import Trained, Trainer
from recsys.matching.decisions import Decider, Decisions
from recsys.matching.history import OfferHistory
from recsys.matching.queries import OfferQueries, columns_of_table
from recsys.matching.synthetic_offers import synthetic_offers

_ENOUGH_LABELS = 500  # with as many, there are no synthetic offers
_ENOUGH_NONES = 30  # hidden products stand in for these, but are easier to refuse
_SYNTHETIC_HIDDEN = 0.22
_BATCH = 2000


class _HeldOut(NamedTuple):
    offers: pl.DataFrame
    hidden_share: np.ndarray | float  # the chance of hiding an offer's product, so that it has none
    weight: float
    real: bool  # labelled, and not synthetic


class MatchTrainer(Trainer[OfferHistory, _HeldOut]):
    """Every labelled offer becomes an example, in the fold that leaves it out."""

    objective = "choice_or_none"

    def __init__(self, engine: Engine, decider: Decider, shelf: Shelf) -> None:
        super().__init__(engine)
        self.decider, self.settings, self.shelf = decider, decider.settings, shelf
        self._truth = np.zeros(0, np.int32)  # of each example: its product, or -1
        self._real = np.zeros(0, bool)

    def split(self, history: OfferHistory) -> Iterator[tuple[OfferHistory, _HeldOut]]:
        """Folds of the labels, then synthetic offers against plugins that know them all."""
        settings, labels, products = self.settings, history.table, history.products
        splits = max(settings.folds, 5, len(labels) // settings.most_examples)
        folds = self.random.permutation(len(labels)) % splits
        used = np.clip(settings.most_examples * splits // max(len(labels), 1), 1, settings.folds)
        none_share = (products < 0).sum() / max(len(labels), 1)
        lacking = max(settings.none_share - none_share, 0) / max(1 - none_share, 0.01)
        for fold in track(range(min(used, len(labels))), "Making examples"):
            draws = self.random.random(len(self.shelf.allowed))
            is_new = (products >= 0) & (draws[products] < settings.new_share)
            known = replace(history, table=labels.filter((folds != fold) & ~is_new), final=False)
            # What is new may be missing from the catalog too, with no known offer to say so.
            chances = np.where(is_new, settings.none_share, lacking)[folds == fold]
            yield known, _HeldOut(labels.filter(folds == fold), chances, 1.0, real=True)

        lack = 1 - len(labels) / _ENOUGH_LABELS
        if lack > 0 and settings.made_up_offers:
            catalog = self.engine.context.catalog
            offers = synthetic_offers(catalog, settings.made_up_offers, settings.seed)
            weight = lack * min(1, _ENOUGH_LABELS / len(offers)) if len(labels) else 1.0
            yield history, _HeldOut(offers, _SYNTHETIC_HIDDEN, weight, real=False)

    def examples(self, held_out: _HeldOut) -> Iterator[Examples]:
        """Each offer's candidates, some with the right product hidden."""
        offers, engine = held_out.offers, self.engine
        products = offers["product"].fill_null(-1).to_numpy()
        hidden = (products >= 0) & (self.random.random(len(offers)) < held_out.hidden_share)
        groups = offers["product" if held_out.real else "source"].fill_null(-1).to_numpy()
        alone = self.random.integers(1 << 32, 1 << 62, len(groups))
        groups, truth = np.where(groups < 0, alone, groups), np.where(hidden, -1, products)
        self._truth = np.append(self._truth, truth)
        self._real = np.append(self._real, np.full(len(truth), held_out.real))

        def batch(start: int) -> Examples:
            rows = slice(start, start + _BATCH)
            columns = columns_of_table(offers[rows])
            queries = OfferQueries.of(
                columns, self.shelf, engine.context.names, engine.context.catalog.reader
            )
            excluded = products[rows][hidden[rows]]
            queries.excluded = Ragged.from_offsets(offsets_of(hidden[rows]), excluded)
            candidates = engine.propose(queries)
            features = engine.describe(queries, candidates)
            right = candidates.items == truth[rows][candidates.owners]
            weights = np.full(len(queries), held_out.weight)
            return Examples(
                self.objective, candidates, features, right, right, groups[rows], weights
            )

        return in_parallel(batch, range(0, len(offers), _BATCH))

    def validate(
        self, history: OfferHistory, examples: Examples, probabilities: np.ndarray
    ) -> Trained:
        """Set the threshold by the labelled offers."""
        judged = self._real & examples.judged(probabilities)
        (offsets, items), kept = examples.candidates, judged[examples.candidates.owners]
        candidates = Candidates(offsets_of(np.diff(offsets)[judged]), items[kept])
        features = examples.features._replace(values=examples.features.values[kept])
        ranking, truth = Ranking(candidates, features, probabilities[kept], ""), self._truth[judged]
        notes = self.decider.fit(ranking, truth)
        if history.table.is_empty():
            notes = ["learned from synthetic offers alone: its precision is unverified"]
        elif self.decider.verified and (history.products < 0).sum() < _ENOUGH_NONES:
            self.decider.threshold = max(self.decider.threshold, self.settings.precision)
            notes.append(
                "few labelled offers have no product: its precision on those is unverified"
            )
        return Trained(self._figures(self.decider.decide(ranking), truth), notes)

    def _figures(self, decisions: Decisions, truth: np.ndarray) -> dict[str, float]:
        figures = {"threshold": self.decider.threshold}
        matchable, matched = (truth >= 0).sum(), self.decider.matched(decisions)
        right = (decisions.products == truth) & (truth >= 0)
        if self.decider.verified:
            figures |= {"top1": right.sum() / matchable, "recall": right[matched].sum() / matchable}
            figures |= {"precision": right[matched].mean()} if matched.any() else {}
        return figures
