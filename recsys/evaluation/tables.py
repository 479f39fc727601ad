"""A result as tables of text, for the terminal and for the report."""

from collections.abc import Mapping
from math import isfinite
from typing import NamedTuple

from recsys.evaluation.differences import Difference
from recsys.evaluation.figures import FIGURES
from recsys.evaluation.results import Figures, Result

_LONGEST_CELL = 300


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def title_of(name: str, result: Result) -> str:
    target = f"{100 * result.marked.exam.target_precision:g}%"
    return FIGURES[name].title.replace("the target", target)


def headline(result: Result) -> Table:
    return _side_by_side(result, {"bundle": result.figures, **result.baselines})


def by_slice(result: Result) -> Table:
    table = _side_by_side(result, {name: each.figures for name, each in result.slices.items()})
    counts = [f"{each.cases:,}" for each in result.slices.values()]
    table.rows.insert(0, [result.marked.exam.case_name.capitalize(), *counts])
    return table


def comparison(result: Result) -> Table:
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
    return Table(["figure", "bundle", "other", "difference", "95% interval", "verdict"], rows)


def verdict(name: str, difference: Difference) -> str:
    if difference.low <= 0 <= difference.high:
        return "unclear" if difference.low < difference.high else "same"
    return "better" if (difference.low > 0) != FIGURES[name].lower_is_better else "worse"


def mistakes(result: Result) -> dict[str, Table]:
    """By title. A kind of mistake that was never made is left out."""
    asked, guessed, wanted = result.marked.exam.roles
    wrong = [
        {asked: each.asked, guessed: each.guess, "probability": f"{each.score:.3f}"}
        | {wanted: each.wanted, "decision": each.reason}
        for each in result.marked.wrong
    ]
    missed = [
        {asked: each.asked, wanted: each.wanted, "probability": f"{each.chance:.3f}"}
        | {"rank": f"{each.rank:.0f}" if isfinite(each.rank) else "not proposed"}
        | {guessed: each.guess if each.guess != each.wanted else None, "decision": each.reason}
        for each in result.marked.missed
    ]
    titled = {"Sure and wrong": wrong, "Missed": missed}
    return {title: _without_empty_columns(rows) for title, rows in titled.items() if rows}


def _without_empty_columns(rows: list[dict[str, str | None]]) -> Table:
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return Table(header, [[_shortened(row[name] or "") for name in header] for row in rows])


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _side_by_side(result: Result, columns: Mapping[str, Figures]) -> Table:
    rows = [
        [title_of(name, result), *(_number(figures.get(name)) for figures in columns.values())]
        for name in result.marked.exam.figures
        if any(name in figures for figures in columns.values())
    ]
    return Table(["figure", *columns], rows)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
