"""Live feedback as a table of sets."""

from collections import OrderedDict
from collections.abc import Sequence

import polars as pl

from recsys.catalog.products import Catalog
from recsys.changes import SetFeedback
from recsys.selection.history import SET_COLUMNS
from recsys.selection.queries import context_of

_TYPES = (pl.String, pl.String, pl.String, pl.Float64, pl.Boolean, pl.Int32)
_MOST_CONTEXT_COLUMNS = 100  # every key of a batch becomes a column for all its rows
_REMEMBERED_SETS = 100_000


class Reports:
    """A set may be reported when it is sent, and again when the client has decided."""

    def __init__(self) -> None:
        self._decided: OrderedDict[int, bool] = OrderedDict()  # by the hash of a set's id

    def sort(self, feedback: Sequence[SetFeedback]) -> tuple[list[SetFeedback], list[SetFeedback]]:
        """The first reports of sets, and the later ones that bring the first outcome."""
        sent, outcomes = [], []
        for event in feedback:
            key, decided = hash(event.set_id), event.kept_ids is not None
            if not event.set_id or key not in self._decided:
                sent.append(event)
            elif decided and not self._decided[key]:
                outcomes.append(event)
            self._decided[key] = decided or self._decided.get(key, False)
            if len(self._decided) > _REMEMBERED_SETS:
                self._decided.popitem(last=False)
        return sent, outcomes


def feedback_table(feedback: Sequence[SetFeedback], catalog: Catalog) -> pl.DataFrame:
    """As `SetHistory` wants it, without the products that are unknown."""
    rows, keys = [], dict[str, None]()
    for at, event in enumerate(feedback):
        kept = None if event.kept_ids is None else set(event.kept_ids)
        context = context_of(event.context)
        keys |= dict.fromkeys(key for key in context if key not in SET_COLUMNS)
        # A deleted product counts too, so that it does not matter whether its deletion came first.
        found = {catalog.find(product_id, deleted=True) for product_id in event.product_ids}
        for row in sorted(row for row in found if row is not None):
            product_id = catalog.ids[row]
            outcome = None if kept is None else product_id in kept
            set_id = event.set_id or f"\0{at}"
            own = (set_id, product_id, event.client_id or None, event.timestamp, outcome, row)
            rows.append(context | dict(zip(SET_COLUMNS, own, strict=True)))
    schema = dict(zip(SET_COLUMNS, _TYPES, strict=True))
    schema |= dict.fromkeys(list(keys)[:_MOST_CONTEXT_COLUMNS], pl.String)
    microseconds = (pl.col("timestamp") * 1e6).cast(pl.Int64, strict=False)
    return pl.DataFrame(rows, schema).with_columns(microseconds.cast(pl.Datetime("us")))
