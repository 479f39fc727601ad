"""Training matching: from labels, from synthetic offers where those are few, and from guesses."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged
from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Examples
from recsys.engine.training import Trained, Trainer
from recsys.matching.decisions import VETO
from recsys.matching.examples import examples_of
from recsys.matching.history import OfferHistory, title_cuts
from recsys.matching.labels import as_cases
from recsys.matching.matcher import Matcher
from recsys.matching.queries import columns_of_table
from recsys.matching.synthetic_offers import synthetic_offers
from recsys.matching.validation import HeldOut, tune

_ENOUGH_LABELS = 500  # with as many, there are no synthetic offers
_PLENTY = 6000  # cases. With fewer, labels give a second example each, from other folds.
_REPEAT_FOLDS, _REPEAT_HIDDEN = 5, 0.3
_SYNTHETIC_HIDDEN = 0.22
_SYNTHETIC_SHARE = 0.25  # beside guesses: of the synthetic offers, and of the guesses' weight
# The least probability of a guess. Surer ones alone would teach that a hard offer has no product.
_LIKELY, _LIKELY_IF_OPPOSED = 0.5, 0.8
_BATCH = 2000


class MatchTrainer(Trainer[OfferHistory, pl.DataFrame]):
    """Every case becomes an example, in the fold that leaves it out.

    A case is an offer as `cases_of` gives it, with its `origin`: label, repeat, guess or synthetic.
    """

    def __init__(self, task: Matcher) -> None:
        super().__init__(task.engine)
        self.task, self.settings, self.catalog = task, task.settings, task.catalog
        self.objective = "approval" if task.equivalents.common else "choice_or_none"
        self._seen = pl.DataFrame()  # every real offer
        self._cuts: dict[str | None, int] = {}
        self._cases = pl.DataFrame()  # of this round, as are the next two
        self._other_texts = Ragged.empty(dtype=np.uint8)  # of the offers that are no case
        self._asked: list[pl.DataFrame] = []  # a row for each example

    def train_on(self, labelled: pl.DataFrame, unlabelled: pl.DataFrame) -> Trained:
        """Learn from the labelled cases, then again with the confident matches of the others."""
        labelled = self._with_text(labelled).with_columns(origin=pl.lit("label"))
        unlabelled = self._with_text(unlabelled.tail(self.settings.most_examples))
        self._seen = pl.concat([labelled, unlabelled], how="diagonal_relaxed")
        self._cuts = title_cuts(self._seen)
        trained = self._train_on(labelled, unlabelled)
        for _ in range(self.settings.self_training if len(unlabelled) else 0):
            guesses, others = self._guesses(unlabelled)
            trained = self._train_on(pl.concat([guesses, labelled], how="diagonal_relaxed"), others)
        return trained

    def split(self, history: OfferHistory) -> Iterator[tuple[OfferHistory, pl.DataFrame]]:
        """Folds of the cases, then synthetic offers against plugins that know them all."""
        settings, cases = self.settings, self._cases
        splits = max(settings.folds, 5, len(cases) // settings.most_examples)
        used = np.clip(settings.most_examples * splits // max(len(cases), 1), 1, settings.folds)
        none_share = cases["product"].null_count() / max(len(cases), 1)
        lacking = max(settings.none_share - none_share, 0) / max(1 - none_share, 0.01)
        yield from self._folds(cases, splits, min(used, len(cases)), lacking)

        labels = int((cases["origin"] == "label").sum())
        if labels >= _ENOUGH_LABELS and len(cases) < _PLENTY and settings.folds >= _REPEAT_FOLDS:
            for known, fold in self._folds(cases, _REPEAT_FOLDS, _REPEAT_FOLDS, _REPEAT_HIDDEN):
                yield known, fold.with_columns(origin=pl.lit("repeat"))
        if labels < _ENOUGH_LABELS and settings.made_up_offers:
            yield history, self._synthetic(labels, guesses=len(cases) - labels)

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

    def _train_on(self, cases: pl.DataFrame, others: pl.DataFrame) -> Trained:
        self._other_texts = self.task.queries(columns_of_table(others)).texts.packed()
        self._cases, self._asked = cases.with_columns(group=self._groups(cases)), []
        return self.train(self._history(cases, final=True))

    def _folds(
        self, cases: pl.DataFrame, splits: int, used: int, hidden_share: float
    ) -> Iterator[tuple[OfferHistory, pl.DataFrame]]:
        """A fold treats some of its groups as new. Rivals keep their offers, as when served."""
        folds, groups = self.random.permutation(len(cases)) % splits, cases["group"].to_numpy()
        has_product = cases["product"].is_not_null().to_numpy()
        for fold in track(range(used), "Making examples"):
            is_new = self.random.random(groups.max() + 1)[groups] < self.settings.new_share
            # Among duplicates, a wrong product is as often without known offers as a right one.
            if not self.task.equivalents.common:
                is_new &= np.isin(groups, groups[folds == fold])
            known = cases.filter((folds != fold) & ~is_new)
            hidden = has_product & (self.random.random(len(cases)) < hidden_share)
            held_out = cases.with_columns(hidden=hidden, weight=1.0).filter(folds == fold)
            yield self._history(known, final=False), held_out

    def _synthetic(self, labels: int, guesses: int) -> pl.DataFrame:
        """They weigh less with every label, so that labels correct what the catalog taught."""
        count = ceil(self.settings.made_up_offers * (_SYNTHETIC_SHARE if guesses else 1))
        offers = synthetic_offers(self.catalog, count, self.settings.seed, self._seen, self._cuts)
        worth = max(_ENOUGH_LABELS, _SYNTHETIC_SHARE * guesses) if labels + guesses else len(offers)
        hidden = pl.Series(self.random.random(len(offers)) < _SYNTHETIC_HIDDEN)
        return as_cases(offers).with_columns(
            origin=pl.lit("synthetic"),
            group=pl.col("source").cast(pl.Int64),
            hidden=pl.col("product").is_not_null() & hidden,
            weight=(1 - labels / _ENOUGH_LABELS) * min(1.0, worth / len(offers)),
        )

    def _history(self, cases: pl.DataFrame, *, final: bool) -> OfferHistory:
        """A row for each right product, as the first of its copies, or for having none."""
        rows = cases.filter("settled").with_columns(product="right").explode("product")
        firsts = pl.Series(self.task.duplicates.firsts())
        rows = rows.with_columns(product=firsts.gather(rows["product"]))
        rows = rows.with_columns(guessed=pl.col("origin") == "guess")
        table = rows.drop("right", "wrong", "asked", "settled", "origin", "group", strict=False)
        return OfferHistory(
            table,
            final,
            names=self.task.names,
            reader=self.catalog.reader,
            title_cuts=self._cuts,
            other_texts=self._other_texts,
        )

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

    def _guesses(self, offers: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The offers that the model as it stands finds a product for, as cases, and the others."""

        opposed = [each.code.startswith((VETO, "shared")) for each in self.task.decider.outcomes]
        least = np.where(opposed, _LIKELY_IF_OPPOSED, _LIKELY)

        def guess(batch: pl.DataFrame) -> pl.DataFrame:
            decisions = self.task.decide(columns_of_table(batch)).decisions
            sure = decisions.probabilities >= least[decisions.outcomes]
            return batch.with_columns(
                product=pl.Series(decisions.products).set(pl.Series(~sure), None)
            )

        offers = pl.concat(in_parallel(guess, list(offers.iter_slices(_BATCH))))
        guesses = as_cases(offers.drop_nulls("product")).with_columns(origin=pl.lit("guess"))
        return guesses, offers.filter(pl.col("product").is_null())
