"""A result as rows of text, for the terminal and for the report."""

from collections.abc import Mapping
from itertools import islice
from math import isfinite
from typing import NamedTuple

from recsys.evaluation.differences import Difference
from recsys.evaluation.figures import FIGURES
from recsys.evaluation.results import Figures, Result

_LONGEST_CELL = 300
_SHOWN_SLICES = 20


class Summary(NamedTuple):
    """Cells of text under a header."""

    header: list[str]
    rows: list[list[str]]


def title_of(name: str, result: Result) -> str:
    target = f"{100 * result.measurement.evaluator.target_precision:g}%"
    return FIGURES[name].title.replace("the target", target)


def headline(result: Result) -> Summary:
    return _side_by_side(result, {"bundle": result.figures, **result.baselines})


def by_slice(result: Result) -> Summary:
    summary = _side_by_side(result, {name: each.figures for name, each in result.slices.items()})
    counts = [f"{each.cases:,}" for each in result.slices.values()]
    summary.rows.insert(0, [result.measurement.evaluator.case_name.capitalize(), *counts])
    return summary


def breakdowns(result: Result) -> dict[str, Summary]:
    """By title: a row for each of the largest merchants, and the same for categories."""
    evaluator, found = result.measurement.evaluator, {}
    names = evaluator.slice_figures
    for by, slices in result.slices_by.items():
        rows = [
            [_shortened(label or "(none)"), f"{each.cases:,}"]
            + [_number(each.figures.get(name)) for name in names]
            for label, each in islice(slices.items(), _SHOWN_SLICES)
        ]
        cut = f": the {len(rows)} largest of {len(slices):,}" if len(rows) < len(slices) else ""
        header = [by, evaluator.case_name, *(title_of(name, result) for name in names)]
        found[f"by {by}{cut}"] = Summary(header, rows)
    return found


def comparison(result: Result) -> Summary:
    rows = [
        [
            title_of(name, result),
            f"{each.bundle:.3f}",
            f"{each.other:.3f}",
            f"{each.difference:+.3f}",
            f"{each.low:+.3f} to {each.high:+.3f}",
            verdict(name, each),
        ]
        for name, each in result.comparison.items()
    ]
    return Summary(["figure", "bundle", "other", "difference", "95% interval", "verdict"], rows)


def verdict(name: str, difference: Difference) -> str:
    if difference.low <= 0 <= difference.high:
        return "unclear" if difference.low < difference.high else "same"
    return "better" if (difference.low > 0) != FIGURES[name].lower_is_better else "worse"


def mistakes(result: Result) -> dict[str, Summary]:
    """By title. A kind of mistake that was never made is left out."""
    asked, predicted, wanted = result.measurement.evaluator.roles
    wrong = [
        {asked: each.asked, predicted: each.predicted, "probability": f"{each.score:.3f}"}
        | {wanted: each.wanted, "decision": each.reason}
        for each in result.measurement.wrong
    ]
    missed = [
        {asked: each.asked, wanted: each.wanted, "probability": f"{each.chance:.3f}"}
        | {"rank": f"{each.rank:.0f}" if isfinite(each.rank) else "not proposed"}
        | {
            predicted: each.predicted if each.predicted != each.wanted else None,
            "decision": each.reason,
        }
        for each in result.measurement.missed
    ]
    titled = {"Sure and wrong": wrong, "Missed": missed}
    return {title: _without_empty_columns(rows) for title, rows in titled.items() if rows}


def _without_empty_columns(rows: list[dict[str, str | None]]) -> Summary:
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return Summary(header, [[_shortened(row[name] or "") for name in header] for row in rows])


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _side_by_side(result: Result, columns: Mapping[str, Figures]) -> Summary:
    rows = [
        [title_of(name, result), *(_number(figures.get(name)) for figures in columns.values())]
        for name in result.measurement.evaluator.figures
        if any(name in figures for figures in columns.values())
    ]
    return Summary(["figure", *columns], rows)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
