"""Labels to put to a plugin's `observe` and `fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from unittest.mock import patch

from recsys.changes import Feedback, MatchFeedback, ReplacementFeedback, SetFeedback, UpsertProduct
from recsys.engine.batches import History
from recsys.matching.queries import OFFER_FIELDS
from recsys.model import Model
from recsys.requests import Offer, SetRequest
from recsys.selection.frames import requests_of
from recsys.simulator import Shop
from recsys.tables import read_table

_ROWS = 1000


def history_of(
    model: Model, pipeline: str, shop: Shop, new: Sequence[UpsertProduct] = ()
) -> History:
    """Rows of the shop's table, then bare ones about the new products, as a plugin gets them."""
    added = [each.fields["product_id"] for each in new]
    makers = {"matching": _matches, "replacement": _verdicts, "selection": _sets}
    task = model.tasks[pipeline]
    # The engine would tell every plugin, and one that fails must not fail the others' checks.
    with model.lock.writing(), patch.object(task.engine, "observe") as observe:
        task.observe(list(makers[pipeline](shop, added)))
    return observe.call_args.args[0]


def _matches(shop: Shop, added: list[str]) -> Iterator[Feedback]:
    for row in read_table(shop.offers.head(_ROWS), "offers").to_dicts():
        offer = Offer(**{name: row[name] for name in OFFER_FIELDS})
        yield MatchFeedback(offer, row["product_id"], confirmed=True)
    for product_id in added:
        yield MatchFeedback(Offer(f"Offer of {product_id}"), product_id, confirmed=True)


def _verdicts(shop: Shop, added: list[str]) -> Iterator[Feedback]:
    names = [field.name for field in fields(ReplacementFeedback)]
    for row in read_table(shop.impressions.head(_ROWS), "impressions").to_dicts():
        row["timestamp"] = row["timestamp"] and row["timestamp"].timestamp()
        row["cart_ids"] = row["cart_ids"] or ()
        given = {key: row[key] for key in names if key in row}
        yield ReplacementFeedback(**given)
    for number, product_id in enumerate(added):
        yield ReplacementFeedback(product_id, added[number - 1], approved=number % 2 == 0)


def _sets(shop: Shop, added: list[str]) -> Iterator[Feedback]:
    """They have no ids, since a set that is reported again under its id is dropped."""
    for each in requests_of(read_table(shop.sets.head(_ROWS), "sets"), SetRequest()).values():
        yield SetFeedback("", each.product_ids, each.product_ids[::2], each.client_id, each.context)
    for number, product_id in enumerate(added):
        yield SetFeedback("", [product_id, added[number - 1]])
