"""The selection pipeline: what to add to a set, whole sets, and how well a set hangs together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from recsys.answers import Completion, Prefill, SetScore, Suggestion
from recsys.catalog.stock import Shelf
from recsys.changes import SetFeedback
from recsys.compute.threads import in_parallel
from recsys.engine.assembly import Assembly
from recsys.engine.batches import Candidates
from recsys.engine.kinds import Encoder, Retriever, Scorer
from recsys.engine.task import OnProblem, Task
from recsys.engine.training import Trained
from recsys.errors import RequestError
from recsys.limits import MAX_FILLED_SIZE
from recsys.requests import PrefillRequest, SetRequest
from recsys.selection import frames, training
from recsys.selection.baskets import BasketModel
from recsys.selection.constraints import Categories, Limits
from recsys.selection.decisions import Ranked
from recsys.selection.feedback import Reports, feedback_table
from recsys.selection.history import SetHistory
from recsys.selection.likelihood import inventory_log_probabilities, judge
from recsys.selection.nudge import tilted
from recsys.selection.prefill import Filler, Step
from recsys.selection.queries import Asked, SetQueries, check_limit, check_prefill, queries_of
from recsys.selection.settings import SelectionSettings

_QUERIES_AT_ONCE = 128
_LOGITS_AT_ONCE = 1 << 23


class Selection(Task):
    """`model.selection`."""

    name = "selection"
    Settings = SelectionSettings
    saved = (*Task.saved, "pace", "reach", "baskets")

    def __init__(self, context: Assembly) -> None:
        super().__init__(context)
        self.encoder: Encoder = context.plugin(self.settings.likelihood, Encoder)
        self.preference: Scorer | None = None
        if self.settings.preference:
            self.preference = context.plugin(self.settings.preference, Scorer)
        for name in self.settings.baselines:  # these learn from the sets too
            context.plugin(name, Retriever)
        self.pace = 0.0  # see `SetHistory`
        self.reach = 1.0  # how often the next item is among the candidates
        self.baskets = BasketModel(self.engine, self.encoder, np.zeros(0, np.int64))
        self._reports = Reports()
        self._categories = Categories(self.catalog)

    def train(self, labels: pl.DataFrame | None) -> Trained:
        """Learn from sets, which are required."""
        history, notes = training.history_of(labels, self.settings.seed)
        history.names = self.names
        trained = training.SelectionTrainer(self.engine, self.settings).train(history)
        self.pace = history.pace
        if self.engine.ensembler.calibrated:
            self.reach = float(trained.figures["candidate_recall"])
        self.label_counts = np.bincount(history.items.values, minlength=len(self.catalog))
        self.baskets.remember(history)
        return Trained(trained.figures, notes + trained.notes)

    def observe(self, feedback: Sequence[SetFeedback]) -> None:
        """Give the plugins each set once, and the preference model its outcome."""
        sent, outcomes = self._reports.sort(feedback)
        if len(table := feedback_table(sent, self.catalog)):
            self.engine.observe(self._live(table))
        if self.preference and outcomes and len(table := feedback_table(outcomes, self.catalog)):
            self.engine.call(self.preference, self.preference.observe, self._live(table))

    def warm_up(self) -> None:
        """Complete, pre-fill and score a set."""
        ids = [self.catalog.ids[row] for row in self.baskets.best_sellers[:2]]
        request = SetRequest(ids, client_id="anyone", nudge=1.0)
        self.complete([request], explain=True)
        self.complete([request] * 16)
        self.prefill(PrefillRequest(request, 3, budget=1e12))
        self.score(request)

    def complete(
        self, requests: Sequence[SetRequest], *, explain: bool = False
    ) -> list[Completion]:
        """What to add to each set next. A request that cannot be answered gets an `error`."""
        answers: dict[int, Completion] = {}
        # A long list widens the search, so it must not share a batch with a short one.
        batches: dict[tuple[str | None, int], list[int]] = {}
        for at, request in enumerate(requests):
            try:
                check_limit(request.limit)
            except RequestError as error:
                answers[at] = Completion(error=error)
            else:
                batches.setdefault((request.retailer_id, request.limit), []).append(at)
        for places in batches.values():
            for start in range(0, len(places), _QUERIES_AT_ONCE):
                part = {at: requests[at] for at in places[start : start + _QUERIES_AT_ONCE]}
                with self.lock:
                    answers.update(self._complete_valid(part, explain))
        return [answers[at] for at in range(len(requests))]

    def prefill(
        self,
        request: PrefillRequest,
        *,
        explain: bool = False,
        pause: Callable[[], None] = lambda: None,
    ) -> Prefill:
        """Whole sets around the locked items. A limit is reported if it cannot be met.

        `pause` is called before each item is chosen, outside the lock. It may raise to give up.
        """
        check_prefill(request)
        fallbacks: dict[str, None] = {}
        retailer = request.start.retailer_id
        with self.lock:
            asked = Asked.of(request.start, self.catalog)
        if len(asked.items) > request.size:
            raise RequestError("size", f"is less than the {len(asked.items)} locked items")

        def limits() -> Limits:
            return Limits(request, self.stock.shelf(retailer), asked.excluded, self._categories)

        def rank(chosen: Sequence[int], allowed: np.ndarray) -> Step:
            so_far = asked.with_items(chosen)
            ranked = self._rank([so_far], Shelf(allowed, self.stock.shelf(retailer).prices))
            fallbacks.update(dict.fromkeys(ranked.fallback(0, so_far).split("; ")))
            return Step(
                ranked.ranking.candidates.items,
                ranked.probabilities,
                lambda at: ranked.suggestions(0, np.array([at]), explain)[0],
            )

        filler = Filler(request, self.lock, limits, rank, self.catalog.ids)
        sets = filler.sets(list(asked.items), pause)
        return Prefill(sets, asked.unknown_ids, "; ".join(filter(None, fallbacks)))

    def score(self, request: SetRequest, *, explain: bool = False) -> SetScore:
        """A set's log-likelihood, and the item whose chance the others raise least."""
        with self.lock:
            shelf = self.stock.shelf(request.retailer_id)
            asked = Asked.of(request, self.catalog)
            if len(asked.items) > MAX_FILLED_SIZE:
                raise RequestError("product_ids", f"may have at most {MAX_FILLED_SIZE} to score")
            if not asked.items:
                return SetScore(0.0, None, (), asked.unknown_ids)
            rows = sorted(asked.items)
            shelf = Shelf(shelf.allowed.copy(), shelf.prices)
            shelf.allowed[rows] = True  # an item that has sold out since can still be judged

            def conditionals(parts: Sequence[Sequence[int]]) -> np.ndarray:
                partial = [asked.with_items([rows[at] for at in part]) for part in parts]
                step = max(1, _LOGITS_AT_ONCE // len(self.catalog))
                batches = (partial[start : start + step] for start in range(0, len(parts), step))
                queries = (queries_of(batch, shelf) for batch in batches)
                return np.vstack([self.log_probabilities(each)[:, rows] for each in queries])

            total, given_others, alone = judge(len(rows), conditionals)
            lifts = np.exp(given_others - alone)
            items = {}
            for row, chance, lift in zip(rows, np.exp(given_others), lifts, strict=True):
                items[row] = item = Suggestion(self.catalog.ids[row], float(chance))
                if explain:
                    item.reasons = [f"{lift:.2g} times as likely with the others as alone"]
                    item.features = {"lift": float(lift)}
        least = items[rows[lifts.argmin()]].product_id if len(rows) > 1 else None
        return SetScore(total, least, [items[row] for row in asked.items], asked.unknown_ids)

    def complete_table(self, sets: pl.DataFrame, limit: int, on_problem: OnProblem) -> pl.DataFrame:
        """`complete` for a table as `read_table` returns it, on every core."""
        check_limit(limit)
        by_id = frames.requests_of(sets, SetRequest(limit=limit))
        requests = list(by_id.values())
        starts = range(0, len(requests), _QUERIES_AT_ONCE)
        batches = [requests[start : start + _QUERIES_AT_ONCE] for start in starts]
        answers = chain.from_iterable(in_parallel(self.complete, batches))
        return frames.completion_table(zip(by_id, answers, strict=True), on_problem)

    def prefill_table(
        self, sets: pl.DataFrame, template: PrefillRequest, on_problem: OnProblem
    ) -> pl.DataFrame:
        """`prefill` around each set of a table, with the template's size and limits."""
        check_prefill(template)
        with self.lock:  # a mistake in the template is the caller's, and not each set's
            Limits(template, self.stock.shelf(template.start.retailer_id), (), self._categories)

        def answer(start: SetRequest) -> Prefill | str:
            try:
                return self.prefill(replace(template, start=start))
            except RequestError as error:
                return str(error)

        starts = frames.requests_of(sets, template.start)
        answers = zip(starts, map(answer, starts.values()), strict=True)
        return frames.prefill_table(answers, on_problem)

    def queries(self, requests: Sequence[SetRequest], retailer_id: str | None = None) -> SetQueries:
        """Requests as the engine takes them, all at one retailer. The caller holds the lock."""
        asked = [Asked.of(request, self.catalog) for request in requests]
        return queries_of(asked, self.stock.shelf(retailer_id))

    def log_probabilities(self, queries: SetQueries) -> np.ndarray:
        """The set network's, with a row per query and a column per product.

        They are -inf for what a query may not get. The caller holds the lock.
        """
        return self.engine.call(self.encoder, inventory_log_probabilities, self.encoder, queries)

    def _live(self, table: pl.DataFrame) -> SetHistory:
        return SetHistory(table, pace=self.pace, live=True, names=self.names)

    def _complete_valid(
        self, requests: Mapping[int, SetRequest], explain: bool
    ) -> dict[int, Completion]:
        answers, valid = {}, {}
        for at, request in requests.items():
            try:
                self.stock.shelf(request.retailer_id)
                valid[at] = Asked.of(request, self.catalog)
            except RequestError as error:
                answers[at] = Completion(error=error)
        if valid:
            answers.update(zip(valid, self._complete(list(valid.values()), explain), strict=True))
        return answers

    def _complete(self, batch: Sequence[Asked], explain: bool) -> list[Completion]:
        first = batch[0].request
        ranked = self._rank(batch, self.stock.shelf(first.retailer_id), first.limit)
        offsets, best = ranked.ranking.candidates.best(ranked.probabilities, int(first.limit))
        return [
            Completion(
                ranked.suggestions(query, best[offsets[query] : offsets[query + 1]], explain),
                asked.unknown_ids,
                ranked.fallback(query, asked),
            )
            for query, asked in enumerate(batch)
        ]

    def _rank(self, batch: Sequence[Asked], shelf: Shelf, limit: int = 0) -> Ranked:
        queries = queries_of(batch, shelf)
        ranking = self.engine.rank(queries, limit)
        candidates, keep = ranking.candidates, None
        probabilities = ranking.probabilities * self.reach
        if any(asked.request.nudge for asked in batch):
            keep = self._keep(batch, queries, candidates)
            strengths = np.array([asked.request.nudge for asked in batch], float)
            bound = self.settings.max_tilt
            probabilities = tilted(candidates.offsets, probabilities, keep, strengths, bound)
        return Ranked(self.engine, queries, ranking, probabilities, keep)

    def _keep(
        self, batch: Sequence[Asked], queries: SetQueries, candidates: Candidates
    ) -> np.ndarray:
        """Each candidate's chance of being kept: the caller's, or else the model's, or NaN."""
        keep = np.full(len(candidates.items), np.nan, np.float32)
        if self.preference is not None:
            chances = self.engine.call(self.preference, self.preference.score, queries, candidates)
            keep[:] = chances[:, 0].clip(0, 1)
        for query, asked in enumerate(batch):
            if given := asked.request.keep_probabilities:
                for at in range(*candidates.offsets[query : query + 2]):
                    keep[at] = given.get(self.catalog.ids[candidates.items[at]], keep[at])
        return keep
