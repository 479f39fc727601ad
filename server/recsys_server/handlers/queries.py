"""The three pipelines: from messages to the library's requests, and from its answers back."""

from collections.abc import Iterable, Sequence
from typing import Any

from grpc import ServicerContext

from recsys.answers import Match, Replacements, Substitute, Suggestion
from recsys.errors import RequestError
from recsys.limits import MAX_FILLED_SETS
from recsys.requests import Offer, PrefillRequest, ReplacementRequest, SetRequest
from recsys_api.v1 import matching_pb2 as matching
from recsys_api.v1 import replacement_pb2 as replacement
from recsys_api.v1 import selection_pb2 as selection
from recsys_server.handlers import costs
from recsys_server.handlers.costs import DEFAULT_LIMIT, MATCH_CANDIDATES
from recsys_server.handlers.failures import Failure
from recsys_server.handlers.validation import check, check_count, required
from recsys_server.handlers.wire import Parts
from recsys_server.runtime import metrics
from recsys_server.runtime.capacity import Capacity
from recsys_server.runtime.host import ModelHost
from recsys_server.runtime.outcomes import EMPTY_LISTS

_DECISIONS = {
    "match": matching.DECISION_MATCH,
    "review": matching.DECISION_REVIEW,
    "no_match": matching.DECISION_NO_MATCH,
    "unusable": matching.DECISION_UNUSABLE,
}
_ADVICE = {
    "substitute": replacement.REPLACEMENT_DECISION_SUBSTITUTE,
    "ask": replacement.REPLACEMENT_DECISION_ASK,
    "refund": replacement.REPLACEMENT_DECISION_REFUND,
}


