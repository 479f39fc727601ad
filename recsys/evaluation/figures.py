"""Every figure, once for all pipelines and their baselines.

A case is one labelled row: an offer, a substitute that was shown, or an item held out of a set.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isfinite, nan

import numpy as np

TOP = 10  # the length of the list that is judged
_BINS = 10


@dataclass(frozen=True)
class Marks:
    """How one system did on each case, in columns. Where there is a `score`, the highest is first.

    rank: the wanted product's place, from 1; inf if it was not proposed; NaN if none is wanted.
    score, right: how sure the system was of its guess, and whether that was right.
    probability: the score again, for a system that means it as one.
    """

    columns: dict[str, np.ndarray]
    target_precision: float

    @classmethod
    def of(cls, columns: dict[str, np.ndarray], target_precision: float = 0.95) -> "Marks":
        marks = cls(columns, target_precision)
        if "score" not in columns:
            return marks
        return marks.take(np.argsort(-marks["score"], kind="stable"))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["rank"])

    def take(self, cases: np.ndarray) -> "Marks":
        """By a mask, or by positions. Only those in rising order keep the scores sorted."""
        columns = {name: values[cases] for name, values in self.columns.items()}
        return Marks(columns, self.target_precision)

    @property
    def wanted(self) -> np.ndarray:
        """Whether each case has a product to find."""
        return ~np.isnan(self["rank"])

    @property
    def ranks(self) -> np.ndarray:
        return self["rank"][self.wanted]

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self["right"].any() and not self["right"].all())


def mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else nan


def reciprocal_ranks(ranks: np.ndarray) -> np.ndarray:
    return (ranks <= TOP) / ranks


def sweep(marks: Marks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, with the count of guesses that reach it, and of right ones."""
    last_of_equals = np.flatnonzero(np.diff(marks["score"], append=-np.inf))
    hits = np.cumsum(marks["right"])[last_of_equals]
    return marks["score"][last_of_equals], last_of_equals + 1, hits


def precision_and_recall(marks: Marks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thresholds, falling, with the precision and recall of each. Empty if nothing is wanted."""
    thresholds, guesses, hits = sweep(marks)
    if not marks.wanted.any():
        return thresholds[:0], thresholds[:0], thresholds[:0]
    return thresholds, hits / guesses, hits / marks.wanted.sum()


def calibration(marks: Marks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of probability in use: its cases, their mean probability, the share right."""
    bins = (marks["probability"] * _BINS).astype(np.int64).clip(max=_BINS - 1)
    cases = np.bincount(bins)
    said, right = (np.bincount(bins, marks[name])[cases > 0] for name in ("probability", "right"))
    cases = cases[cases > 0]
    return cases, said / cases, right / cases


def _best_f1(marks: Marks) -> float:
    _, guesses, hits = sweep(marks)
    wanted = marks.wanted.sum()
    return (2 * hits / (guesses + wanted)).max() if wanted else nan


def _recall_at_target(marks: Marks) -> float:
    _, precision, recall = precision_and_recall(marks)
    return recall[precision >= marks.target_precision].max(initial=0) if len(recall) else nan


def _auc(marks: Marks) -> float:
    if not marks.has_both_outcomes:
        return nan
    _, guesses, hits = sweep(marks)
    hits, misses = np.r_[0, hits], np.r_[0, guesses - hits]
    return float(np.trapezoid(hits / hits[-1], misses / misses[-1]))


def _calibration_error(marks: Marks) -> float:
    if not marks.has_both_outcomes:
        return nan
    cases, said, right = calibration(marks)
    return np.average(np.abs(said - right), weights=cases)


def _known_mean(column: str) -> Callable[[Marks], float]:
    return lambda marks: mean(marks[column][~np.isnan(marks[column])])


def _hit(depth: int) -> Callable[[Marks], float]:
    return lambda marks: mean(marks.ranks <= depth)


def _ndcg(marks: Marks) -> float:
    ranks = marks.ranks
    return mean((ranks <= TOP) / np.log2(1 + ranks))


@dataclass(frozen=True)
class Figure:
    title: str
    needs: str  # the column that a system must have for the figure to apply to it
    measure: Callable[[Marks], float] | None  # NaN if undefined; None if it is not made of cases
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


def measured(marks: Marks, names: Iterable[str]) -> dict[str, float]:
    """The named figures, without those that are undefined for these marks."""
    values = {}
    for name in names:
        figure = FIGURES[name]
        if figure.measure and figure.needs in marks.columns and len(marks):
            values[name] = float(figure.measure(marks))
    return {name: value for name, value in values.items() if isfinite(value)}
