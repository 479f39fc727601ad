"""Every figure, once for all pipelines and their baselines.

A case is one labelled row: an offer, a substitute that was shown, or an item held out of a set.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isfinite, nan

import numpy as np

from recsys.compute.statistics import calibration_error

TOP = 10  # the length of the list that is judged


@dataclass(frozen=True)
class Outcomes:
    """How one system did on each case, in columns. Where there is a `score`, the highest is first.

    rank: the wanted product's place, from 1; inf if it was not proposed; NaN if none is wanted.
    score, right: how sure the system was of its prediction, and whether that was right.
    probability: the score again, for a system that means it as one.
    """

    columns: dict[str, np.ndarray]
    target_precision: float

    @classmethod
    def of(cls, columns: dict[str, np.ndarray], target_precision: float = 0.95) -> "Outcomes":
        """From columns in any order of cases."""
        outcomes = cls(columns, target_precision)
        if "score" not in columns:
            return outcomes
        return outcomes.take(np.argsort(-outcomes["score"], kind="stable"))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["rank"])

    def take(self, cases: np.ndarray) -> "Outcomes":
        """By a mask, or by positions. Only those in rising order keep the scores sorted."""
        columns = {name: values[cases] for name, values in self.columns.items()}
        return Outcomes(columns, self.target_precision)

    def split(self, column: str) -> dict[int, "Outcomes"]:
        """The cases of each value in a column."""
        order = np.argsort(self[column], kind="stable")
        values, starts = np.unique(self[column][order], return_index=True)
        return dict(zip(values.tolist(), map(self.take, np.split(order, starts[1:])), strict=True))

    @property
    def wanted(self) -> np.ndarray:
        """Whether each case has a product to find."""
        return ~np.isnan(self["rank"])

    @property
    def ranks(self) -> np.ndarray:
        """Of the cases that have a product to find."""
        return self["rank"][self.wanted]

    @property
    def are_mixed(self) -> bool:
        """Whether some predictions are right and some wrong."""
        return bool(self["right"].any() and not self["right"].all())


def mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else nan


def reciprocal_ranks(ranks: np.ndarray) -> np.ndarray:
    return (ranks <= TOP) / ranks


def sweep(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, with the predictions that reach it and the right ones."""
    last_of_equals = np.flatnonzero(np.diff(outcomes["score"], append=-np.inf))
    hits = np.cumsum(outcomes["right"])[last_of_equals]
    return outcomes["score"][last_of_equals], last_of_equals + 1, hits


def precision_and_recall(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thresholds, falling, with the precision and recall of each. Empty if nothing is wanted."""
    thresholds, predictions, hits = sweep(outcomes)
    if not outcomes.wanted.any():
        return thresholds[:0], thresholds[:0], thresholds[:0]
    return thresholds, hits / predictions, hits / outcomes.wanted.sum()


def _best_f1(outcomes: Outcomes) -> float:
    _, predictions, hits = sweep(outcomes)
    wanted = outcomes.wanted.sum()
    return (2 * hits / (predictions + wanted)).max() if wanted else nan


def _recall_at_target(outcomes: Outcomes) -> float:
    _, precision, recall = precision_and_recall(outcomes)
    return recall[precision >= outcomes.target_precision].max(initial=0) if len(recall) else nan


def _auc(outcomes: Outcomes) -> float:
    if not outcomes.are_mixed:
        return nan
    _, predictions, hits = sweep(outcomes)
    hits, misses = np.r_[0, hits], np.r_[0, predictions - hits]
    return float(np.trapezoid(hits / hits[-1], misses / misses[-1]))


def _calibration_error(outcomes: Outcomes) -> float:
    error = calibration_error(outcomes["probability"], outcomes["right"])
    return error if outcomes.are_mixed else nan


def _known_mean(column: str) -> Callable[[Outcomes], float]:
    return lambda outcomes: mean(outcomes[column][~np.isnan(outcomes[column])])


def _hit(depth: int) -> Callable[[Outcomes], float]:
    return lambda outcomes: mean(outcomes.ranks <= depth)


def _ndcg(outcomes: Outcomes) -> float:
    ranks = outcomes.ranks
    return mean((ranks <= TOP) / np.log2(1 + ranks))


@dataclass(frozen=True)
class Figure:
    """How one metric is named and computed."""

    title: str
    needs: str  # the column that a system must have for the figure to apply to it
    measure: Callable[[Outcomes], float] | None  # NaN if undefined; None if it is not made of cases
    lower_is_better: bool = False


FIGURES = {
    "top1": Figure("Top-1 accuracy", "rank", _hit(1)),
    "f1": Figure("Best F1", "score", _best_f1),
    "recall_at_target": Figure("Recall at the target precision", "score", _recall_at_target),
    "precision": Figure(
        "Precision of the matches made", "matched", lambda m: mean(m["right"][m["matched"]])
    ),
    "recall": Figure(
        "Recall of the matches made",
        "matched",
        lambda m: mean((m["right"] & m["matched"])[m.wanted]),
    ),
    "false_match_rate": Figure(
        "Matched without a product", "matched", lambda m: mean(m["matched"][~m.wanted]), True
    ),
    "hit_at_1": Figure("Hit@1", "rank", _hit(1)),
    "hit_at_5": Figure("Hit@5", "rank", _hit(5)),
    "hit_at_10": Figure("Hit@10", "rank", _hit(10)),
    "mrr_at_10": Figure("MRR@10", "rank", lambda m: mean(reciprocal_ranks(m.ranks))),
    "ndcg_at_10": Figure("NDCG@10", "rank", _ndcg),
    "auc": Figure("AUC", "score", _auc),
    "calibration_error": Figure("Calibration error", "probability", _calibration_error, True),
    "mean_percentile_rank": Figure(
        "Mean percentile rank", "percentile", _known_mean("percentile"), True
    ),
    "log_likelihood": Figure("Log-likelihood", "log_likelihood", _known_mean("log_likelihood")),
    "coverage": Figure("Coverage", "rank", None),
    "candidate_recall": Figure("Candidate recall", "rank", lambda m: mean(np.isfinite(m.ranks))),
}


def measured(outcomes: Outcomes, names: Iterable[str]) -> dict[str, float]:
    """The named figures, without those that are undefined for these outcomes."""
    values = {}
    for name in names:
        figure = FIGURES[name]
        if figure.measure and figure.needs in outcomes.columns and len(outcomes):
            values[name] = float(figure.measure(outcomes))
    return {name: value for name, value in values.items() if isfinite(value)}
