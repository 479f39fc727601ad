"""Running an exam: a part of the table at a time, keeping a few numbers for each case."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.errors import TableError
from recsys.evaluation.exam import NONE, Exam, slices_of
from recsys.evaluation.figures import Marks
from recsys.evaluation.parts import parts_of
from recsys.tables import TableSource

_SAMPLE = 1000  # questions kept for the report's closer look
_MISTAKES = 8  # of each kind
_FOR_MISTAKES = ["question", "query", "wanted", "guess", "chance", "reason"]
_LOT = "sample lot"


@dataclass(frozen=True)
class Mistake:
    asked: str
    guess: str | None
    score: float
    wanted: str | None
    chance: float
    rank: float
    reason: str | None  # of a decision


@dataclass
class Marked:
    """One model's results on one table."""

    exam: Exam
    marks: Marks
    baselines: dict[str, Marks]
    notes: list[str]
    sample: pl.DataFrame  # of the questions
    wrong: list[Mistake]  # the surest guesses that were not right
    missed: list[Mistake]  # the wanted products that were thought least likely


def marked(exam: Exam, source: TableSource, columns: Mapping[str, str] | None) -> Marked:
    random = np.random.default_rng(exam.seed)
    parts, wrong, missed = [], [], []
    sample: list[pl.DataFrame] = []  # one frame, once there is any
    for part in parts_of(source, exam.table, columns, exam.together):
        questions = exam.questions(part)
        starts = range(0, len(questions), exam.batch_size)
        batches = in_parallel(partial(_mark_batch, exam, questions), starts)
        frames = [each for batch in track(batches, f"Evaluating {exam.table}") for each in batch]
        if not frames:
            continue
        cases = _without_fellows(pl.concat(frames).unique("case", keep="last").sort("case"))
        guessed = cases.filter(exam.wrong).sort("score", descending=True, maintain_order=True)
        lost = cases.filter(exam.missed, pl.col("wanted") != NONE)
        lost = lost.sort("chance", -pl.col("score"), maintain_order=True)
        wrong += _mistakes(exam, questions, guessed)
        missed += _mistakes(exam, questions, lost)
        parts.append(cases.drop(_FOR_MISTAKES, strict=False))
        drawn = questions.with_columns(pl.Series(_LOT, random.random(len(questions))))
        sample = [pl.concat([*sample, drawn]).sort(_LOT).head(_SAMPLE)]

    reasons = "; ".join(exam.reasons.values())
    if not parts:
        cause = f"no row can be evaluated ({reasons})" if reasons else "the table has no rows"
        raise TableError(f"{exam.table}: {cause}")
    cases = pl.concat(parts)
    notes = exam.notes(cases)
    if left_out := exam.offered - len(cases):
        notes.append(f"Left out {left_out:,} of {exam.offered:,} {exam.case_name} ({reasons}).")
    return Marked(
        exam,
        _marks_of(exam, cases, ""),
        {name: _marks_of(exam, cases, name) for name in exam.baselines},
        notes,
        sample[0].drop(_LOT),
        sorted(wrong, key=lambda each: -each.score)[:_MISTAKES],
        sorted(missed, key=lambda each: (each.chance, -each.score))[:_MISTAKES],
    )


def _mark_batch(exam: Exam, questions: pl.DataFrame, start: int) -> list[pl.DataFrame]:
    with exam.model.lock:
        return [
            answered.cases.with_columns(pl.col("question") + start, **exam.mark(answered))
            for answered in exam.rounds(questions.slice(start, exam.batch_size))
        ]


def _without_fellows(cases: pl.DataFrame) -> pl.DataFrame:
    """Where a group wants several products, those ranked higher do not count against the others."""
    if cases["group"].n_unique() == len(cases):
        return cases
    ranks = pl.col(r"^(.*\.)?rank$")
    return cases.with_columns(ranks - (ranks.rank("dense").over("group") - 1).cast(pl.Float32))


def _mistakes(exam: Exam, questions: pl.DataFrame, worst_first: pl.DataFrame) -> list[Mistake]:
    """One for each product at most, so that the list shows different faults."""

    def name_of(row: int) -> str | None:
        return None if row == NONE else exam.name_of(row)

    product = pl.when(pl.col("subject") == NONE).then("guess").otherwise("subject")
    worst = worst_first.filter(product.is_first_distinct()).head(_MISTAKES)
    with exam.model.lock:
        return [
            Mistake(
                exam.wording(questions.row(case["question"], named=True)),
                name_of(case["guess"]),
                case["score"],
                name_of(case["wanted"]) or exam.nothing_wanted,
                case["chance"],
                case["rank"],
                case.get("reason"),
            )
            for case in worst.iter_rows(named=True)
        ]


def _marks_of(exam: Exam, cases: pl.DataFrame, system: str) -> Marks:
    """The columns of a baseline, or of "", the model."""
    columns = {"slice": slices_of(exam.training_counts, cases["subject"].to_numpy())}
    for column in cases.drop("subject"):
        owner, _, name = column.name.rpartition(".")
        if owner == system or name == "remembered":
            columns[name] = column.to_numpy()
    marks = Marks.of(columns, exam.target_precision)
    if not system:
        marks.columns["probability"] = marks["score"]
    return marks
