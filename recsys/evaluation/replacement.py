"""Evaluating replacement. A case is a substitute that was shown, and approved or refused."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recsys.compute.arrays import offsets_of
from recsys.engine.batches import Candidates
from recsys.errors import RequestError
from recsys.evaluation.evaluator import NONE, AnsweredBatch, Evaluator
from recsys.evaluation.figures import TOP
from recsys.evaluation.parts import ROW
from recsys.model import Model
from recsys.replacement.history import events_by_source, with_events
from recsys.replacement.queries import Question, by_shelf
from recsys.replacement.shortlists import is_no_filler, shortlists
from recsys.requests import ReplacementRequest

_REQUEST = ["retailer_id", "source_id", "client_id", "cart_ids"]
_OPTION = ["case", "group", "wanted", "predicted", "right"]


class ReplacementEvaluator(Evaluator):
    """Judges the list of substitutes for each event, and the probability of each option."""

    pipeline, table, together, case_name = "replacement", "impressions", "source_id", "impressions"
    roles = ("out of stock", "refused", "approved")
    figures = (
        *("mrr_at_10", "hit_at_1", "hit_at_5", "hit_at_10", "ndcg_at_10"),
        *("auc", "calibration_error", "candidate_recall"),
    )
    slice_figures = figures
    batch_size = 128

    def __init__(self, model: Model, seed: int) -> None:
        super().__init__(model, seed)
        self._events = np.zeros(len(self.label_counts), np.int64)

    def questions(self, part: pl.DataFrame) -> pl.DataFrame:
        """Events that make the same request share one answer."""
        self.total_cases += len(part)
        part = part.with_columns(
            source=self.rows_of(part["source_id"]), candidate=self.rows_of(part["candidate_id"])
        )
        if (part["source"] == part["candidate"]).any():
            self.exclusions["itself"] = "a product shown in place of itself"
        # An event is named by its first row, even one that this catalog cannot answer.
        part = with_events(part).with_columns(group=pl.col(ROW).gather("event"))
        part = part.filter(pl.col("source") != pl.col("candidate"))
        self._events += events_by_source(part, len(self.catalog))[: len(self._events)]
        options = part.select(
            *_REQUEST,
            "group",
            case=ROW,
            subject="source",
            predicted="candidate",
            right="approved",
            wanted=pl.when("approved").then("candidate").otherwise(NONE),
        )
        grouped = options.group_by(_REQUEST, maintain_order=True)
        questions = grouped.agg(*_OPTION, pl.col("subject").first())
        return questions.sort("retailer_id", maintain_order=True)

    def answer(self, questions: pl.DataFrame) -> Iterator[AnsweredBatch]:
        """Rank as `replace` does. A list that is too short is asked for again."""
        options = questions.select(*_OPTION, "subject", question=pl.int_range(pl.len()))
        for group in by_shelf(self._asked(questions)):
            for found in shortlists(self.engine, group, without_filler=False):
                cases = options[found.numbers].with_columns(query=pl.int_range(pl.len()))
                yield AnsweredBatch(found.queries, found.ranking, cases.explode(_OPTION))

    def outcomes(self, answered: AnsweredBatch) -> dict[str, np.ndarray]:
        """The ranks of approved options, and the scores of all."""
        queries, ranking, cases = answered
        counts = np.bincount(cases["query"].to_numpy(), minlength=len(queries))
        shown = Candidates(offsets_of(counts), cases["predicted"].to_numpy(writable=True))
        # What was shown is scored whether or not it would be proposed today.
        scores = self.engine.predict(shown, self.engine.describe(queries, shown, []))
        ranked, probabilities = answered.ranked(ranking.probabilities)
        if not self.task.labelled:
            ranked = ranked.where(is_no_filler(self.engine, ranked.offsets, probabilities))
        outcomes = {"rank": answered.ranks(ranked), "score": scores, "chance": scores}
        for name, retriever in self.baselines.items():
            listed = self.proposals(retriever, queries, self.engine.settings.candidates)
            outcomes[f"{name}.rank"] = answered.ranks(listed)
            if (own := self.scores(retriever, queries, shown)) is not None:
                outcomes |= {f"{name}.score": own, f"{name}.right": cases["right"].to_numpy()}
        return outcomes

    def describe(self, question: dict[str, Any]) -> str:
        """The missing product and its retailer."""
        place = f" at {question['retailer_id']}" if question["retailer_id"] else ""
        return self.name_of(question["subject"]) + place

    def notes(self, cases: pl.DataFrame) -> list[str]:
        """Warn of training data, and of probabilities that cannot be judged."""
        notes = []
        if self._events.any() and np.array_equal(self._events, self.label_counts):
            notes.append("These look like the training impressions, so the figures are too high.")
        if cases["right"].all():
            notes.append("No substitute was refused, so AUC and calibration are undefined.")
        elif not self.task.calibrated:
            notes.append("The bundle is uncalibrated: its probabilities only rank substitutes.")
        return notes

    def _asked(self, questions: pl.DataFrame) -> Iterator[tuple[int, Question]]:
        requests = questions.select(_REQUEST).iter_rows()
        for number, (retailer, source, client, cart) in enumerate(requests):
            request = ReplacementRequest(source, retailer, client, TOP, cart_ids=cart or ())
            try:
                yield number, self.task.question(request)
            except RequestError as error:
                self.exclusions.setdefault(error.field, str(error))
