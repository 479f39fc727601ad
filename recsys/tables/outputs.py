"""Telling matching's own output from labels, which it must never be taken for."""

from collections.abc import Iterator

import polars as pl

from recsys.errors import choices

_REJECTED = "rejected"  # the one decision that a table of labels has, as a journal exports it
_OPENINGS = {
    "match": "^matched by ",
    "review": "^uncertain: ",
    "no_match": "^(no product|not this product): ",
    "unusable": "^unusable: ",
}
_HOW = "yes, no, none, or the right product's id or name"
_NO_VERDICTS = (
    "this is an output of `match`, whose decisions are never labels. Add a column `verdict`, and"
    f" in each row that a person has checked write {_HOW}."
)
_EDITED = (
    "its decision, product_id or candidate_id was edited, and those are not read."
    f" Write the correction under `verdict`: {_HOW}."
)


def is_output(offers: pl.DataFrame) -> pl.Series:
    """Whether each row is a decision of ours. Any one of its columns gives it away."""
    decision = (
        _text(offers, "decision").str.to_lowercase().str.replace(r"^no[ -]?match$", "no_match")
    )
    marks = [decision.is_in(list(_OPENINGS)), _decision_by_reason(offers).is_not_null()]
    if "candidate_id" in offers.columns:
        marks.append(_text(offers, "reason_code") != "verdict")
        marks += [_text(offers, name).is_not_null() for name in ("probability", "fingerprint")]
    return pl.DataFrame(dict(zip("abcde", marks, strict=False))).fill_null(False).max_horizontal()


def output_faults(offers: pl.DataFrame) -> Iterator[tuple[int, str]]:
    """The position of each row that could not be read as its author means it, and why."""
    ours, decision = is_output(offers), _text(offers, "decision")
    if "verdict" in offers.columns:
        for row in (ours & offers["verdict"].is_null() & _is_edited(offers)).arg_true():
            yield row, _EDITED
        return
    for row in ours.arg_true().head(1):
        yield row, _NO_VERDICTS
    for row in (~ours & (decision.str.to_lowercase() != _REJECTED)).arg_true():
        yield row, f"it has the decision {decision[row]!r}. {choices(decision[row], [_REJECTED])}"


def _is_edited(offers: pl.DataFrame) -> pl.Series:
    """Whether a row's columns contradict each other."""
    decision, given = _text(offers, "decision"), _decision_by_reason(offers)
    edited = (~decision.is_in(list(_OPENINGS)) | (decision != given)).fill_null(False)
    if {"decision", "product_id", "candidate_id"} <= set(offers.columns):
        matched = offers["candidate_id"].clone().set(decision.ne_missing("match"), None)
        edited |= offers["product_id"].ne_missing(matched)
    return edited


def _decision_by_reason(offers: pl.DataFrame) -> pl.Series:
    reasons = pl.lit(_text(offers, "reason"))
    implied = (
        pl.when(reasons.str.contains(opening)).then(pl.lit(decision))
        for decision, opening in _OPENINGS.items()
    )
    return pl.select(pl.coalesce(*implied)).to_series()


def _text(offers: pl.DataFrame, name: str) -> pl.Series:
    blank = pl.repeat(None, len(offers), dtype=pl.String, eager=True)
    return offers.get_column(name, default=blank).cast(pl.String)
