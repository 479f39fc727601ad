"""Batches to put to a plugin, which can be cut and reordered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from recsys.changes import UpsertProduct
from recsys.compute.arrays import Ragged, offsets_of
from recsys.engine.batches import Candidates, Features, Queries
from recsys.matching.queries import columns_of_offers, columns_of_table
from recsys.model import Model
from recsys.replacement.queries import ReplacementQueries
from recsys.requests import Offer, ReplacementRequest, SetRequest
from recsys.selection.frames import requests_of
from recsys.simulator import Shop
from recsys.tables import read_table

_QUERIES = 24
_CANDIDATES = 20  # the most for each
_STRANGER = "never seen"


@dataclass
class Batch:
    """What any kind of plugin is asked."""

    queries: Queries
    candidates: Candidates
    features: Features

    def take(self, positions: Sequence[int], within: slice = slice(None)) -> "Batch":
        """Some queries, each with a slice of its candidates, and nothing computed for them yet."""
        chosen = np.array(positions, np.int64)
        own = (field.name for field in fields(self.queries) if field.init)
        taken = {name: _take(getattr(self.queries, name), chosen) for name in own}
        offsets, items = self.candidates
        places = Ragged.from_lists([range(offsets[at], offsets[at + 1])[within] for at in chosen])
        return Batch(
            replace(self.queries, **taken),
            Candidates(offsets_of(places.lengths), items[places.values]),
            self.features._replace(values=self.features.values[places.values]),
        )


def usual_batch(model: Model, pipeline: str, shop: Shop) -> Batch:
    """Rows of the shop's tables as queries. Every other one has no client."""
    if pipeline == "matching":
        offers = read_table(shop.offers.head(_QUERIES), "offers")
        queries: Queries = model.matching.queries(columns_of_table(offers))
    elif pipeline == "replacement":
        queries = _replacement_queries(model, _replacement_requests(shop.impressions))
    else:
        sets = requests_of(read_table(shop.sets.head(20 * _QUERIES), "sets"), SetRequest())
        requests = list(sets.values())[:_QUERIES]
        for number, request in enumerate(requests):
            request.product_ids = request.product_ids[: number % 6]  # some sets are empty
            request.client_id = request.client_id if number % 2 else None
        queries = model.selection.queries(requests)
    return _with_candidates(model, pipeline, queries, [])


def new_products(shop: Shop) -> list[UpsertProduct]:
    """Copies of some products, and one that has only a name, in words that are new too."""
    products = [*shop.products.head(_QUERIES - 1).to_dicts(), {"name": "Zyxwv 无名"}]
    return [
        UpsertProduct(product | {"product_id": f"{_STRANGER} {number}"})
        for number, product in enumerate(products)
    ]


def unknown_batch(model: Model, pipeline: str, added: Sequence[UpsertProduct]) -> Batch:
    """New clients ask about products that were added after training, and are offered them."""
    ids = [each.fields["product_id"] for each in added]
    if pipeline == "matching":
        titles = [*(each.fields["name"] for each in added), None]
        offers = [Offer(title, merchant_id=_STRANGER) for title in titles]
        queries: Queries = model.matching.queries(columns_of_offers(offers))
    elif pipeline == "replacement":
        requests = [ReplacementRequest(each, None, _STRANGER, cart_ids=ids[-2:]) for each in ids]
        queries = _replacement_queries(model, requests)
    else:
        context = {"season": _STRANGER, _STRANGER: "too"}
        queries = model.selection.queries(
            [SetRequest([each], _STRANGER, context=context) for each in ids]
        )
    return _with_candidates(model, pipeline, queries, [model.catalog.row(each) for each in ids])


def _replacement_requests(impressions: pl.DataFrame) -> list[ReplacementRequest]:
    """At one retailer, because a batch has one shelf."""
    here = impressions.filter(pl.col("retailer_id").eq_missing(pl.col("retailer_id").first()))
    rows = here.unique("source_id", keep="first", maintain_order=True).head(_QUERIES).to_dicts()
    return [
        ReplacementRequest(
            row["source_id"],
            row["retailer_id"],
            row["client_id"] if number % 2 else None,
            cart_ids=row["cart_ids"] or (),
        )
        for number, row in enumerate(rows)
    ]


def _replacement_queries(model: Model, requests: Sequence[ReplacementRequest]) -> Queries:
    questions = [model.replacement.question(request) for request in requests]
    # Limits are set here, since a request may not carry one that the pipeline has no filter for.
    needs = int(bool(model.replacement.settings.diets.names))
    questions[::3] = [each._replace(max_price_ratio=1.1, needs=needs) for each in questions[::3]]
    return ReplacementQueries.of(questions)


def _with_candidates(model: Model, pipeline: str, queries: Queries, extra: list[int]) -> Batch:
    """The pipeline's own best candidates, some of any kind, and the extra ones."""
    engine, random = model.tasks[pipeline].engine, np.random.default_rng(0)
    proposed = Ragged.from_offsets(*engine.propose(queries))
    on_shelf, lists = np.flatnonzero(queries.shelf.allowed), []
    for query in range(len(queries)):
        rows = [*proposed.row(query)[: _CANDIDATES - 5], *random.choice(on_shelf, 5), *extra]
        lists.append([row for row in dict.fromkeys(rows) if row not in queries.excluded.row(query)])
    candidates = Candidates.from_lists(lists)
    return Batch(queries, candidates, engine.describe(queries, candidates))


def _take(column: Any, positions: np.ndarray) -> Any:
    """Some queries' entries in one field of `Queries`. The shelf is everyone's."""
    if isinstance(column, Ragged):
        return column.take(positions).packed()
    if isinstance(column, np.ndarray):
        return column[positions]
    if isinstance(column, Mapping):
        return {name: _take(values, positions) for name, values in column.items()}
    return [column[at] for at in positions] if isinstance(column, Sequence) else column
