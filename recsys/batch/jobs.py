"""Answering a whole file of questions, a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import ClassVar

import polars as pl
from threadpoolctl import threadpool_limits

from recsys.compute.progress import track
from recsys.engine.task import OnProblem
from recsys.errors import TableError
from recsys.matching.previous import Previous
from recsys.model import Model
from recsys.requests import PrefillRequest
from recsys.tables import TableKind, TableWriter, read_batches, read_table

OnAnswers = Callable[[pl.DataFrame], None]  # given each batch of the output
_ANSWER_ROWS_PER_BATCH = 400_000
_MOST_QUESTIONS_PER_BATCH = 20_000


class Job(ABC):
    """One kind of question, with the options that hold for a whole file."""

    table: ClassVar[TableKind]
    limit: int = 1  # rows of answer for each question

    @abstractmethod
    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        """The output rows for one batch."""

    @property
    def batch_size(self) -> int:
        """The questions that are answered together."""
        return min(_MOST_QUESTIONS_PER_BATCH, _ANSWER_ROWS_PER_BATCH // self.limit)

    def read(
        self, source: Path, columns: Mapping[str, str], on_problem: OnProblem
    ) -> Iterator[pl.DataFrame]:
        """At least one batch, each of whole questions."""
        return read_batches(
            source, self.table, columns, self.batch_size, lambda problem: on_problem(str(problem))
        )

    def everything(self, model: Model) -> Iterator[pl.DataFrame]:
        """The batches to answer when no file is named."""
        raise TableError(f"name a file of {self.table}")


@dataclass
class MatchJob(Job):
    """`recsys match`."""

    table = "offers"
    explain: bool = False
    previous: Previous | None = None

    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        return model.matching.match_table(questions, explain=self.explain, previous=self.previous)


@dataclass
class ReplaceJob(Job):
    """`recsys replace`."""

    table = "requests"
    limit: int = 10

    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        return model.replacement.replace_table(questions, self.limit, on_problem)

    def everything(self, model: Model) -> Iterator[pl.DataFrame]:
        for requests in model.replacement.all_requests():
            yield from requests.iter_slices(self.batch_size) if len(requests) else [requests]


@dataclass
class ScoreRequestsJob(Job):
    """Judges the substitute that each request names."""

    table = "requests"

    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        return model.replacement.score_table(questions, on_problem)


@dataclass
class ScoreOffersJob(Job):
    """Judges the product that each offer names."""

    table = "offers"

    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        return model.matching.score_table(questions, on_problem)


def score_job(source: Path, columns: Mapping[str, str]) -> Job:
    """The job for a file of pairs, by the columns that it has."""
    problems = []
    for job in (ScoreRequestsJob(), ScoreOffersJob()):
        try:
            next(read_batches(source, job.table, columns, 1, lambda _: None))
        except TableError as error:
            problems.append(f"As {job.table}: {error}")
        else:
            return job
    raise TableError(" ".join(problems))


class SetJob(Job):
    """A question is a set, which has several rows."""

    table = "sets"

    def read(
        self, source: Path, columns: Mapping[str, str], on_problem: OnProblem
    ) -> Iterator[pl.DataFrame]:
        """The file is read whole, because the rows of a set may be anywhere in it."""
        return self.batches(read_table(source, self.table, columns))

    def batches(self, sets: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """At least one batch of whole sets, in the order of their first rows."""
        numbered = sets.select("set_id").with_row_index()
        first_row = pl.col("index").first().over("set_id")
        batches = numbered.select((first_row.rank("dense") - 1) // self.batch_size).to_series()
        parts = sets.with_columns(batches.alias("\0batch")).partition_by(
            "\0batch", include_key=False
        )
        yield from parts or [sets]


@dataclass
class CompleteJob(SetJob):
    """`recsys complete`."""

    limit: int = 10

    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        return model.selection.complete_table(questions, self.limit, on_problem)


@dataclass
class PrefillJob(SetJob):
    """`recsys prefill`."""

    template: PrefillRequest

    def answer(self, model: Model, questions: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        return model.selection.prefill_table(questions, self.template, on_problem)


def run_job(
    job: Job,
    model: Model,
    source: Path | None,
    out: Path,
    columns: Mapping[str, str],
    on_problem: OnProblem,
    on_answers: OnAnswers | None = None,
) -> int:
    """Write the answers to a file, which appears only when it is whole. Returns its row count."""
    if source is not None and out.exists() and source.exists() and out.samefile(source):
        raise TableError(f"the output would replace the input {source}. Choose another name.")
    batches = job.everything(model) if source is None else job.read(source, columns, on_problem)
    first, rows = next(batches), 0
    schema = job.answer(model, first.clear(), on_problem).schema
    # The pipelines use every core themselves, so BLAS's own threads would only get in the way.
    with TableWriter(out, schema) as writer, threadpool_limits(1):
        for batch in track(chain([first], batches), f"Answering {job.table}"):
            answers = job.answer(model, batch, on_problem)
            writer.write(answers)
            rows += len(answers)
            if on_answers:
                on_answers(answers)
    return rows
