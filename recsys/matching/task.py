"""The matching pipeline: offers in, decisions out."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recsys import limits
from recsys.answers import Match, Suggestion
from recsys.catalog.stock import Shelf
from recsys.changes import MatchFeedback
from recsys.compute.threads import in_parallel
from recsys.engine.assembly import Assembly
from recsys.engine.batches import Candidates
from recsys.engine.task import OnProblem, Task
from recsys.engine.training import Trained
from recsys.errors import RequestError, TableError
from recsys.limits import MAX_TEXT_LENGTH
from recsys.matching.decisions import OUTCOME, Decided, Decider, Decisions, Outcome
from recsys.matching.duplicates import Duplicates, Equivalents
from recsys.matching.history import OfferHistory
from recsys.matching.labels import cases_of, rejections_first
from recsys.matching.merchants import merchant_pairs
from recsys.matching.output import BATCH, decisions_table, match_output
from recsys.matching.pairs import judge_pairs
from recsys.matching.previous import Previous
from recsys.matching.queries import (
    OFFER_SCHEMA,
    OfferColumns,
    OfferQueries,
    check_offer,
    columns_of_offers,
    columns_of_table,
)
from recsys.matching.reviews import labelled_offers, verdict_times
from recsys.matching.rules import Rules
from recsys.matching.settings import MatchingSettings
from recsys.matching.training import MatchTrainer
from recsys.matching.verdicts import NO_PRODUCT, Verdicts, titles_are_telling
from recsys.requests import Offer

_ROW = "given row"  # no column that is read has a space in its name
_UNKNOWN = Outcome("unusable", "unknown_product", "candidate_id is not in the catalog")


class Matching(Task):
    """`model.matching`."""

    name = "matching"
    Settings = MatchingSettings
    given = ("verdicts", "equivalents", "merchant_pairs")
    saved = (*Task.saved, "decider")
    derived = ("duplicates",)

    def __init__(self, context: Assembly) -> None:
        super().__init__(context)
        self.decider = Decider(self.settings, self.engine.feature_names)
        self.rules = Rules(self.settings.rules, self.catalog)
        self.verdicts = Verdicts()
        self.duplicates, self.equivalents = Duplicates(), Equivalents()
        self.merchant_pairs = [0, 0]

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        """Take in products that are new or changed."""
        self.duplicates.index(rows, products, self.catalog)
        super().index(rows, products)

    def rebuild(self) -> None:
        """Find the catalog's duplicates again."""
        self.duplicates.index(np.arange(len(self.catalog)), self.catalog.table, self.catalog)

    def match(
        self, offers: Sequence[Offer], *, explain: bool = False, limit: int = 5
    ) -> list[Match]:
        """A decision for each offer, in order, with its `limit` best candidates.

        An invalid offer is unusable, and gets an `error`.
        """
        limits.whole_number("limit", limit, limits.MAX_LIMIT, least=0)
        return self._answers(offers, None, explain, limit)

    def score(self, pairs: Sequence[tuple[Offer, str]], *, explain: bool = False) -> list[Match]:
        """A decision on each pair of an offer and a product's id, which is its only candidate.

        A pair with an invalid offer or an unknown product is unusable, and gets an `error`.
        """
        return self._answers([each for each, _ in pairs], [each for _, each in pairs], explain, 1)

    def match_table(
        self, offers: pl.DataFrame, *, explain: bool = False, previous: Previous | None = None
    ) -> pl.DataFrame:
        """The decisions, then the offers' own columns. Those of `previous` that hold are kept."""
        return match_output(self, offers, explain, previous)

    def score_table(self, pairs: pl.DataFrame, on_problem: OnProblem) -> pl.DataFrame:
        """`match_table` for each offer's own `candidate_id`, whatever retrieval would find."""
        if "candidate_id" not in pairs.columns:
            raise TableError(
                "offers: scoring needs the column 'candidate_id': the product to judge"
            )
        with self.lock:
            rows = pl.Series(map(self.catalog.find, pairs["candidate_id"]), dtype=pl.Int32)
        known = rows.is_not_null()
        for offer_id, candidate in pairs.filter(~known).select("offer_id", "candidate_id").rows():
            fault = f"the catalog has no product {candidate[:80]!r}" if candidate else "it is empty"
            on_problem(f"offer {offer_id[:80]!r}, candidate_id: {fault}")
        scored = self._scored(pairs.filter(known), rows.drop_nulls().to_numpy(writable=True))
        unknown = pairs.filter(~known).select(
            "offer_id",
            "candidate_id",
            decision=pl.lit(_UNKNOWN.decision),
            reason=pl.lit(_UNKNOWN.reason),
            reason_code=pl.lit(_UNKNOWN.code),
        )
        order = pl.concat([known.arg_true(), (~known).arg_true()]).arg_sort()
        answers = pl.concat([scored, unknown], how="diagonal")[order]
        return answers.hstack(pairs.select(pl.exclude(*answers.columns, "^journal_.*$")))

    def queries(self, offers: OfferColumns) -> OfferQueries:
        """A product that is out of stock can still be matched. A deleted one cannot."""
        shelf = Shelf(self.catalog.alive, self.catalog.prices)
        return OfferQueries.of(offers, shelf, self.names, self.catalog.reader)

    def decide(self, offers: OfferColumns) -> Decided:
        """One batch through every stage. The caller holds the lock."""
        queries = self.queries(offers)
        verdicts, queries.excluded = self.verdicts.of(queries)
        namesakes: list[int] = []

        def without_copies(candidates: Candidates) -> Candidates:
            candidates, merged = self.duplicates.merged(candidates)
            namesakes.extend(merged.tolist())
            return candidates

        ranking = self.engine.rank(queries, revise=without_copies)
        decisions = self.decider.decide(ranking)
        if namesakes:
            unsettled = np.isin(decisions.products, namesakes) & self.decider.matched(decisions)
            decisions.outcomes[unsettled] = OUTCOME.shared
        for offer in (queries.texts.lengths == 0).nonzero()[0].tolist():
            if decisions.outcomes[offer] in (OUTCOME.unlikely, OUTCOME.unfound):
                decisions.overrule(offer, OUTCOME.empty, NO_PRODUCT)
        for offer, title in enumerate(offers["title"]):
            if title and len(title) > MAX_TEXT_LENGTH:
                decisions.overrule(offer, OUTCOME.too_long, NO_PRODUCT)
        for offer, row in self.rules.applied(offers):
            if row is None:
                decisions.outcomes[offer] = OUTCOME.rule_timeout
            else:
                decisions.overrule(offer, OUTCOME.rule if row >= 0 else OUTCOME.rule_none, row)
        for offer in (verdicts >= 0).nonzero()[0].tolist():
            row = self.verdicts.products[verdicts[offer]]
            if row >= 0:
                decisions.overrule(offer, OUTCOME.manual, row)
            elif self.verdicts.rules_out(verdicts[offer], decisions.products[offer], self.catalog):
                decisions.overrule(offer, OUTCOME.manual_none, row)
        return Decided(queries, ranking, decisions)

    def train(self, labels: pl.DataFrame | None) -> Trained:
        """Remember the verdicts among the labels, and learn from the matches."""
        self.rules.check()
        if labels is None:
            labels = pl.DataFrame(schema=OFFER_SCHEMA | {"product": pl.Int32()})
        offers = labels.with_row_index(_ROW)
        labels = labelled_offers(offers, self.catalog)
        unlabelled = offers.join(labels, on=_ROW, how="anti", maintain_order="left").drop(_ROW)
        labels = rejections_first(labels.drop(_ROW))
        self._remember(labels.filter(pl.col("manual").fill_null(True)))
        cases = cases_of(labels)
        self.merchant_pairs = merchant_pairs(cases)
        self.equivalents.learn(cases["right"], len(self.catalog))
        right = cases["right"].explode().drop_nulls()
        self.label_counts = np.bincount(right, minlength=len(self.catalog))
        return MatchTrainer(self).train_on(cases, unlabelled)

    def observe(self, feedback: Sequence[MatchFeedback]) -> None:
        """File reviewers' verdicts, and give the plugins the confirmed ones."""
        rows = [
            self.catalog.find(each.product_id, deleted=True) if each.product_id else NO_PRODUCT
            for each in feedback
        ]
        known = [each for each, row in zip(feedback, rows, strict=True) if row is not None]
        products = np.array([row for row in rows if row is not None], np.int32)
        confirmed = np.array([each.confirmed for each in known], bool)
        offers = columns_of_offers([each.offer for each in known])
        queries = self.queries(offers)
        times = np.array([each.timestamp for each in known], float)
        self.verdicts.add(queries, products, confirmed, times=times)
        table = pl.DataFrame(
            {name: offers[name] for name in OFFER_SCHEMA}, OFFER_SCHEMA, strict=False
        )
        table = table.with_columns(product=pl.Series(products).replace(NO_PRODUCT, None))
        table = table.filter(confirmed & (queries.texts.lengths > 0))
        self.engine.observe(
            OfferHistory(table, live=True, names=self.names, reader=self.catalog.reader)
        )

    def warm_up(self) -> None:
        """Match one offer and a batch, with and without identifiers."""
        product = self.catalog.product(0)
        details = Offer(product["name"], brand="a", gtin="4006381333931", mpn="a-123", price=1.0)
        details.description = "a"
        offers = [details, Offer(None)]
        self.match(offers[:1], explain=True)
        self.match(offers * 8)
        self.score([(offers[0], product["product_id"])])

    def _decided(self, offers: OfferColumns, products: np.ndarray | None) -> Decided:
        return self.decide(offers) if products is None else judge_pairs(self, offers, products)

    def _answers(
        self, offers: Sequence[Offer], product_ids: Sequence[str] | None, explain: bool, limit: int
    ) -> list[Match]:
        answers: dict[int, Match] = {}
        for start in range(0, len(offers), BATCH):
            valid, rows = [], []
            with self.lock:
                for at, offer in enumerate(offers[start : start + BATCH], start):
                    try:
                        check_offer(offer)
                        if product_ids:
                            rows.append(self.catalog.row(product_ids[at], "candidate_id"))
                        valid.append(at)
                    except RequestError as error:
                        answers[at] = invalid_offer(offer.offer_id, error)
                columns = columns_of_offers([offers[at] for at in valid])
                decided = self._decided(columns, np.array(rows, np.int32) if product_ids else None)
                answers.update(zip(valid, self._matches(decided, explain, limit), strict=True))
        return [answers[position] for position in range(len(offers))]

    def _scored(self, offers: pl.DataFrame, products: np.ndarray) -> pl.DataFrame:
        def judge(start: int) -> Decisions:
            columns = columns_of_table(offers.slice(start, BATCH))
            with self.lock:
                return judge_pairs(self, columns, products[start : start + BATCH]).decisions

        parts = in_parallel(judge, range(0, max(len(offers), 1), BATCH))
        decisions = Decisions(*map(np.concatenate, zip(*parts, strict=True)))
        return decisions_table(self, offers["offer_id"], decisions)

    def _remember(self, labels: pl.DataFrame) -> None:
        queries = self.queries(columns_of_table(labels))
        products = labels["product"].fill_null(NO_PRODUCT).to_numpy()
        for_titles = titles_are_telling(queries, products, self.settings.precision)
        for_titles |= labels["manual"].fill_null(False).to_numpy()
        confirmed, times = ~labels["rejected"].to_numpy(), verdict_times(labels)
        self.verdicts.add(queries, products, confirmed, for_titles, times)

    def _ids(self, rows: np.ndarray) -> list[str | None]:
        ids = self.catalog.ids
        return [ids[row] if row >= 0 else None for row in rows.tolist()]

    def _matches(self, decided: Decided, explain: bool, limit: int) -> list[Match]:
        queries, ranking, decisions = decided
        offsets, positions, rows, chances = decisions.shortlists(ranking, limit)
        ids = self.catalog.ids
        pairs = zip(rows.tolist(), chances.tolist(), strict=True)
        suggestions = [Suggestion(ids[row], chance) for row, chance in pairs]
        if explain:
            offers = np.repeat(np.arange(len(queries)), np.diff(offsets)).tolist()
            for each, offer, position, row in zip(
                suggestions, offers, positions, rows, strict=True
            ):
                each.features = facts = ranking.features.of(position) if position >= 0 else {}
                each.reasons = self.engine.explain(queries, offer, int(row), facts)
        bounds, matches = offsets.tolist(), []
        columns = (decisions.outcomes.tolist(), decisions.probabilities.tolist())
        answers = zip(*columns, self._ids(decisions.products), strict=True)
        for offer, (result, probability, candidate) in enumerate(answers):
            outcome = self.decider.outcomes[result]
            matches.append(
                Match(
                    queries.offers["offer_id"][offer],
                    outcome.decision,
                    candidate if outcome.decision == "match" else None,
                    candidate,
                    probability,
                    outcome.reason,
                    suggestions[bounds[offer] : bounds[offer + 1]],
                    ranking.fallback,
                    outcome.code,
                )
            )
        return matches


def invalid_offer(offer_id: str | None, error: RequestError) -> Match:
    """The answer to an offer that has a field out of range."""
    reason = Outcome("unusable", "invalid", str(error)).reason
    return Match(offer_id, "unusable", None, None, 0.0, reason, reason_code="invalid", error=error)