class QueryHandlers:
    """The methods of the three pipelines' services. Large answers are returned encoded."""

    def __init__(self, host: ModelHost, capacity: Capacity) -> None:
        self.host, self.capacity = host, capacity

    def match_offers(self, request: matching.MatchOffersRequest, call: ServicerContext) -> bytes:
        """Decide which product each offer is."""
        check_count(request.offers, "offers")
        model = self.host.model
        task = model.matching

        def work(offers: Sequence[matching.Offer]) -> matching.MatchOffersResponse:
            asked = [offer_of(each) for each in offers]
            matches = task.match(asked, explain=request.explain, limit=MATCH_CANDIDATES)
            for match in matches:
                metrics.decisions(match.decision).inc()
            return matching.MatchOffersResponse(
                results=map(_match_result, matches),
                bundle_id=model.manifest.bundle_id,
                fallback=_first(match.fallback for match in matches),
            )

        parts, priced = Parts(), [costs.of_offer(each, request.explain) for each in request.offers]
        self.capacity.each(work, request.offers, priced, call, parts.add)
        return parts.joined()

    def score_offers(self, request: matching.ScoreOffersRequest, call: ServicerContext) -> bytes:
        """Judge each offer against its given candidate."""
        check_count(request.pairs, "pairs")
        model = self.host.model
        task = model.matching

        def work(pairs: Sequence[matching.OfferPair]) -> matching.ScoreOffersResponse:
            asked = [(offer_of(each.offer), each.candidate_id) for each in pairs]
            matches = task.score(asked, explain=request.explain)
            return matching.ScoreOffersResponse(
                results=map(_match_result, matches),
                bundle_id=model.manifest.bundle_id,
                fallback=_first(match.fallback for match in matches),
            )

        parts = Parts()
        priced = [costs.of_offer(each.offer, request.explain) for each in request.pairs]
        self.capacity.each(work, request.pairs, priced, call, parts.add)
        return parts.joined()

    def get_replacements(
        self, request: replacement.GetReplacementsRequest, call: ServicerContext
    ) -> replacement.GetReplacementsResponse:
        """Rank the substitutes for one product."""
        model, asked = self.host.model, [_replacement_request(request)]
        with self.capacity.turn(call, costs.of_replacement(request, request.explain)):
            (answer,) = model.replacement.replace(asked, explain=request.explain)
            if answer.error:
                raise answer.error
            return _replacements(answer, model.manifest.bundle_id, request.explain)

    def batch_get_replacements(
        self, request: replacement.BatchGetReplacementsRequest, call: ServicerContext
    ) -> bytes:
        """Rank substitutes for each request. A bad one fails alone."""
        check_count(request.requests, "requests")
        costs.check_answer(request.requests, request.explain)
        model = self.host.model
        task, bundle_id = model.replacement, model.manifest.bundle_id

        def work(messages: Sequence[Any]) -> replacement.BatchGetReplacementsResponse:
            asked, answers = {}, {}
            for position, message in enumerate(messages):
                try:
                    asked[position] = _replacement_request(message)
                except RequestError as error:
                    answers[position] = Replacements(error=error)
            explained = [request.explain or message.explain for message in messages]
            for explain in set(explained):
                alike = {at: each for at, each in asked.items() if explained[at] == explain}
                found = task.replace(list(alike.values()), explain=explain)
                answers |= zip(alike, found, strict=True)
            results = [
                _replacement_result(answers[position], bundle_id, explain)
                for position, explain in enumerate(explained)
            ]
            return replacement.BatchGetReplacementsResponse(
                results=results,
                bundle_id=bundle_id,
                fallback=_first(result.response.fallback for result in results),
            )

        parts = Parts()
        priced = [
            costs.of_replacement(each, request.explain or each.explain) for each in request.requests
        ]
        self.capacity.each(work, request.requests, priced, call, parts.add)
        return parts.joined()

    def score_replacement(
        self, request: replacement.ScoreReplacementRequest, call: ServicerContext
    ) -> replacement.ScoreReplacementResponse:
        """Judge one given substitute, whether the rules allow it or not."""
        check(request)
        model, explain = self.host.model, request.request.explain
        pair = (_replacement_request(request.request), request.candidate_id)
        with self.capacity.turn(call, costs.of_judgement(request.request)):
            (judged,) = model.replacement.score([pair], explain=explain)
        if judged.substitute is None:
            raise judged.error or RequestError("candidate_id", "is required")
        response = replacement.ScoreReplacementResponse(
            allowed=judged.allowed,
            replacement=replacement.Replacement(**_substitute_fields(judged.substitute)),
            waived_needs=judged.waived_needs,
            calibrated=judged.calibrated,
            bundle_id=model.manifest.bundle_id,
            fallback=_counted(judged.fallback, "replacement"),
        )
        _explain(response.replacement, judged.substitute)
        return response

    def complete_set(
        self, request: selection.CompleteSetRequest, call: ServicerContext
    ) -> selection.CompleteSetResponse:
        """Rank the additions to a set."""
        model, asked = self.host.model, _steered_set_request(request)
        asked.limit = request.limit or DEFAULT_LIMIT
        with self.capacity.turn(call, costs.of_completion(request)):
            (answer,) = model.selection.complete([asked], explain=request.explain)
        if answer.error:
            raise answer.error
        EMPTY_LISTS.add(model.manifest.bundle_id, "selection", not answer.suggestions)
        response = selection.CompleteSetResponse(
            unknown_ids=answer.unknown_ids,
            bundle_id=model.manifest.bundle_id,
            fallback=_counted(answer.fallback, "selection"),
        )
        _add(response.suggestions, answer.suggestions)
        return response

    def prefill_set(
        self, request: selection.PrefillSetRequest, call: ServicerContext
    ) -> selection.PrefillSetResponse:
        """Fill whole sets within their constraints, giving way to others between items."""
        model = self.host.model
        asked = PrefillRequest(
            start=_steered_set_request(request),
            size=request.size,
            category_limits=dict(request.category_limits),
            max_per_category=optional(request, "max_per_category"),
            budget=optional(request, "budget"),
            count=request.limit or 1,
            temperature=request.temperature,
            seed=request.seed,
        )
        if asked.count > MAX_FILLED_SETS:
            raise RequestError("limit", f"may be at most {MAX_FILLED_SETS} sets")
        with self.capacity.turn(call, costs.of_prefill(request)) as turn:
            answer = model.selection.prefill(asked, explain=request.explain, pause=turn.pause)
        response = selection.PrefillSetResponse(
            unknown_ids=answer.unknown_ids,
            bundle_id=model.manifest.bundle_id,
            fallback=_counted(answer.fallback, "selection"),
        )
        for filled in answer.sets:
            message = response.sets.add(
                product_ids=[*filled.locked_ids, *(each.product_id for each in filled.added)],
                locked_ids=filled.locked_ids,
                total_price=filled.total_price,
                unmet=filled.unmet,
            )
            _add(message.added, filled.added)
        return response

    def score_set(
        self, request: selection.ScoreSetRequest, call: ServicerContext
    ) -> selection.ScoreSetResponse:
        """Tell how well a set's items go together."""
        model, asked = self.host.model, _set_request(request)
        with self.capacity.turn(call, costs.of_score(request)):
            answer = model.selection.score(asked, explain=request.explain)
        response = selection.ScoreSetResponse(
            log_likelihood=answer.log_likelihood,
            least_fitting_id=answer.least_fitting_id or "",
            unknown_ids=answer.unknown_ids,
            bundle_id=model.manifest.bundle_id,
        )
        _add(response.items, answer.items)
        return response


