"""Live feedback as a table of sets."""

from collections.abc import Sequence

import polars as pl

from recsys.catalog import Catalog
from recsys.changes import SetFeedback
from recsys.selection.sets import SET_COLUMNS, context_of

_TYPES = (pl.String, pl.String, pl.String, pl.Float64, pl.Boolean, pl.Int32)
_MOST_CONTEXT_COLUMNS = 100  # every key of a batch becomes a column for all its rows


def feedback_table(feedback: Sequence[SetFeedback], catalog: Catalog) -> pl.DataFrame:
    """As `SetHistory` wants it. Of several reports on one set, the last counts."""
    rows, keys = [], dict[str, None]()
    for at, event in {event.set_id or at: event for at, event in enumerate(feedback)}.items():
        kept = None if event.kept_ids is None else set(event.kept_ids)
        context = context_of(event.context)
        keys |= dict.fromkeys(key for key in context if key not in SET_COLUMNS)
        for row in sorted(catalog.split_known(event.product_ids)[0]):
            product_id = catalog.ids[row]
            outcome = None if kept is None else product_id in kept
            set_id = event.set_id or f"\0{at}"
            own = (set_id, product_id, event.client_id or None, event.timestamp, outcome, row)
            rows.append(context | dict(zip(SET_COLUMNS, own, strict=True)))
    schema = dict(zip(SET_COLUMNS, _TYPES, strict=True))
    schema |= dict.fromkeys(list(keys)[:_MOST_CONTEXT_COLUMNS], pl.String)
    microseconds = (pl.col("timestamp") * 1e6).cast(pl.Int64, strict=False)
    return pl.DataFrame(rows, schema).with_columns(microseconds.cast(pl.Datetime("us")))
