"""Requests, checked and turned into the engine's queries."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf, Stock
from recsys.compute.arrays import Ragged
from recsys.compute.hashing import NameCodes
from recsys.engine.batches import Queries
from recsys.errors import RequestError
from recsys.facts.diets import Diets, NeedError
from recsys.limits import MAX_LIMIT, listed, short_text, whole_number
from recsys.requests import ReplacementRequest

MAX_QUANTITY = 100_000


class Question(NamedTuple):
    """One valid request, in catalog rows and codes."""

    shelf: Shelf
    source: int
    retailer: int = 0  # see `NameCodes`
    client: int = 0
    cart: Sequence[int] = ()
    unavailable: Sequence[int] = ()
    needs: int = 0  # see `Diets.bits`
    waived: int = 0
    max_price_ratio: float = math.inf
    quantity: int = 1
    limit: int = 10


@dataclass(kw_only=True)
class ReplacementQueries(Queries):
    """What replacement plugins are asked. Every array has an entry per query."""

    sources: np.ndarray  # int32 catalog rows
    retailers: np.ndarray  # int64 codes from `context.names`; 0 is not given
    clients: np.ndarray
    carts: Ragged
    needs: np.ndarray  # uint64 masks over `settings.diets.names`, beyond the source's own
    waived: np.ndarray
    max_price_ratios: np.ndarray  # infinite where there is no cap
    quantities: np.ndarray

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "ReplacementQueries":
        """From at least one question. All must be asked at the same shelf."""
        shelves, rows, retailers, clients, carts, _, needs, waived, ratios, quantities, _ = zip(
            *questions, strict=True
        )
        sources, places = np.array(rows, np.int32), np.arange(len(rows) + 1)
        items = excluded = Ragged(places[:-1], places[1:], sources)
        if any(each.unavailable for each in questions):
            excluded = Ragged.from_lists([(each.source, *each.unavailable) for each in questions])
        return cls(
            items=items,
            excluded=excluded,
            shelf=shelves[0],
            sources=sources,
            retailers=np.array(retailers, np.int64),
            clients=np.array(clients, np.int64),
            carts=Ragged.from_lists(carts),
            needs=np.array(needs, np.uint64),
            waived=np.array(waived, np.uint64),
            max_price_ratios=np.array(ratios, np.float64),
            quantities=np.array(quantities, np.int64),
        )


def by_shelf(questions: Iterable[tuple[int, Question]]) -> Iterable[dict[int, Question]]:
    """Numbered questions, in groups that can be one batch of queries.

    A high limit raises the cap on candidates, which must not change another request's answer.
    """
    groups: dict[tuple[int, int], dict[int, Question]] = {}
    for number, question in questions:
        groups.setdefault((id(question.shelf), question.limit), {})[number] = question
    return groups.values()


@dataclass
class RequestReader:
    """Checks requests. Unknown products in a cart or among the unavailable are ignored."""

    catalog: Catalog
    stock: Stock
    names: NameCodes
    diets: Diets
    enforced: Collection[str]  # the request fields that some configured filter acts on

    def read(self, request: ReplacementRequest) -> Question:
        """A request in catalog rows, or a `RequestError`."""
        if not request.source_id:
            raise RequestError("source_id", "is required")
        short_text("client_id", request.client_id)
        short_text("retailer_id", request.retailer_id)
        source = self.catalog.row(request.source_id, "source_id")
        needs = self._needs("needs", request.needs)
        if needs:
            self._check_enforced("needs")
        return Question(
            self.stock.shelf(request.retailer_id),
            source,
            self.names.code(request.retailer_id),
            self.names.code(request.client_id),
            [row for row in self._rows("cart_ids", request.cart_ids) if row != source],
            self._rows("unavailable_ids", request.unavailable_ids),
            needs,
            self._needs("waived_needs", request.waived_needs),
            self._price_ratio(request.max_price_ratio),
            whole_number("quantity", request.quantity, MAX_QUANTITY),
            whole_number("limit", request.limit, MAX_LIMIT),
        )

    def _rows(self, field: str, product_ids: Sequence[str]) -> list[int]:
        return self.catalog.split_known(listed(field, product_ids))[0] if product_ids else []

    def _needs(self, field: str, names: Sequence[str]) -> int:
        try:
            return self.diets.bits(listed(field, names)) if names else 0
        except NeedError as error:
            raise RequestError(field, str(error)) from None

    def _price_ratio(self, ratio: float | None) -> float:
        if ratio is None:
            return math.inf
        if not 0 < ratio < math.inf:
            raise RequestError("max_price_ratio", "must be a number above 0")
        self._check_enforced("max_price_ratio")
        return ratio

    def _check_enforced(self, field: str) -> None:
        if field not in self.enforced:
            raise RequestError(field, "this bundle was trained without the filter that applies it")