def offer_of(message: matching.Offer) -> Offer:
    offer = Offer(None)
    for field, value in message.ListFields():
        setattr(offer, field.name, dict(value) if field.name == "attributes" else value)
    return offer


def optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def _match_result(match: Match) -> matching.MatchResult:
    result = matching.MatchResult(
        offer_id=match.offer_id or "",
        decision=_DECISIONS[match.decision],
        product_id=match.product_id or "",
        probability=match.probability,
        candidate_id=match.candidate_id or "",
        reason=match.reason,
        reason_code=match.reason_code,
        error=Failure.of(match.error).as_message() if match.error else None,
        fallback=_counted(match.fallback, "matching"),
    )
    _add(result.candidates, match.candidates)
    return result


def _replacement_request(message: replacement.GetReplacementsRequest) -> ReplacementRequest:
    check(message)
    return ReplacementRequest(
        source_id=required(message.source_id, "source_id"),
        retailer_id=message.retailer_id or None,
        client_id=message.client_id or None,
        limit=message.limit or DEFAULT_LIMIT,
        unavailable_ids=message.unavailable_ids[:],
        cart_ids=message.cart_ids[:],
        max_price_ratio=optional(message, "max_price_ratio"),
        needs=message.needs[:],
        waived_needs=message.waived_needs[:],
        quantity=message.quantity or 1,
        min_probability=optional(message, "min_probability"),
    )


def _replacements(
    answer: Replacements, bundle_id: str, explain: bool
) -> replacement.GetReplacementsResponse:
    EMPTY_LISTS.add(bundle_id, "replacement", not answer.substitutes)
    response = replacement.GetReplacementsResponse(
        calibrated=answer.calibrated,
        decision=_ADVICE[answer.decision],
        reason=answer.reason,
        bundle_id=bundle_id,
        fallback=_counted(answer.fallback, "replacement"),
    )
    if answer.waiver:
        response.waiver.waived_needs.extend(answer.waiver.waived_needs)
        response.waiver.product_id = answer.waiver.product_id
    add = response.replacements.add
    for substitute in answer.substitutes:
        message = add(**_substitute_fields(substitute))
        if explain:
            _explain(message, substitute)
    return response


def _substitute_fields(substitute: Substitute) -> dict[str, Any]:
    return {
        "product_id": substitute.product_id,
        "probability": substitute.probability,
        "price_difference": substitute.price_difference,
        "costs_more": substitute.costs_more,
        "quantity": substitute.quantity,
        "decision": _ADVICE[substitute.decision],
        "reason": substitute.reason,
        "changes": substitute.changes,
    }


def _replacement_result(
    answer: Replacements, bundle_id: str, explain: bool
) -> replacement.ReplacementResult:
    if answer.error:
        return replacement.ReplacementResult(error=Failure.of(answer.error).as_message())
    return replacement.ReplacementResult(response=_replacements(answer, bundle_id, explain))


def _set_request(message: Any) -> SetRequest:
    check(message)
    return SetRequest(
        product_ids=message.product_ids[:],
        client_id=message.client_id or None,
        retailer_id=message.retailer_id or None,
        context=dict(message.context) if message.context else {},
    )


def _steered_set_request(message: Any) -> SetRequest:
    asked = _set_request(message)
    asked.excluded_ids, asked.nudge = message.excluded_ids[:], message.nudge
    if message.keep_probabilities:
        asked.keep_probabilities = dict(message.keep_probabilities)
    return asked


def _add(messages: Any, suggestions: Sequence[Suggestion]) -> None:
    for suggestion in suggestions:
        message = messages.add(product_id=suggestion.product_id, probability=suggestion.probability)
        if suggestion.reasons or suggestion.features:
            _explain(message, suggestion)


def _explain(message: Any, ranked: Any) -> None:
    message.reasons.extend(ranked.reasons)
    message.features.update(ranked.features or {})


def _counted(fallback: str, pipeline: str) -> str:
    if fallback:
        metrics.fallbacks(pipeline).inc()
    return fallback


def _first(fallbacks: Iterable[str]) -> str:
    return next(filter(None, fallbacks), "")
