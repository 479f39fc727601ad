"""Running an evaluator over a table, a part at a time, keeping a few numbers for each case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.errors import TableError
from recsys.evaluation.evaluator import NONE, Evaluator, slices_of
from recsys.evaluation.figures import Outcomes
from recsys.evaluation.parts import parts_of
from recsys.tables import TableSource
from recsys.tables.outputs import is_output

_SAMPLE = 1000  # questions kept for the report's closer look
_MISTAKES = 8  # of each kind
_FOR_MISTAKES = ["question", "query", "wanted", "predicted", "chance", "reason"]
_DRAW = "sample draw"


@dataclass(frozen=True)
class Mistake:
    """One case that went wrong, in words for people."""

    asked: str
    predicted: str | None
    score: float
    wanted: str | None
    chance: float
    rank: float
    reason: str | None  # of a decision


@dataclass
class Measurement:
    """One model's results on one table."""

    evaluator: Evaluator
    outcomes: Outcomes
    baselines: dict[str, Outcomes]
    breakdowns: dict[str, list[str]]  # the names of the slices that each such column numbers
    notes: list[str]
    sample: pl.DataFrame  # of the questions
    wrong: list[Mistake]  # the surest predictions that were not right
    missed: list[Mistake]  # the wanted products that were thought least likely


def measure(
    evaluator: Evaluator, source: TableSource, columns: Mapping[str, str] | None
) -> Measurement:
    random = np.random.default_rng(evaluator.seed)
    parts, wrong, missed = [], [], []
    sample: list[pl.DataFrame] = []  # one frame, once there is any
    for part in parts_of(source, evaluator.table, columns, evaluator.together):
        if evaluator.table == "offers" and is_output(part).any():
            raise TableError("offers: this is an output of `match`, which cannot judge itself")
        questions = evaluator.questions(part)
        starts = range(0, len(questions), evaluator.batch_size)
        batches = in_parallel(partial(_batch_outcomes, evaluator, questions), starts)
        frames = [
            each for batch in track(batches, f"Evaluating {evaluator.table}") for each in batch
        ]
        if not frames:
            continue
        cases = _with_filtered_ranks(pl.concat(frames).unique("case", keep="last").sort("case"))
        mistaken = cases.filter(evaluator.wrong).sort("score", descending=True, maintain_order=True)
        lost = cases.filter(evaluator.missed, pl.col("wanted") != NONE)
        lost = lost.sort("chance", -pl.col("score"), maintain_order=True)
        wrong += _mistakes(evaluator, questions, mistaken)
        missed += _mistakes(evaluator, questions, lost)
        parts.append(cases.drop(_FOR_MISTAKES, strict=False))
        drawn = questions.with_columns(pl.Series(_DRAW, random.random(len(questions))))
        sample = [pl.concat([*sample, drawn]).sort(_DRAW).head(_SAMPLE)]

    reasons = "; ".join(evaluator.exclusions.values())
    if not parts:
        cause = f"no row can be evaluated ({reasons})" if reasons else "the table has no rows"
        raise TableError(f"{evaluator.table}: {cause}")
    cases = pl.concat(parts)
    notes = evaluator.notes(cases)
    if left_out := evaluator.total_cases - len(cases):
        notes.append(
            f"Left out {left_out:,} of {evaluator.total_cases:,} {evaluator.case_name} ({reasons})."
        )
    breakdowns = {}
    for by, names in evaluator.breakdowns(cases).items():
        names = names.cast(pl.String).fill_null("")
        breakdowns[by] = names.unique().sort().to_list()
        cases = cases.with_columns((names.rank("dense") - 1).alias(by))
    return Measurement(
        evaluator,
        _outcomes_of(evaluator, cases, "", breakdowns),
        {name: _outcomes_of(evaluator, cases, name, breakdowns) for name in evaluator.baselines},
        breakdowns,
        notes,
        sample[0].drop(_DRAW),
        sorted(wrong, key=lambda each: -each.score)[:_MISTAKES],
        sorted(missed, key=lambda each: (each.chance, -each.score))[:_MISTAKES],
    )


def _batch_outcomes(
    evaluator: Evaluator, questions: pl.DataFrame, start: int
) -> list[pl.DataFrame]:
    with evaluator.model.lock:
        return [
            answered.cases.with_columns(pl.col("question") + start, **evaluator.outcomes(answered))
            for answered in evaluator.answer(questions.slice(start, evaluator.batch_size))
        ]


def _with_filtered_ranks(cases: pl.DataFrame) -> pl.DataFrame:
    """Where a group wants several products, those ranked higher do not count against the others."""
    if cases["group"].n_unique() == len(cases):
        return cases
    ranks = pl.col(r"^(.*\.)?rank$")
    return cases.with_columns(ranks - (ranks.rank("dense").over("group") - 1).cast(pl.Float32))


def _mistakes(
    evaluator: Evaluator, questions: pl.DataFrame, worst_first: pl.DataFrame
) -> list[Mistake]:
    """One for each product at most, so that the list shows different faults."""

    def name_of(row: int) -> str | None:
        return None if row == NONE else evaluator.name_of(row)

    worst = worst_first.filter(pl.col("subject").is_first_distinct()).head(_MISTAKES)
    with evaluator.model.lock:
        return [
            Mistake(
                evaluator.describe(questions.row(case["question"], named=True)),
                name_of(case["predicted"]),
                case["score"],
                name_of(case["wanted"]) or evaluator.nothing_wanted,
                case["chance"],
                case["rank"],
                case.get("reason"),
            )
            for case in worst.iter_rows(named=True)
        ]


def _outcomes_of(
    evaluator: Evaluator, cases: pl.DataFrame, system: str, shared: Iterable[str]
) -> Outcomes:
    """The columns of a baseline, or of "", the model."""
    columns = {"slice": slices_of(evaluator.label_counts, cases["subject"].to_numpy())}
    for column in cases.drop("subject").select(pl.exclude(pl.Categorical)):
        owner, _, name = column.name.rpartition(".")
        if owner == system or name in ("remembered", *shared):
            columns[name] = column.to_numpy()
    outcomes = Outcomes.of(columns, evaluator.target_precision)
    if not system:
        outcomes.columns["probability"] = outcomes["score"]
    return outcomes
