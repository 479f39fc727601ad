"""What it takes to ask a pipeline labelled questions. Each pipeline fills in its own part."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from recsys.compute.kernels import kernel
from recsys.engine.batches import Candidates, Queries, Ranking
from recsys.engine.fusion import fuse
from recsys.engine.kinds import Retriever, Scorer
from recsys.evaluation.figures import TOP, reciprocal_ranks
from recsys.facts.reader import full_name
from recsys.model import Model
from recsys.tables import TableKind

NONE = -1  # in place of a product
SLICES = ("head", "tail", "cold")


class AnsweredBatch(NamedTuple):
    """One batch of queries that the engine has answered.

    `cases` has a row per case: `case` and `group` (rows of the table), `question` (its row among
    the questions), `query` (its row in `queries`), `wanted` (the product to find, or NONE) and
    `subject` (the product that decides its slice, or NONE).
    """

    queries: Any
    ranking: Ranking
    cases: pl.DataFrame

    def ranks(self, lists: Candidates) -> np.ndarray:
        """Each wanted product's rank in its query's list, as `Outcomes` has it."""
        queries = self.cases["query"].to_numpy().astype(np.int64)
        return _ranks(*lists, queries, self.cases["wanted"].to_numpy().astype(np.int64))

    def ranked(self, probabilities: np.ndarray) -> tuple[Candidates, np.ndarray]:
        """The candidates and their probabilities, best first."""
        candidates = self.ranking.candidates
        offsets, positions = candidates.best(probabilities, np.diff(candidates.offsets))
        return Candidates(offsets, candidates.items[positions]), probabilities[positions]

    def at(self, lists: Candidates, values: np.ndarray, ranks: Any, absent: float) -> np.ndarray:
        """For each case, the value at a rank in its query's list."""
        queries = self.cases["query"].to_numpy()
        listed = ranks <= np.diff(lists.offsets)[queries]
        found = np.full(len(queries), absent, values.dtype)
        found[listed] = values[(lists.offsets[queries] + ranks - 1)[listed].astype(np.int64)]
        return found


