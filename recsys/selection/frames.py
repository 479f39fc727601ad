"""Tables of sets as requests, and answers as tables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from recsys.answers import Completion, Prefill
from recsys.engine.task import OnProblem
from recsys.requests import SetRequest
from recsys.selection.history import SET_COLUMNS, without_returns

_COMPLETIONS = pl.Schema(
    {
        "set_id": pl.String,
        "rank": pl.Int32,
        "product_id": pl.String,
        "probability": pl.Float64,
        "fallback": pl.String,
    }
)
_PREFILLS = pl.Schema(
    {
        "set_id": pl.String,
        "option": pl.Int32,
        "rank": pl.Int32,
        "product_id": pl.String,
        "locked": pl.Boolean,
        "probability": pl.Float64,
        "total_price": pl.Float64,
        "unmet": pl.String,
        "fallback": pl.String,
    }
)


def requests_of(table: pl.DataFrame, template: SetRequest) -> dict[str, SetRequest]:
    """A request for each set, by its id. What the table does not say comes from the template."""
    table = without_returns(table)
    others = [name for name in table.columns if name not in SET_COLUMNS]
    sets = table.group_by("set_id", maintain_order=True).agg(
        "product_id", pl.col("client_id", *others).drop_nulls().first()
    )
    requests = {}
    for set_id, product_ids, client_id, *values in sets.iter_rows():
        context = {name: value for name, value in zip(others, values, strict=True) if value}
        requests[set_id] = replace(
            template,
            product_ids=product_ids,
            client_id=client_id or template.client_id,
            retailer_id=template.retailer_id or context.get("retailer_id"),
            context={**template.context, **context},
        )
    return requests


def completion_table(
    answers: Iterable[tuple[str, Completion]], on_problem: OnProblem
) -> pl.DataFrame:
    rows = []
    for set_id, answer in answers:
        if answer.error:
            on_problem(f"set {set_id!r}: {answer.error}")
        _report_unknown(set_id, answer.unknown_ids, on_problem)
        for rank, each in enumerate(answer.suggestions, 1):
            rows.append((set_id, rank, each.product_id, each.probability, answer.fallback or None))
    return pl.DataFrame(rows, _COMPLETIONS, orient="row")


def prefill_table(
    answers: Iterable[tuple[str, Prefill | str]], on_problem: OnProblem
) -> pl.DataFrame:
    """An answer that is text says why there is none."""
    rows = []
    for set_id, answer in answers:
        if isinstance(answer, str):
            on_problem(f"set {set_id!r}: {answer}")
            continue
        _report_unknown(set_id, answer.unknown_ids, on_problem)
        for problem in dict.fromkeys(each for filled in answer.sets for each in filled.unmet):
            on_problem(f"set {set_id!r}: {problem}")
        for option, filled in enumerate(answer.sets, 1):
            items: list[tuple[str, bool, float | None]]
            items = [(product_id, True, None) for product_id in filled.locked_ids]
            items += [(each.product_id, False, each.probability) for each in filled.added]
            whole = (filled.total_price, "; ".join(filled.unmet) or None, answer.fallback or None)
            rows += [(set_id, option, rank, *item, *whole) for rank, item in enumerate(items, 1)]
    return pl.DataFrame(rows, _PREFILLS, orient="row")


def _report_unknown(set_id: str, unknown_ids: Sequence[str], on_problem: OnProblem) -> None:
    if unknown_ids:
        more = f" and {len(unknown_ids) - 3} more" if len(unknown_ids) > 3 else ""
        listed = ", ".join(map(repr, unknown_ids[:3]))
        on_problem(f"set {set_id!r}: skipped unknown products {listed}{more}")
