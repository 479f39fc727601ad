"""Evaluating selection. A case is an item that is held out of its set."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recsys.engine.batches import Candidates
from recsys.errors import RequestError, TableError
from recsys.evaluation.exam import NONE, Exam, Round
from recsys.evaluation.figures import TOP
from recsys.evaluation.parts import ROW
from recsys.model import Model
from recsys.requests import SetRequest
from recsys.selection.decisions import Asked, queries_of
from recsys.selection.frames import requests_of
from recsys.tables.cells import parse_flag
from recsys.tables.problems import quoted

_LOGITS_AT_ONCE = 1 << 22
_NAMED_ITEMS = 4


class SelectionExam(Exam):
    pipeline, table, together, case_name = "selection", "sets", "set_id", "held-out items"
    roles = ("set", "first suggestion", "held out")
    figures = (
        *("hit_at_1", "hit_at_5", "hit_at_10", "mrr_at_10", "mean_percentile_rank"),
        *("log_likelihood", "coverage", "calibration_error", "candidate_recall"),
    )
    slice_figures = ("hit_at_10", "mrr_at_10", "mean_percentile_rank", "candidate_recall")

    def __init__(self, model: Model, seed: int) -> None:
        super().__init__(model, seed)
        self.batch_size = int(np.clip(_LOGITS_AT_ONCE // len(self.catalog), 1, 128))
        plugins = self.engine.context.plugins
        self.baselines = {
            each: plugins[each] for each in ("popularity", "rules") if each in plugins
        }
        self.sliced = "popularity" in plugins
        if self.sliced:
            self.training_counts = plugins["popularity"].counts[:, 0].astype(np.int64)
        self._sets = np.zeros(len(self.catalog), np.int64)  # how many have each product
        self._suggested = {
            system: np.zeros(len(self.catalog), bool) for system in ("", *self.baselines)
        }

    def questions(self, part: pl.DataFrame) -> pl.DataFrame:
        own_columns = [name for name in part.columns if name not in (ROW, "held_out")]
        rows = part.select(
            "set_id",
            "product_id",
            case=ROW,
            given=pl.struct(own_columns),
            held=self._held_out(part),
            wanted=self.catalog.rows_of(part["product_id"]),
        )
        rows = rows.with_columns(
            pl.col("held").any().over("set_id", "product_id"),  # a repeated row must not tell
            group=pl.col("case").first().over("set_id"),
        ).unique(["set_id", "product_id"], keep="first", maintain_order=True)
        self._sets += np.bincount(rows["wanted"].drop_nulls(), minlength=len(self._sets))
        self.rows_of(rows.filter("held")["product_id"])

        asked = pl.col("held") & pl.col("wanted").is_not_null()
        sets = rows.group_by("group", maintain_order=True).agg(
            pl.col("case", "wanted").filter(asked),
            pl.col("given").filter(~pl.col("held")),
            held=pl.col("held").sum(),
        )
        self.offered += int(sets["held"].clip(1).sum())
        alone, whole = sets["given"].list.len() == 0, sets["held"] == 0
        if alone.any():
            self.reasons["alone"] = "a set with no item besides the held-out one"
        if whole.any():
            self.reasons["whole"] = "a set with no held_out item"
        return sets.filter(~alone & (sets["case"].list.len() > 0)).drop("held")

    def rounds(self, questions: pl.DataFrame) -> Iterator[Round]:
        requests = requests_of(questions["given"].explode().struct.unnest(), SetRequest())
        by_retailer: dict[str | None, dict[int, Asked]] = defaultdict(dict)
        for number, request in enumerate(requests.values()):
            try:
                self.model.stock.shelf(request.retailer_id)
                asked = Asked.of(request, self.catalog)
            except RequestError as error:
                self.reasons.setdefault(error.field, str(error))
            else:
                by_retailer[request.retailer_id][number] = asked
        hidden = questions.drop("given").with_columns(question=pl.int_range(pl.len()))
        for retailer, batch in by_retailer.items():
            queries = queries_of(list(batch.values()), self.model.stock.shelf(retailer))
            cases = hidden[list(batch)].with_columns(query=pl.int_range(pl.len()))
            cases = cases.explode("case", "wanted").with_columns(subject="wanted")
            yield Round(queries, self.engine.rank(queries, TOP), cases)

    def mark(self, answered: Round) -> dict[str, np.ndarray]:
        queries, ranking, cases = answered
        owners, wanted = cases["query"].to_numpy(), cases["wanted"].to_numpy()
        logs = self.task.log_probabilities(queries)
        allowed, own_logs = np.isfinite(logs), logs[owners, wanted]
        choices, possible = allowed.sum(axis=1)[owners], allowed[owners, wanted]

        def placed(system: str, listed: Candidates, unlisted_ahead: np.ndarray) -> np.ndarray:
            """Percentiles over the whole shelf: 0 is first and 1 is last."""
            top = listed.offsets[:-1, None] + np.arange(TOP)
            self._suggested[system][listed.items[top[top < listed.offsets[1:, None]]]] = True
            places, lengths = answered.places(listed), np.diff(listed.offsets)[owners]
            ahead = np.where(np.isinf(places), lengths + unlisted_ahead, places - 1)
            return np.where(possible, ahead / (choices - 1).clip(1), 1)

        ranked, probabilities = answered.ranked(ranking.probabilities * self.task.reach)
        ranks = answered.places(ranked)
        logs[ranked.owners, ranked.items] = -np.inf  # the network orders those that are left
        marks = {
            "rank": ranks,
            "right": ranks == 1,
            "guess": answered.at(ranked, ranked.items, 1, NONE),
            "score": answered.at(ranked, probabilities, 1, 0),
            "chance": answered.at(ranked, probabilities, ranks, 0),
            "percentile": placed("", ranked, (logs[owners] > own_logs[:, None]).sum(axis=1)),
            "log_likelihood": np.where(possible, own_logs, np.nan),
        }
        for name, retriever in self.baselines.items():
            listed = self.proposals(retriever, queries, len(self.catalog))
            tied = choices - np.diff(listed.offsets)[owners]
            places, cap = answered.places(listed), max(self.engine.settings.candidates, TOP)
            marks[f"{name}.rank"] = np.where(places <= cap, places, np.inf)
            marks[f"{name}.percentile"] = placed(name, listed, (tied - 1) / 2)
        if "popularity" in self.baselines:
            weights = (self.training_counts + 0.5).astype(np.float32)
            shares = weights[wanted] / (allowed @ weights).clip(0.5)[owners]
            marks["popularity.log_likelihood"] = np.where(possible, np.log(shares), np.nan)
        return marks

    def wording(self, question: dict[str, Any]) -> str:
        rows, _ = self.catalog.split_known(item["product_id"] for item in question["given"])
        names = [self.catalog.product(row)["name"] for row in rows[:_NAMED_ITEMS]]
        more = f" and {len(rows) - _NAMED_ITEMS} more" if len(rows) > _NAMED_ITEMS else ""
        return f"{'; '.join(names)}{more} (set {question['given'][0]['set_id']})"

    def notes(self, marks: pl.DataFrame) -> list[str]:
        notes = []
        if np.array_equal(self._sets, self.training_counts):
            notes.append("These look like the training sets, so the figures are too high.")
        if missing := [name for name in ("popularity", "rules") if name not in self.baselines]:
            notes.append(f"The bundle was trained without the baseline {' or '.join(missing)}.")
        return notes

    def whole_figures(self, system: str) -> dict[str, float]:
        return {"coverage": float(self._suggested[system].sum() / self.catalog.alive.sum())}

    def thresholds(self) -> dict[str, float]:
        return {f"≥ {level}": level for level in (0.5, 0.25, 0.1)}

    def _held_out(self, part: pl.DataFrame) -> pl.Series:
        """The table's own choice, or one that depends on neither the catalog nor the row order."""
        if "held_out" not in part.columns:
            lot = pl.struct("set_id", "product_id").hash(self.seed)
            return part.select(lot == lot.min().over("set_id")).to_series()
        flags = parse_flag(part["held_out"])
        for faulty, fault in flags.faults:
            row = part.filter(faulty).row(0, named=True)
            place = f"sets, set {quoted(row['set_id'])}, column 'held_out'"
            raise TableError(f"{place}: {quoted(row['held_out'])} {fault}")
        return flags.values.fill_null(False)
