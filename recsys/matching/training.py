"""Training matching: from labels, from synthetic offers where those are few, and from guesses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Examples
from recsys.engine.training import Trained, Trainer
from recsys.matching.examples import examples_of
from recsys.matching.history import OfferHistory
from recsys.matching.labels import as_cases
from recsys.matching.queries import columns_of_table
from recsys.matching.synthetic_offers import synthetic_offers
from recsys.matching.validation import HeldOut, tune

if TYPE_CHECKING:
    from recsys.matching.task import Matching

_ENOUGH_LABELS = 500  # with as many, there are no synthetic offers
_SYNTHETIC_HIDDEN = 0.22
_SURE = 0.9  # the least probability of a guess
_BATCH = 2000


class MatchTrainer(Trainer[OfferHistory, pl.DataFrame]):
    """Every case becomes an example, in the fold that leaves it out.

    A case is an offer as `cases_of` gives it, with its `origin`: a label, a guess or synthetic.
    """

    def __init__(self, task: "Matching") -> None:
        super().__init__(task.engine)
        self.task, self.settings, self.catalog = task, task.settings, task.catalog
        self.objective = "approval" if task.equivalents.common else "choice_or_none"
        self._cases, self._asked = pl.DataFrame(), []

    def train_on(self, labelled: pl.DataFrame, unlabelled: pl.DataFrame) -> Trained:
        """Learn from the labelled cases, then again with the confident matches of the others."""
        labelled = self._with_text(labelled).with_columns(origin=pl.lit("label"))
        unlabelled = self._with_text(unlabelled.tail(self.settings.most_examples))
        trained = self._train_on(labelled)
        for _ in range(self.settings.self_training if len(unlabelled) else 0):
            guesses = self._guesses(unlabelled)
            trained = self._train_on(pl.concat([guesses, labelled], how="diagonal_relaxed"))
        return trained

    def split(self, history: OfferHistory) -> Iterator[tuple[OfferHistory, pl.DataFrame]]:
        """Folds of the cases, then synthetic offers against plugins that know them all."""
        settings, cases = self.settings, self._cases
        splits = max(settings.folds, 5, len(cases) // settings.most_examples)
        folds = self.random.permutation(len(cases)) % splits
        used = np.clip(settings.most_examples * splits // max(len(cases), 1), 1, settings.folds)
        has_product, groups = cases["product"].is_not_null().to_numpy(), cases["group"].to_numpy()
        none_share = 1 - has_product.sum() / max(len(cases), 1)
        lacking = max(settings.none_share - none_share, 0) / max(1 - none_share, 0.01)
        for fold in track(range(min(used, len(cases))), "Making examples"):
            is_new = self.random.random(groups.max() + 1)[groups] < settings.new_share
            known = self._history(cases.filter((folds != fold) & ~is_new), final=False)
            hidden = has_product & (self.random.random(len(cases)) < lacking)
            yield known, cases.with_columns(hidden=hidden, weight=1.0).filter(folds == fold)

        labels = (cases["origin"] == "label").sum()
        lack = 1 - labels / _ENOUGH_LABELS
        if lack > 0 and settings.made_up_offers:
            offers = synthetic_offers(self.catalog, settings.made_up_offers, settings.seed)
            hidden = self.random.random(len(offers)) < _SYNTHETIC_HIDDEN
            yield (
                history,
                as_cases(offers).with_columns(
                    origin=pl.lit("synthetic"),
                    group=pl.col("source").cast(pl.Int64),
                    hidden=pl.col("product").is_not_null() & pl.Series(hidden),
                    weight=lack * min(1, _ENOUGH_LABELS / len(offers)) if len(cases) else 1.0,
                ),
            )

    def examples(self, held_out: pl.DataFrame) -> Iterator[Examples]:
        """Each case's candidates, some with the right product hidden."""
        self._asked.append(held_out.select("origin", "product", "settled", "hidden"))
        batches = list(held_out.iter_slices(_BATCH))
        return in_parallel(lambda cases: examples_of(self.task, cases, self.objective), batches)

    def validate(
        self, history: OfferHistory, examples: Examples, probabilities: np.ndarray
    ) -> Trained:
        """Tune the decisions by the labelled offers. Guesses and synthetic ones verify nothing."""
        return tune(self.task.decider, HeldOut.of(examples, probabilities, self._asked))

    def _train_on(self, cases: pl.DataFrame) -> Trained:
        self._cases, self._asked = cases.with_columns(group=self._groups(cases)), []
        return self.train(self._history(cases, final=True))

    def _history(self, cases: pl.DataFrame, *, final: bool) -> OfferHistory:
        """A row for each right product, as the first of its copies, or for having none."""
        rows = cases.filter("settled").with_columns(product="right").explode("product")
        firsts = pl.Series(self.task.duplicates.firsts())
        rows = rows.with_columns(product=firsts.gather(rows["product"]))
        rows = rows.with_columns(guessed=pl.col("origin") == "guess")
        table = rows.drop("right", "wrong", "asked", "settled", "origin", "group", strict=False)
        return OfferHistory(table, final, names=self.task.names, reader=self.catalog.reader)

    def _groups(self, cases: pl.DataFrame) -> np.ndarray:
        """Offers of one product share a group. So do those of none that resemble one product.

        New data has missing products that no label knew of, so a fold must have them too.
        """
        size, groups = len(self.catalog), cases["product"].fill_null(-1).to_numpy().astype(np.int64)
        groups[groups >= 0] = self.task.equivalents.group_of(groups[groups >= 0])
        lost = np.flatnonzero(groups < 0)
        groups[lost] = 2 * size + np.arange(len(lost))
        if len(lost):
            self.engine.fit(self._history(cases.clear(), final=False))
            offsets, items = self.engine.propose(self.task.queries(columns_of_table(cases[lost])))
            found = np.diff(offsets) > 0
            groups[lost[found]] = size + items[offsets[:-1][found]]
        return groups

    def _with_text(self, offers: pl.DataFrame) -> pl.DataFrame:
        return offers.filter(self.task.queries(columns_of_table(offers)).texts.lengths > 0)

    def _guesses(self, offers: pl.DataFrame) -> pl.DataFrame:
        """The offers that the model as it stands is sure of, as cases."""

        def guess(batch: pl.DataFrame) -> pl.DataFrame:
            decisions = self.task.decide(columns_of_table(batch)).decisions
            sure = self.task.decider.unopposed(decisions) & (decisions.probabilities >= _SURE)
            return batch.with_columns(product=decisions.products).filter(sure)

        guesses = pl.concat(in_parallel(guess, list(offers.iter_slices(_BATCH))))
        return as_cases(guesses).with_columns(origin=pl.lit("guess"))
