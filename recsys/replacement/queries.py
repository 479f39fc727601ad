"""Requests, checked and turned into the engine's queries."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf, Stock
from recsys.compute.arrays import Ragged
from recsys.compute.hashing import NameCodes
from recsys.engine.batches import Queries
from recsys.errors import RequestError
from recsys.facts.diets import NeedError
from recsys.limits import MAX_LIMIT, listed, short_text, whole_number
from recsys.replacement.settings import ReplacementSettings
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
    min_probability: float = 1.0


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
    min_probabilities: np.ndarray

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "ReplacementQueries":
        """From at least one question. All must be asked at the same shelf."""
        asked: Any = Question._make(zip(*questions, strict=True))  # with a tuple in each field
        sources, places = np.array(asked.source, np.int32), np.arange(len(questions) + 1)
        items = excluded = Ragged(places[:-1], places[1:], sources)
        if any(asked.unavailable):
            excluded = Ragged.from_lists([(each.source, *each.unavailable) for each in questions])
        return cls(
            items=items,
            excluded=excluded,
            shelf=asked.shelf[0],
            sources=sources,
            retailers=np.array(asked.retailer, np.int64),
            clients=np.array(asked.client, np.int64),
            carts=Ragged.from_lists(asked.cart),
            needs=np.array(asked.needs, np.uint64),
            waived=np.array(asked.waived, np.uint64),
            max_price_ratios=np.array(asked.max_price_ratio, np.float64),
            quantities=np.array(asked.quantity, np.int64),
            min_probabilities=np.array(asked.min_probability, np.float64),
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
    settings: ReplacementSettings
    enforced: Collection[str]  # the request fields that some configured filter acts on

    def read(self, request: ReplacementRequest) -> Question:
        """A request in catalog rows, or a `RequestError`."""
        if not request.source_id:
            raise RequestError("source_id", "is required")
        short_text("client_id", request.client_id)
        short_text("retailer_id", request.retailer_id)
        source = self.catalog.row(request.source_id, "source_id")
        needs = self._needs("needs", request.needs, self.settings.diets.bits)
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
            self._needs("waived_needs", request.waived_needs, self.settings.diets.waived_bits),
            self._price_ratio(request.max_price_ratio),
            whole_number("quantity", request.quantity, MAX_QUANTITY),
            whole_number("limit", request.limit, MAX_LIMIT),
            self._min_probability(request.min_probability),
        )

    def candidate(self, candidate_id: str | None, question: Question) -> int:
        """The row of an item to judge, or a `RequestError`."""
        if not candidate_id:
            raise RequestError("candidate_id", "is required")
        row = self.catalog.row(candidate_id, "candidate_id")
        if row == question.source:
            raise RequestError("candidate_id", "is the source itself")
        return row

    def _rows(self, field: str, product_ids: Sequence[str]) -> list[int]:
        return self.catalog.split_known(listed(field, product_ids))[0] if product_ids else []

    def _needs(self, field: str, names: Sequence[str], bits: Callable[[list[str]], int]) -> int:
        try:
            return bits(list(listed(field, names))) if names else 0
        except NeedError as error:
            raise RequestError(field, str(error)) from None

    def _price_ratio(self, ratio: float | None) -> float:
        if ratio is None:
            return math.inf
        if not 0 < ratio < math.inf:
            raise RequestError("max_price_ratio", "must be a number above 0")
        self._check_enforced("max_price_ratio")
        return ratio

    def _min_probability(self, least: float | None) -> float:
        if least is not None and not 0 <= least <= 1:
            raise RequestError("min_probability", "must be a number from 0 to 1")
        return self.settings.min_probability if least is None else least

    def _check_enforced(self, field: str) -> None:
        if field not in self.enforced:
            raise RequestError(field, "this bundle was trained without the filter that applies it")
