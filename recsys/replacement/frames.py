"""Tables of requests in, and tables of answers out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches

import numpy as np
import polars as pl

from recsys.answers import Judgement
from recsys.errors import TableError
from recsys.facts.diets import Diets, NeedError
from recsys.replacement.decisions import Advice
from recsys.replacement.shortlists import Shortlists
from recsys.requests import ReplacementRequest

REQUEST = "\0request"  # the row of the request that a row of answer belongs to
_REQUEST_COLUMNS = [each.name for each in fields(ReplacementRequest) if each.name != "limit"]
_LIKE_A_NEED = re.compile(
    r"allerg|intoleran|(^|_)(diets?|dietary|restrictions?|avoid|waive[dr]?s?|free_from|traces)(_|$)"
)
_TERMS = pl.Schema(
    {"price_difference": pl.Float64(), "costs_more": pl.Boolean(), "quantity": pl.Int64()}
)
_ADVICE = pl.Schema({"decision": pl.String(), "reason": pl.String(), "changes": pl.List(pl.String)})
_PLACE = pl.Schema({REQUEST: pl.Int64(), "rank": pl.Int64(), "product_id": pl.String()})
_RANKED = pl.Schema({**_PLACE, "probability": pl.Float64(), **_TERMS})
_JUDGED = pl.Schema({"allowed": pl.Boolean(), "probability": pl.Float64(), **_TERMS, **_ADVICE})
NO_ANSWERS = pl.Schema({**_RANKED, **_ADVICE}).to_frame()


def requests_of(frame: pl.DataFrame, diets: Diets, limit: int = 10) -> list[ReplacementRequest]:
    """A request for each row."""
    for column in frame.columns:
        if column not in _REQUEST_COLUMNS and _looks_like_a_need(column, diets):
            raise TableError(
                f"The requests have a column {column!r}, which would be ignored. Put needs such as"
                " nut-free in the column 'needs', and waivers in 'waived_needs'. If it holds"
                " something else, rename it."
            )
    given = frame.select(name for name in _REQUEST_COLUMNS if name in frame.columns)
    return [
        ReplacementRequest(
            row.pop("source_id"),
            limit=limit,
            **{name: cell for name, cell in row.items() if cell is not None},
        )
        for row in given.iter_rows(named=True)
    ]


def _looks_like_a_need(column: str, diets: Diets) -> bool:
    if _LIKE_A_NEED.search(column) or "needs" in column.split("_"):
        return True
    if get_close_matches(column, ["needs", "waived_needs"], cutoff=0.85):
        return True
    try:
        return bool(diets.bits([column.removeprefix("is_").replace("_", " ")]))
    except NeedError:
        return False


def substitute_rows(
    lists: Sequence[tuple[Shortlists, Sequence[Advice]]], ids: list[str]
) -> pl.DataFrame:
    """A row for each entry of the last list that answers each request."""
    if not lists:
        return NO_ANSWERS
    last = {number: at for at, (found, _) in enumerate(lists) for number in found.numbers}
    distinct: dict[Advice, int] = {}  # lists of text are slow to convert, and few differ
    parts = []
    for at, (found, advice) in enumerate(lists):
        lengths = np.diff(found.offsets)
        columns = (
            np.array([distinct.setdefault(each, len(distinct)) for each in advice], np.int64),
            np.repeat(found.numbers, lengths),
            np.arange(len(found.items)) - np.repeat(found.offsets[:-1], lengths) + 1,
            found.items,
            found.probabilities,
            found.price_differences,
            found.costs_more,
            found.quantities,
        )
        current = np.repeat([last[number] == at for number in found.numbers], lengths)
        parts.append([column[current] for column in columns])
    places, numbers, ranks, items, *terms = map(np.concatenate, zip(*parts, strict=True))
    names = [ids[item] for item in items.tolist()]
    ranked = pl.DataFrame([numbers, ranks, names, *terms], _RANKED, orient="col", nan_to_null=True)
    return ranked.hstack(_advice_frame(distinct)[places])


def refund_rows(reasons: Mapping[int, str]) -> pl.DataFrame:
    """The one row of each request that has no substitute."""
    advice = _advice_frame(Advice("refund", reason, ()) for reason in reasons.values())
    return advice.with_columns(pl.Series(REQUEST, list(reasons), pl.Int64))


def judgement_rows(judgements: Sequence[Judgement]) -> pl.DataFrame:
    """A row for each pair. One that could not be judged is not allowed, and has no probability."""
    rows: list[tuple] = []
    for each in judgements:
        if item := each.substitute:
            terms = (item.price_difference, item.costs_more, item.quantity)
            advice = (item.decision, item.reason or None, list(item.changes) or None)
            rows.append((each.allowed, item.probability, *terms, *advice))
        else:
            rows.append((False, None, None, None, None, "refund", str(each.error), None))
    return pl.DataFrame(rows, _JUDGED, orient="row")


def beside(asked: pl.DataFrame, answers: pl.DataFrame, calibrated: bool) -> pl.DataFrame:
    """A request's column that has the name of one of the answer's gains the prefix `requested_`."""
    own = [name for name in answers.columns if name not in _ADVICE and name != REQUEST]
    answers = answers.with_columns(calibrated=calibrated).select(*own, "calibrated", *_ADVICE)
    clashes = {name: f"requested_{name}" for name in asked.columns if name in answers.columns}
    return asked.rename(clashes).hstack(answers)


def _advice_frame(advice: Iterable[Advice]) -> pl.DataFrame:
    rows = [
        (decision, reason or None, list(changes) or None) for decision, reason, changes in advice
    ]
    return pl.DataFrame(rows, _ADVICE, orient="row")