class Evaluator(ABC):
    """One run of one model over one table."""

    pipeline: ClassVar[str]
    table: ClassVar[TableKind]
    together: ClassVar[str | None]  # rows that are equal in this column must be asked together
    case_name: ClassVar[str]  # in the plural
    roles: ClassVar[tuple[str, str, str]]  # what to call a question, a prediction and the label
    figures: ClassVar[Sequence[str]]
    slice_figures: ClassVar[Sequence[str]]
    metric_name: ClassVar[str] = "MRR@10"
    nothing_wanted: ClassVar[str | None] = None  # what to say of a case without a right answer
    # Which cases are mistakes, of each of the two kinds.
    wrong: ClassVar[pl.Expr] = ~pl.col("right") & (pl.col("predicted") != NONE)
    missed: ClassVar[pl.Expr] = pl.col("rank") > TOP
    batch_size: int  # questions
    target_precision = 0.95

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.catalog, self.seed = model, model.catalog, seed
        self.task: Any = getattr(model, self.pipeline)
        self.engine = self.task.engine
        self.baselines = {name: self._baseline(name) for name in self.task.settings.baselines}
        self.label_counts = self.task.label_counts  # by product; they decide the slices
        self.total_cases = 0  # cases in the table, whether they could be asked or not
        self.exclusions: dict[str, str] = {}  # one example for each reason to leave a case out

    @abstractmethod
    def questions(self, part: pl.DataFrame) -> pl.DataFrame:
        """A row for each query to ask, from a part of the table."""

    @abstractmethod
    def answer(self, questions: pl.DataFrame) -> Iterator[AnsweredBatch]:
        """Ask a batch. A later answer reranks an earlier one. The caller holds the lock."""

    @abstractmethod
    def outcomes(self, answered: AnsweredBatch) -> dict[str, np.ndarray]:
        """Columns for `Outcomes`, with `BASELINE.` before a baseline's. The caller holds the lock.

        Two more tell of mistakes: `predicted`, the product that `score` is for, and `chance`, the
        probability that the wanted product got.
        """

    @abstractmethod
    def describe(self, question: dict[str, Any]) -> str:
        """One row of `questions`, for people."""

    def notes(self, cases: pl.DataFrame) -> list[str]:
        """What the reader of the figures should know."""
        return []

    def breakdowns(self, cases: pl.DataFrame) -> dict[str, pl.Series]:
        """More ways to slice the cases: for each, the name of every case's slice."""
        return {}

    def whole_figures(self, system: str) -> dict[str, float]:
        """Figures that are not made of cases, for a baseline or for "", the model."""
        return {}

    def thresholds(self) -> dict[str, float]:
        """The probabilities to mark on the curve of precision against recall."""
        return {f"≥ {level}": level for level in (0.75, 0.5, 0.25)}

    def case_metrics(self, answered: AnsweredBatch, probabilities: np.ndarray) -> np.ndarray:
        """How good each case's answer would be with these probabilities."""
        ranks = answered.ranks(answered.ranked(probabilities)[0])
        return reciprocal_ranks(ranks[~np.isnan(ranks)])

    def proposals(self, retriever: Retriever, queries: Queries, count: int) -> Candidates:
        """One retriever's list by itself, without what the queries may not get."""
        offsets, items = self.engine.call(retriever, retriever.retrieve, queries, count)
        return fuse(queries, [Candidates(offsets.astype(np.int64), items.astype(np.int32))])

    def scores(
        self, baseline: Retriever, queries: Queries, listed: Candidates
    ) -> np.ndarray | None:
        """A baseline's first feature, if it is a scorer too."""
        if not isinstance(baseline, Scorer):
            return None
        return self.engine.call(baseline, baseline.score, queries, listed)[:, 0]

    def _baseline(self, name: str) -> Retriever:
        """The pipeline's own retriever, or else one that is built from the catalog alone."""
        context = self.engine.context
        if name in context.plugins:
            return context.plugin(name, Retriever)
        retriever = replace(context, plugins={}, origins={}).plugin(name, Retriever)
        with self.model.lock:
            rows = np.arange(len(self.catalog))
            self.engine.call(retriever, retriever.index, rows, self.catalog.table)
        return retriever

    def rows_of(self, ids: pl.Series) -> pl.Series:
        """Catalog rows, null for an unknown id. The first of those is kept for the notes."""
        rows = self.catalog.rows_of(ids)
        for unknown in ids.filter(ids.is_not_null() & rows.is_null()).head(1):
            reason = f"{ids.name}: the catalog has no product {unknown[:80]!r}"
            self.exclusions.setdefault(ids.name, reason)
        return rows

    def name_of(self, row: int) -> str:
        """A product's full name and id, for people."""
        product = self.catalog.product(row)
        name = full_name(product["name"], product["brand"], product["size"])
        return f"{name} ({product['product_id']})"


def slices_of(counts: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Each subject's position in `SLICES`, or NONE.

    The head is the busiest products that together had half of the training labels.
    """
    falling = np.sort(counts)[::-1]
    least = falling[np.searchsorted(np.cumsum(falling), falling.sum() / 2)] if len(counts) else 0
    own = np.append(counts, 0)[subjects.clip(max=len(counts))]  # a product may be newer
    return np.select([subjects == NONE, own == 0, own < least], [NONE, 2, 1], 0).astype(np.int8)


@kernel
def _ranks(
    offsets: np.ndarray, items: np.ndarray, queries: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    ranks = np.empty(len(queries), np.float32)
    for case, query in enumerate(queries):
        ranks[case] = np.nan if wanted[case] == NONE else np.inf
        for position in range(offsets[query], offsets[query + 1]):
            if items[position] == wanted[case]:
                ranks[case] = position - offsets[query] + 1
                break
    return ranks
