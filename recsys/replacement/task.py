"""Ranked substitutes, each with its chance of approval."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from math import inf, isnan

import numpy as np
import polars as pl

from recsys.answers import Replacements, Substitute
from recsys.changes import ReplacementFeedback
from recsys.compute.threads import in_parallel
from recsys.engine.assembly import Assembly
from recsys.engine.task import OnProblem, Task
from recsys.engine.training import Trained
from recsys.errors import RequestError
from recsys.limits import MAX_LIMIT, whole_number
from recsys.replacement.decisions import Shortlists, shortlists
from recsys.replacement.history import ImpressionHistory, events_by_source
from recsys.replacement.queries import Question, ReplacementQueries, RequestReader, by_shelf
from recsys.replacement.settings import ReplacementSettings
from recsys.replacement.training import ReplacementTrainer
from recsys.requests import ReplacementRequest

_BATCH = 64  # requests whose features fit in the processor's cache
_YEAR_9999 = 2.5e11
_REQUEST_COLUMNS = [each.name for each in fields(ReplacementRequest) if each.name != "limit"]
_IMPRESSIONS = pl.Schema(
    {"source_id": pl.String, "candidate_id": pl.String, "approved": pl.Boolean}
    | {"retailer_id": pl.String, "client_id": pl.String, "event_id": pl.String}
    | {"timestamp": pl.Datetime("us"), "cart_ids": pl.List(pl.String)}
    | {"source": pl.Int32, "candidate": pl.Int32}
)
_ANSWERS = pl.Schema(
    {"\0request": pl.Int64, "rank": pl.Int64, "product_id": pl.String, "probability": pl.Float64}
    | {"price_difference": pl.Float64, "costs_more": pl.Boolean, "quantity": pl.Int64}
)


class Replacement(Task):
    """`model.replacement`."""

    name = "replacement"
    Settings = ReplacementSettings
    saved = (*Task.saved, "labelled")

    def __init__(self, context: Assembly) -> None:
        super().__init__(context)
        self.labelled = False
        enforced = {name for rule in self.engine.filters for name in rule.enforces}
        self._reader = RequestReader(
            self.catalog, self.stock, self.names, self.settings.diets, enforced
        )

    @property
    def calibrated(self) -> bool:
        """Whether a probability is the chance of approval, and not only a score to rank by."""
        return self.engine.ensembler.calibrated

    def train(self, labels: pl.DataFrame | None) -> Trained:
        """Learn from impressions, if there are any."""
        table = _IMPRESSIONS.to_frame() if labels is None else labels
        table = table.filter(pl.col("source") != pl.col("candidate"))
        self.label_counts = events_by_source(table, len(self.catalog))
        self.labelled = bool(table["approved"].any())
        return ReplacementTrainer(self.engine).train(self._history(table))

    def replace(
        self, requests: Sequence[ReplacementRequest], *, explain: bool = False
    ) -> list[Replacements]:
        """An answer to each request, in order. One that is invalid gets an `error`."""
        answers: dict[int, Replacements] = {}
        for start in range(0, len(requests), _BATCH):
            errors: dict[int, RequestError] = {}
            with self.lock:
                batch = enumerate(requests[start : start + _BATCH], start)
                for found in self._shortlists(batch, errors):
                    answers.update(zip(found.numbers, self._answers(found, explain), strict=True))
            answers.update((number, Replacements(error=error)) for number, error in errors.items())
        return [answers[number] for number in range(len(requests))]

    def replace_table(self, frame: pl.DataFrame, limit: int, on_problem: OnProblem) -> pl.DataFrame:
        """A row per substitute: its request's columns, then the answer's.

        A request's column that has the name of one of the answer's gains the prefix `requested_`.
        """
        whole_number("limit", limit, MAX_LIMIT)
        given = frame.select(name for name in _REQUEST_COLUMNS if name in frame.columns)
        requests = [
            ReplacementRequest(
                row.pop("source_id"),
                limit=limit,
                **{name: cell for name, cell in row.items() if cell is not None},
            )
            for row in given.iter_rows(named=True)
        ]
        numbered = sorted(enumerate(requests), key=lambda each: each[1].retailer_id or "")
        batches = [numbered[start : start + _BATCH] for start in range(0, len(numbered), _BATCH)]
        errors: dict[int, RequestError] = {}
        parts = in_parallel(lambda batch: self._table(batch, errors), batches)
        answers = pl.concat([_ANSWERS.to_frame(), *parts]).sort("\0request", "rank")
        for number, error in sorted(errors.items()):
            on_problem(f"no substitutes for {(requests[number].source_id or '')[:80]!r}: {error}")
        asked = frame[answers["\0request"]]
        answers = answers.drop("\0request").with_columns(calibrated=self.calibrated)
        clashes = {name: f"requested_{name}" for name in asked.columns if name in answers.columns}
        return asked.rename(clashes).hstack(answers)

    def all_requests(self) -> Iterator[pl.DataFrame]:
        """Every product of each retailer in turn; without an assortment, the catalog once."""
        ids = pl.Series("source_id", self.catalog.ids, pl.String)
        retailers: Sequence[str | None] = self.stock.retailer_ids
        for retailer in retailers or [None]:
            with self.lock:
                sold = self.catalog.alive.copy()
                if retailer is not None:  # what is listed but sold out needs substitutes most
                    listed = self.stock.shelf(retailer).allowed.copy()
                    if retailer in self.stock.retailers:
                        listed[self.stock.listed.row(self.stock.retailers[retailer])] = True
                    sold &= listed
            sources = ids.filter(sold[: len(ids)]).to_frame()
            yield sources.select(pl.lit(retailer, pl.String).alias("retailer_id"), "source_id")

    def question(self, request: ReplacementRequest) -> Question:
        """A request in catalog rows, or a `RequestError`. The caller holds the lock."""
        return self._reader.read(request)

    def queries(
        self, requests: Iterable[ReplacementRequest]
    ) -> Iterator[tuple[list[int], ReplacementQueries]]:
        """The engine's queries, a batch per shelf, each after the positions of its requests.

        Invalid requests are left out. The caller holds the lock.
        """
        for group in by_shelf(self._questions(enumerate(requests), {})):
            yield list(group), ReplacementQueries.of(list(group.values()))

    def observe(self, feedback: Sequence[ReplacementFeedback]) -> None:
        """Give the plugins approvals and refusals."""
        rows = []
        for each in feedback:
            source = self.catalog.find(each.source_id, deleted=True)
            candidate = self.catalog.find(each.candidate_id, deleted=True)
            if source is not None and candidate is not None and source != candidate:
                seconds = each.timestamp
                moment = int(seconds * 1e6) if seconds and 0 < seconds < _YEAR_9999 else None
                parties = (each.retailer_id, each.client_id, each.event_id)
                cart = list(each.cart_ids)
                judged = (each.source_id, each.candidate_id, each.approved)
                rows.append((*judged, *parties, moment, cart, source, candidate))
        if rows:
            self.engine.observe(
                self._history(pl.DataFrame(rows, _IMPRESSIONS, orient="row"), live=True)
            )

    def warm_up(self) -> None:
        """Ask with every field of a request, and with none."""
        ids = [self.catalog.ids[row] for row in np.flatnonzero(self.catalog.alive)[:9]]
        ratio = 2.0 if "max_price_ratio" in self._reader.enforced else None
        retailer = next(iter(self.stock.retailer_ids), "any")
        requests = [
            ReplacementRequest(each, retailer, "any", MAX_LIMIT, ids[:1], ids, ratio)
            for each in ids
        ]
        self.replace(requests)
        self.replace([ReplacementRequest(each) for each in ids[:1]], explain=True)
        with self.lock.writing():
            self.engine.observe(self._history(_IMPRESSIONS.to_frame(), live=True))

    def _history(self, table: pl.DataFrame, *, live: bool = False) -> ImpressionHistory:
        half_life = self.settings.half_life_days
        return ImpressionHistory(table, live=live, names=self.names, half_life_days=half_life)

    def _questions(
        self, requests: Iterable[tuple[int, ReplacementRequest]], errors: dict[int, RequestError]
    ) -> Iterator[tuple[int, Question]]:
        for number, request in requests:
            try:
                yield number, self._reader.read(request)
            except RequestError as error:
                errors[number] = error

    def _shortlists(
        self, requests: Iterable[tuple[int, ReplacementRequest]], errors: dict[int, RequestError]
    ) -> Iterator[Shortlists]:
        least = 0.0 if self.labelled else self.settings.least_unlabelled_score
        for group in by_shelf(self._questions(requests, errors)):
            yield from shortlists(self.engine, group, least)

    def _answers(self, found: Shortlists, explain: bool) -> Iterator[Replacements]:
        ids, queries = self.catalog.ids, found.queries
        items, offsets = found.items.tolist(), found.offsets.tolist()
        substitutes = list(
            map(
                Substitute,
                [ids[item] for item in items],
                found.probabilities.tolist(),
                [None if isnan(each) else each for each in found.price_differences.tolist()],
                found.costs_more.tolist(),
                found.quantities.tolist(),
            )
        )
        for query in range(len(queries)):
            start, end, fallback = offsets[query], offsets[query + 1], found.ranking.fallback
            for at in range(start, end) if explain else ():
                facts = substitutes[at].features = found.ranking.features.of(found.positions[at])
                substitutes[at].reasons = self.engine.explain(queries, query, items[at], facts)
            capped = start == end and queries.max_price_ratios[query] < inf
            if capped and isnan(queries.shelf.prices[queries.sources[query]]):
                fallback = "the source has no price, so nothing is known to be under the cap"
            yield Replacements(substitutes[start:end], self.calibrated, fallback)

    def _table(
        self, requests: Sequence[tuple[int, ReplacementRequest]], errors: dict[int, RequestError]
    ) -> pl.DataFrame:
        with self.lock:
            batches = list(self._shortlists(requests, errors))
        last = {number: at for at, found in enumerate(batches) for number in found.numbers}
        parts = []
        for at, found in enumerate(batches):
            lengths = np.diff(found.offsets)
            columns = (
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
        if not parts:
            return _ANSWERS.to_frame()
        numbers, ranks, items, *terms = map(np.concatenate, zip(*parts, strict=True))
        ids = [self.catalog.ids[item] for item in items.tolist()]
        return pl.DataFrame([numbers, ranks, ids, *terms], _ANSWERS, orient="col", nan_to_null=True)
