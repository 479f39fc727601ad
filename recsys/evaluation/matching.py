"""Evaluating matching. A case is an offer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recsys.catalog.products import CATEGORY_DEPTH
from recsys.errors import TableError
from recsys.evaluation.evaluator import NONE, AnsweredBatch, Evaluator
from recsys.evaluation.parts import ROW
from recsys.matching.queries import OFFER_FIELDS, columns_of_table
from recsys.matching.reviews import labelled_offers
from recsys.model import Model
from recsys.tables.verdicts import with_verdicts_as_labels

_MANUAL = ("manual", "manual_none")  # the reason codes of answers from remembered labels


class MatchingEvaluator(Evaluator):
    """Judges the decision on each labelled offer."""

    pipeline, table, together, case_name = "matching", "offers", None, "offers"
    roles = ("offer", "best candidate", "right product")
    nothing_wanted = "not in the catalog"
    figures = (
        *("top1", "f1", "recall_at_target", "precision", "recall", "false_match_rate"),
        *("calibration_error", "candidate_recall"),
    )
    slice_figures = ("top1", "precision", "recall", "false_match_rate", "candidate_recall")
    metric_name = "accuracy at 0.5"
    wrong = pl.col("matched") & ~pl.col("right")
    missed = ~pl.col("matched")
    batch_size = 1000

    def __init__(self, model: Model, seed: int) -> None:
        super().__init__(model, seed)
        self.target_precision = self.task.settings.precision

    def questions(self, part: pl.DataFrame) -> pl.DataFrame:
        """The offers whose right product is known, or known to be missing."""
        self.total_cases += len(part)
        part = with_verdicts_as_labels(part, self.catalog.table)
        if "product_id" not in part.columns:
            meaning = "each offer's right product, or empty where the catalog has none"
            raise TableError(f"offers: evaluation needs the column 'product_id': {meaning}")
        part = part.with_columns(product=self.rows_of(part["product_id"]))
        known = part.filter(pl.col("product").is_not_null() | pl.col("product_id").is_null())
        labelled = labelled_offers(known, self.catalog).filter(~pl.col("rejected"))
        if len(labelled) < len(known):
            self.exclusions["undecided"] = (
                "a decision that names no right product, such as 'review'"
            )
        wanted = pl.col("product").fill_null(NONE)
        return labelled.select(*OFFER_FIELDS, case=ROW, wanted=wanted)

    def answer(self, questions: pl.DataFrame) -> Iterator[AnsweredBatch]:
        """Decide as `match` does, with rules and remembered labels."""
        queries, ranking, decisions = self.task.decide(columns_of_table(questions))
        known = self.task.decider.outcomes
        cases = questions.select(
            "case",
            "wanted",
            pl.col("merchant_id").cast(pl.Categorical),
            group="case",
            # An offer with no product counts in the slice of the product that it was taken for.
            subject=pl.col("wanted").replace(NONE, None).fill_null(pl.Series(decisions.products)),
            question=pl.int_range(pl.len()),
            query=pl.int_range(pl.len()),
            predicted=decisions.products,
            score=decisions.probabilities,
            matched=self.task.decider.matched(decisions),
            reason=pl.Series([each.reason for each in known])[decisions.outcomes],
            remembered=np.array([each.code in _MANUAL for each in known])[decisions.outcomes],
        )
        yield AnsweredBatch(queries, ranking, cases)

    def outcomes(self, answered: AnsweredBatch) -> dict[str, np.ndarray]:
        """Of each offer's best candidate, and of each baseline's."""
        wanted, predicted, score = (
            answered.cases[c].to_numpy() for c in ("wanted", "predicted", "score")
        )
        ranked, probabilities = answered.ranked(answered.ranking.probabilities)
        ranks, right = answered.ranks(ranked), (predicted == wanted) & (wanted != NONE)
        columns = {
            "rank": np.where(right, 1, ranks.clip(2)),  # a proof or a label outranks probability
            "right": right,
            "chance": np.where(right, score, answered.at(ranked, probabilities, ranks, 0)),
        }
        for name, baseline in self.baselines.items():
            listed = self.proposals(baseline, answered.queries, self.engine.settings.candidates)
            columns[f"{name}.rank"] = answered.ranks(listed)
            if (scores := self.scores(baseline, answered.queries, listed)) is not None:
                columns[f"{name}.score"] = answered.at(listed, scores, 1, 0)
                columns[f"{name}.right"] = columns[f"{name}.rank"] == 1
        return columns

    def breakdowns(self, cases: pl.DataFrame) -> dict[str, pl.Series]:
        """By merchant, and by the first level of category at which the products differ."""
        rows = [row for row in cases["subject"].unique() if row != NONE]
        with self.model.lock:
            categories = [self.catalog.product(row)["category"] for row in rows]
        paths = pl.Series(categories, dtype=pl.String).str.split(" > ")
        levels = (paths.list.head(depth + 1).list.join(" > ") for depth in range(CATEGORY_DEPTH))
        names = next((each for each in levels if each.drop_nulls().n_unique() > 1), None)
        found = {"merchant": cases["merchant_id"]}
        if names is not None:
            found["category"] = cases["subject"].replace_strict(rows, names, default=None)
        return found

    def describe(self, question: dict[str, Any]) -> str:
        """The offer's title and id."""
        return f"{question['title'] or ''} ({question['offer_id']})"

    def notes(self, cases: pl.DataFrame) -> list[str]:
        """Warn of offers that the bundle was trained on."""
        remembered = cases["remembered"].sum()
        if not remembered:
            return []
        return [
            f"{remembered:,} of {len(cases):,} offers overlap the training data, and were answered "
            "from its labels as manual matches."
            + (" The slice 'unseen' has the rest." if remembered < len(cases) else "")
        ]

    def thresholds(self) -> dict[str, float]:
        """Those that the decisions use."""
        levels = {"match": self.task.decider.threshold, "review": self.task.settings.review_above}
        return {f"{name} ≥ {level:.2f}": level for name, level in levels.items() if level <= 1}

    def case_metrics(self, answered: AnsweredBatch, probabilities: np.ndarray) -> np.ndarray:
        """Refusing is half the job, and a rank says nothing of it."""
        ranked, probabilities = answered.ranked(probabilities)
        sure = answered.at(ranked, probabilities, 1, 0) >= 0.5
        answers = np.where(sure, answered.at(ranked, ranked.items, 1, NONE), NONE)
        return answers == answered.cases["wanted"].to_numpy()
