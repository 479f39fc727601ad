"""Evaluating matching. A case is an offer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recsys.errors import TableError
from recsys.evaluation.exam import NONE, Exam, Round
from recsys.evaluation.parts import ROW
from recsys.matching.decisions import MANUAL, MANUAL_NONE
from recsys.matching.queries import OFFER_FIELDS, columns_of_table
from recsys.matching.reviews import labelled_offers
from recsys.model import Model


class MatchingExam(Exam):
    pipeline, table, together, case_name = "matching", "offers", None, "offers"
    roles = ("offer", "best candidate", "right product")
    nothing_wanted = "not in the catalog"
    figures = (
        *("top1", "f1", "recall_at_target", "precision", "recall", "false_match_rate"),
        *("calibration_error", "candidate_recall"),
    )
    slice_figures = ("top1", "precision", "recall", "candidate_recall")
    merit_name = "accuracy at 0.5"
    wrong = pl.col("matched") & ~pl.col("right")
    missed = ~pl.col("matched")
    batch_size = 1000

    def __init__(self, model: Model, seed: int) -> None:
        super().__init__(model, seed)
        self.target_precision = self.task.settings.precision
        self.baselines = {"lexical": self.catalog_baseline("lexical")}
        confirmed = self.task.verdicts.products[self.task.verdicts.confirmed]
        self.training_counts = np.bincount(confirmed[confirmed >= 0])

    def questions(self, part: pl.DataFrame) -> pl.DataFrame:
        if "product_id" not in part.columns:
            meaning = "each offer's right product, or empty where the catalog has none"
            raise TableError(f"offers: evaluation needs the column 'product_id': {meaning}")
        self.offered += len(part)
        part = part.with_columns(product=self.rows_of(part["product_id"]))
        known = part.filter(pl.col("product").is_not_null() | pl.col("product_id").is_null())
        labelled = labelled_offers(known, self.catalog).filter(~pl.col("rejected"))
        if len(labelled) < len(known):
            self.reasons["undecided"] = "a decision that names no right product, such as 'review'"
        wanted = pl.col("product").fill_null(NONE)
        return labelled.select(*OFFER_FIELDS, case=ROW, wanted=wanted)

    def rounds(self, questions: pl.DataFrame) -> Iterator[Round]:
        queries, ranking, decisions = self.task.decide(columns_of_table(questions))
        cases = questions.select(
            "case",
            "wanted",
            group="case",
            subject="wanted",
            question=pl.int_range(pl.len()),
            query=pl.int_range(pl.len()),
            guess=decisions.products,
            score=decisions.probabilities,
            matched=self.task.decider.matched(decisions),
            reason=pl.Series(self.task.decider.reasons)[decisions.outcomes],
            remembered=np.isin(decisions.outcomes, [MANUAL, MANUAL_NONE]),
        )
        yield Round(queries, ranking, cases)

    def mark(self, answered: Round) -> dict[str, np.ndarray]:
        wanted, guess, score = (answered.cases[c].to_numpy() for c in ("wanted", "guess", "score"))
        ranked, probabilities = answered.ranked(answered.ranking.probabilities)
        places, right = answered.places(ranked), (guess == wanted) & (wanted != NONE)
        lexical = self.baselines["lexical"]
        similar = self.proposals(lexical, answered.queries, self.engine.settings.candidates)
        cosines = self.first_feature(lexical, answered.queries, similar)
        lexical_ranks = answered.places(similar)
        return {
            "rank": np.where(right, 1, places.clip(2)),  # a proof or a label outranks probability
            "right": right,
            "chance": np.where(right, score, answered.at(ranked, probabilities, places, 0)),
            "lexical.rank": lexical_ranks,
            "lexical.score": answered.at(similar, cosines, 1, 0),
            "lexical.right": lexical_ranks == 1,
        }

    def wording(self, question: dict[str, Any]) -> str:
        return f"{question['title'] or ''} ({question['offer_id']})"

    def notes(self, marks: pl.DataFrame) -> list[str]:
        remembered = marks["remembered"].sum()
        if not remembered:
            return []
        return [
            f"{remembered:,} of {len(marks):,} offers overlap the training data, and were answered "
            "from its labels as manual matches."
            + (" The slice 'unseen' has the rest." if remembered < len(marks) else "")
        ]

    def thresholds(self) -> dict[str, float]:
        levels = {"match": self.task.decider.threshold, "review": self.task.settings.review_above}
        return {f"{name} ≥ {level:.2f}": level for name, level in levels.items() if level <= 1}

    def merits(self, answered: Round, probabilities: np.ndarray) -> np.ndarray:
        """Refusing is half the job, and a rank says nothing of it."""
        ranked, probabilities = answered.ranked(probabilities)
        sure = answered.at(ranked, probabilities, 1, 0) >= 0.5
        answers = np.where(sure, answered.at(ranked, ranked.items, 1, NONE), NONE)
        return answers == answered.cases["wanted"].to_numpy()
