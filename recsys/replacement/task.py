"""Ranked substitutes, each with its chance of approval."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import isnan

import numpy as np
import polars as pl

from recsys.answers import Judgement, Replacements, Substitute
from recsys.changes import ReplacementFeedback
from recsys.compute.threads import in_parallel
from recsys.engine.assembly import Assembly
from recsys.engine.batches import Candidates
from recsys.engine.task import OnProblem, Task
from recsys.engine.training import Trained
from recsys.errors import RequestError, TableError
from recsys.limits import MAX_LIMIT, whole_number
from recsys.replacement import frames
from recsys.replacement.decisions import NO_PRICE, Decider, waiver_of, worded
from recsys.replacement.history import ImpressionHistory, events_by_source
from recsys.replacement.queries import Question, ReplacementQueries, RequestReader, by_shelf
from recsys.replacement.settings import ReplacementSettings
from recsys.replacement.shortlists import Shortlists, in_hand, shortlists
from recsys.replacement.training import ReplacementTrainer
from recsys.requests import ReplacementRequest

_BATCH = 64  # requests whose features fit in the processor's cache
_YEAR_9999 = 2.5e11
_IMPRESSIONS = pl.Schema(
    {"source_id": pl.String, "candidate_id": pl.String, "approved": pl.Boolean}
    | {"retailer_id": pl.String, "client_id": pl.String, "event_id": pl.String}
    | {"timestamp": pl.Datetime("us"), "cart_ids": pl.List(pl.String)}
    | {"source": pl.Int32, "candidate": pl.Int32}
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
        self._reader = RequestReader(self.catalog, self.stock, self.names, self.settings, enforced)
        self._decider = Decider(self.engine)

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
                questions = dict(self._questions(batch, errors))
                for found in self._shortlists(questions):
                    answers.update(zip(found.numbers, self._answers(found, explain), strict=True))
                for number, question in questions.items():
                    if not (answer := answers[number]).substitutes:
                        answer.reason, answer.waiver = self._decider.refund(
                            question, not self.labelled
                        )
                        answer.fallback = NO_PRICE if answer.reason == NO_PRICE else answer.fallback
            for number, error in errors.items():
                answers[number] = Replacements(error=error, reason=str(error))
        return [answers[number] for number in range(len(requests))]

    def score(
        self, pairs: Sequence[tuple[ReplacementRequest, str]], *, explain: bool = False
    ) -> list[Judgement]:
        """Judge each request's item in hand, in order. One that is invalid gets an `error`.

        The item is at hand, so stock does not count against it.
        """
        judged: dict[int, Judgement] = {}
        for start in range(0, len(pairs), _BATCH):
            questions, items = {}, {}
            with self.lock:
                for number, (request, candidate_id) in enumerate(
                    pairs[start : start + _BATCH], start
                ):
                    try:
                        question = self._reader.read(request)
                        items[number] = self._reader.candidate(candidate_id, question)
                        questions[number] = question
                    except RequestError as error:
                        judged[number] = Judgement(error=error)
                for group in by_shelf(questions.items()):
                    found = in_hand(self.engine, group, [items[number] for number in group])
                    judged.update(zip(group, self._judgements(found, explain), strict=True))
        return [judged[number] for number in range(len(pairs))]

    def replace_table(self, frame: pl.DataFrame, limit: int, on_problem: OnProblem) -> pl.DataFrame:
        """A row per substitute, or one for a request with none: its columns, then the answer's."""
        whole_number("limit", limit, MAX_LIMIT)
        requests = frames.requests_of(frame, self.settings.diets, limit)
        numbered = sorted(enumerate(requests), key=lambda each: each[1].retailer_id or "")
        batches = [numbered[start : start + _BATCH] for start in range(0, len(numbered), _BATCH)]
        errors: dict[int, RequestError] = {}
        parts = list(in_parallel(lambda batch: self._table(batch, errors), batches))
        parts.append(frames.refund_rows({number: str(error) for number, error in errors.items()}))
        for number, error in sorted(errors.items()):
            on_problem(f"no substitutes for {(requests[number].source_id or '')[:80]!r}: {error}")
        answers = pl.concat([frames.NO_ANSWERS, *parts], how="diagonal").sort(
            frames.REQUEST, "rank"
        )
        return frames.beside(frame[answers[frames.REQUEST]], answers, self.calibrated)

    def score_table(self, frame: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        """A row for each request with a `candidate_id`, in order."""
        if "candidate_id" not in frame.columns:
            raise TableError(
                "The requests have no column 'candidate_id', to name the item to judge."
            )
        requests = frames.requests_of(frame, self.settings.diets)
        judged = self.score(list(zip(requests, frame["candidate_id"], strict=True)))
        for request, each in zip(requests, judged, strict=True):
            if each.error:
                on_problem(f"no judgement for {(request.source_id or '')[:80]!r}: {each.error}")
        return frames.beside(frame, frames.judgement_rows(judged), self.calibrated)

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
        self.score([(requests[0], each) for each in ids[1:]] if ids else [], explain=True)
        with self.lock:
            for request in requests[:1]:
                self._decider.refund(self._reader.read(request), not self.labelled)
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

    def _shortlists(self, questions: Mapping[int, Question]) -> Iterator[Shortlists]:
        for group in by_shelf(questions.items()):
            yield from shortlists(self.engine, group, not self.labelled)

    def _substitutes(self, found: Shortlists, explain: bool) -> list[Substitute]:
        ids, items = self.catalog.ids, found.items.tolist()
        if not items:
            return []
        substitutes = list(
            map(
                Substitute,
                [ids[item] for item in items],
                found.probabilities.tolist(),
                [None if isnan(each) else each for each in found.price_differences.tolist()],
                found.costs_more.tolist(),
                found.quantities.tolist(),
                *zip(*self._decider.advice(found), strict=True),
            )
        )
        owners = Candidates(found.offsets, found.items).owners.tolist() if explain else []
        for at, query in enumerate(owners):
            facts = substitutes[at].features = found.ranking.features.of(found.positions[at])
            substitutes[at].reasons = self.engine.explain(found.queries, query, items[at], facts)
        return substitutes

    def _answers(self, found: Shortlists, explain: bool) -> Iterator[Replacements]:
        substitutes = self._substitutes(found, explain)
        for start, end in pairwise(found.offsets.tolist()):
            answer = Replacements(substitutes[start:end], self.calibrated, found.ranking.fallback)
            if start < end:
                answer.decision, answer.reason = (
                    substitutes[start].decision,
                    substitutes[start].reason,
                )
            yield answer

    def _judgements(self, found: Shortlists, explain: bool) -> Iterator[Judgement]:
        against = self._decider.objections(found.queries, found.ranking.candidates)
        for item, objections in zip(self._substitutes(found, explain), against, strict=True):
            if objections:
                item.decision, item.reason = "refund", f"it {worded(objections)}"
                item.probability, item.changes = 0.0, ()
            waiver = waiver_of(objections)
            yield Judgement(not objections, item, waiver, self.calibrated, found.ranking.fallback)

    def _table(
        self, requests: Sequence[tuple[int, ReplacementRequest]], errors: dict[int, RequestError]
    ) -> pl.DataFrame:
        with self.lock:
            questions = dict(self._questions(requests, errors))
            lists = [(found, self._decider.advice(found)) for found in self._shortlists(questions)]
            rows = frames.substitute_rows(lists, self.catalog.ids)
            empty = questions.keys() - set(rows[frames.REQUEST].unique())
            reasons = {
                it: self._decider.refund(questions[it], not self.labelled).reason for it in empty
            }
        return pl.concat([rows, frames.refund_rows(reasons)], how="diagonal")
