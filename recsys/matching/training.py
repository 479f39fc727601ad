"""Training the matching engine: examples for the ensembler, then the threshold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged, offsets_of
from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Examples, History, Ranking
from recsys.engine.pipeline import Engine
from recsys.engine.task import Trained
from recsys.matching.decisions import Decider, Decisions
from recsys.matching.queries import OfferQueries, columns_of_table
from recsys.matching.settings import MatchingSettings
from recsys.matching.synthetic_offers import made_up_offers

_ENOUGH_LABELS = 500  # with as many, no offers are made up
_ENOUGH_NONES = 30  # held-out products stand in for these, but are easier to refuse
_MADE_UP_HELD_OUT = 0.22
_BATCH = 2000


class _Part(NamedTuple):
    examples: Examples
    truth: np.ndarray  # each offer's product, or -1
    real: np.ndarray  # whether it was labelled, and not made up


class MatchTrainer:
    def __init__(
        self, engine: Engine, decider: Decider, settings: MatchingSettings, shelf: Shelf
    ) -> None:
        self.engine, self.decider, self.settings, self.shelf = engine, decider, settings, shelf
        self.random = np.random.default_rng(settings.seed)

    def train(self, labels: pl.DataFrame) -> Trained:
        parts = list(self._labelled_parts(labels))
        self.engine.fit(History(labels))
        parts += self._made_up_parts(len(labels))
        if not parts:
            parts = list(self._parts(labels.clear(), 0.0, 1.0, real=False))
        examples = Examples.joined([part.examples for part in parts])
        truth = np.concatenate([part.truth for part in parts])
        real = np.concatenate([part.real for part in parts])
        probabilities = self.engine.learn(examples)

        owners = examples.candidates.owners
        judged = real & (np.bincount(owners, np.isnan(probabilities), len(real)) == 0)
        kept = judged[owners]
        candidates = examples.candidates._replace(
            offsets=offsets_of(np.diff(examples.candidates.offsets)[judged]),
            items=examples.candidates.items[kept],
        )
        features = examples.features._replace(values=examples.features.values[kept])
        ranking = Ranking(candidates, features, probabilities[kept], "")
        notes = self.decider.fit(ranking, truth[judged])
        if labels.is_empty():
            notes = ["learned from offers made up from the catalog: its precision is unverified"]
        elif self.decider.verified and labels["product"].null_count() < _ENOUGH_NONES:
            self.decider.threshold = max(self.decider.threshold, self.settings.precision)
            notes.append(
                "few labelled offers have no product: its precision on those is unverified"
            )
        return Trained(self._figures(self.decider.decide(ranking), truth[judged]), notes)

    def _labelled_parts(self, labels: pl.DataFrame) -> Iterator[_Part]:
        """Each fold's examples, from plugins that were fitted on the other folds."""
        settings = self.settings
        splits = max(settings.folds, 5, len(labels) // settings.most_examples)
        folds = self.random.permutation(len(labels)) % splits
        used = np.clip(settings.most_examples * splits // max(len(labels), 1), 1, settings.folds)
        products = labels["product"].fill_null(-1).to_numpy()
        none_share = (products < 0).sum() / max(len(labels), 1)
        lacking = max(settings.none_share - none_share, 0) / max(1 - none_share, 0.01)
        for fold in track(range(min(used, len(labels))), "Making examples"):
            draws = self.random.random(len(self.shelf.allowed))
            is_new = (products >= 0) & (draws[products] < settings.new_share)
            self.engine.fit(History(labels.filter((folds != fold) & ~is_new), final=False))
            # What is new may be missing from the catalog too, with no known offer to say so.
            chances = np.where(is_new, settings.none_share, lacking)[folds == fold]
            yield from self._parts(labels.filter(folds == fold), chances, 1.0, real=True)

    def _made_up_parts(self, labels: int) -> list[_Part]:
        lack = 1 - labels / _ENOUGH_LABELS
        if lack <= 0 or not self.settings.made_up_offers:
            return []
        catalog, settings = self.engine.context.catalog, self.settings
        offers = made_up_offers(catalog, settings.made_up_offers, settings.seed)
        weight = lack * min(1, _ENOUGH_LABELS / len(offers)) if labels else 1.0
        return list(self._parts(offers, _MADE_UP_HELD_OUT, weight, real=False))

    def _parts(
        self, offers: pl.DataFrame, chances: np.ndarray | float, weight: float, *, real: bool
    ) -> Iterator[_Part]:
        """`chances` are those of holding out an offer's product, which leaves it with none."""
        products = offers["product"].fill_null(-1).to_numpy()
        held_out = (products >= 0) & (self.random.random(len(offers)) < chances)
        groups = offers["product" if real else "source"].fill_null(-1).to_numpy().astype(np.int64)
        groups = np.where(groups < 0, self.random.integers(1 << 32, 1 << 62, len(groups)), groups)

        def part(start: int) -> _Part:
            rows = slice(start, start + _BATCH)
            queries = OfferQueries.of(columns_of_table(offers[rows]), self.shelf)
            hidden = products[rows][held_out[rows]]
            queries.excluded = Ragged.from_offsets(offsets_of(held_out[rows]), hidden)
            truth = np.where(held_out[rows], -1, products[rows])
            candidates = self.engine.propose(queries)
            features = self.engine.describe(queries, candidates)
            right = candidates.items == truth[candidates.owners]
            weights = np.full(len(truth), weight)
            examples = Examples(
                "choice_or_none", candidates, features, right, right, groups[rows], weights
            )
            return _Part(examples, truth, np.full(len(truth), real))

        return in_parallel(part, range(0, max(len(offers), 1), _BATCH))

    def _figures(self, decisions: Decisions, truth: np.ndarray) -> dict[str, float]:
        figures = {"threshold": self.decider.threshold}
        matchable, matched = (truth >= 0).sum(), self.decider.matched(decisions)
        right = (decisions.products == truth) & (truth >= 0)
        if self.decider.verified:
            figures |= {"top1": right.sum() / matchable, "recall": right[matched].sum() / matchable}
            figures |= {"precision": right[matched].mean()} if matched.any() else {}
        return figures
