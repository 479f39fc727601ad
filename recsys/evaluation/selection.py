"""Evaluating selection. A case is an item that is held out of its set."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recsys.engine.batches import Candidates
from recsys.errors import RequestError, TableError
from recsys.evaluation.evaluator import NONE, AnsweredBatch, Evaluator
from recsys.evaluation.figures import TOP
from recsys.evaluation.parts import ROW
from recsys.model import Model
from recsys.requests import SetRequest
from recsys.selection.frames import requests_of
from recsys.selection.history import without_returns
from recsys.selection.queries import Asked, queries_of
from recsys.tables.cells import parse_flag
from recsys.tables.problems import quoted

_LOGITS_AT_ONCE = 1 << 22
_NAMED_ITEMS = 4


class SelectionEvaluator(Evaluator):
    """Judges the suggestions for each set that lacks its held-out items."""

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
        self._sets = np.zeros(len(self.catalog), np.int64)  # how many have each product
        self._suggested = {
            system: np.zeros(len(self.catalog), bool) for system in ("", *self.baselines)
        }

    def questions(self, part: pl.DataFrame) -> pl.DataFrame:
        """Each set's given items, and those that are held out."""
        part = without_returns(part)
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
        self.total_cases += int(sets["held"].clip(1).sum())
        alone, whole = sets["given"].list.len() == 0, sets["held"] == 0
        if alone.any():
            self.exclusions["alone"] = "a set with no item besides the held-out one"
        if whole.any():
            self.exclusions["whole"] = "a set with no held_out item"
        return sets.filter(~alone & (sets["case"].list.len() > 0)).drop("held")

    def answer(self, questions: pl.DataFrame) -> Iterator[AnsweredBatch]:
        """Rank as `complete` does, a retailer at a time."""
        requests = requests_of(questions["given"].explode().struct.unnest(), SetRequest())
        by_retailer: dict[str | None, dict[int, Asked]] = defaultdict(dict)
        for number, request in enumerate(requests.values()):
            try:
                self.model.stock.shelf(request.retailer_id)
                asked = Asked.of(request, self.catalog)
            except RequestError as error:
                self.exclusions.setdefault(error.field, str(error))
            else:
                by_retailer[request.retailer_id][number] = asked
        hidden = questions.drop("given").with_columns(question=pl.int_range(pl.len()))
        for retailer, batch in by_retailer.items():
            queries = queries_of(list(batch.values()), self.model.stock.shelf(retailer))
            cases = hidden[list(batch)].with_columns(query=pl.int_range(pl.len()))
            cases = cases.explode("case", "wanted").with_columns(subject="wanted")
            yield AnsweredBatch(queries, self.engine.rank(queries, TOP), cases)

    def outcomes(self, answered: AnsweredBatch) -> dict[str, np.ndarray]:
        """Each held-out item's rank, percentile and likelihood."""
        queries, ranking, cases = answered
        owners, wanted = cases["query"].to_numpy(), cases["wanted"].to_numpy()
        logs = self.task.log_probabilities(queries)
        allowed, own_logs = np.isfinite(logs), logs[owners, wanted]
        choices, possible = allowed.sum(axis=1)[owners], allowed[owners, wanted]

        def percentiles(system: str, listed: Candidates, unlisted_ahead: np.ndarray) -> np.ndarray:
            """Percentiles over the whole shelf: 0 is first and 1 is last."""
            top = listed.offsets[:-1, None] + np.arange(TOP)
            self._suggested[system][listed.items[top[top < listed.offsets[1:, None]]]] = True
            ranks, lengths = answered.ranks(listed), np.diff(listed.offsets)[owners]
            ahead = np.where(np.isinf(ranks), lengths + unlisted_ahead, ranks - 1)
            return np.where(possible, ahead / (choices - 1).clip(1), 1)

        ranked, probabilities = answered.ranked(ranking.probabilities * self.task.reach)
        ranks = answered.ranks(ranked)
        logs[ranked.owners, ranked.items] = -np.inf  # the network orders those that are left
        outcomes = {
            "rank": ranks,
            "right": ranks == 1,
            "predicted": answered.at(ranked, ranked.items, 1, NONE),
            "score": answered.at(ranked, probabilities, 1, 0),
            "chance": answered.at(ranked, probabilities, ranks, 0),
            "percentile": percentiles("", ranked, (logs[owners] > own_logs[:, None]).sum(axis=1)),
            "log_likelihood": np.where(possible, own_logs, np.nan),
        }
        for name, retriever in self.baselines.items():
            listed = self.proposals(retriever, queries, len(self.catalog))
            tied = choices - np.diff(listed.offsets)[owners]
            ranks, cap = answered.ranks(listed), max(self.engine.settings.candidates, TOP)
            outcomes[f"{name}.rank"] = np.where(ranks <= cap, ranks, np.inf)
            outcomes[f"{name}.percentile"] = percentiles(name, listed, (tied - 1) / 2)
            if frequencies := getattr(retriever, "frequencies", None):
                weights = frequencies()
                shares = weights[wanted] / (allowed @ weights).clip(weights.min())[owners]
                outcomes[f"{name}.log_likelihood"] = np.where(possible, np.log(shares), np.nan)
        return outcomes

    def describe(self, question: dict[str, Any]) -> str:
        """The set's first few items and its id."""
        rows, _ = self.catalog.split_known(item["product_id"] for item in question["given"])
        names = [self.catalog.product(row)["name"] for row in rows[:_NAMED_ITEMS]]
        more = f" and {len(rows) - _NAMED_ITEMS} more" if len(rows) > _NAMED_ITEMS else ""
        return f"{'; '.join(names)}{more} (set {question['given'][0]['set_id']})"

    def notes(self, cases: pl.DataFrame) -> list[str]:
        """Warn of training data."""
        if np.array_equal(self._sets, self.label_counts):
            return ["These look like the training sets, so the figures are too high."]
        return []

    def whole_figures(self, system: str) -> dict[str, float]:
        """The share of the catalog that was ever suggested."""
        return {"coverage": float(self._suggested[system].sum() / self.catalog.alive.sum())}

    def thresholds(self) -> dict[str, float]:
        """Lower than the other pipelines', since many items could come next."""
        return {f"≥ {level}": level for level in (0.5, 0.25, 0.1)}

    def _held_out(self, part: pl.DataFrame) -> pl.Series:
        """The table's own choice, or one that depends on neither the catalog nor the row order."""
        if "held_out" not in part.columns:
            draw = pl.struct("set_id", "product_id").hash(self.seed)
            return part.select(draw == draw.min().over("set_id")).to_series()
        flags = parse_flag(part["held_out"])
        for faulty, fault in flags.faults:
            row = part.filter(faulty).row(0, named=True)
            place = f"sets, set {quoted(row['set_id'])}, column 'held_out'"
            raise TableError(f"{place}: {quoted(row['held_out'])} {fault}")
        return flags.values.fill_null(False)
