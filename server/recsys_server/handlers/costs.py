"""What a query will cost, told from the request alone, and the limit on an answer's size.

A fixed count of items would treat a request for 1,000 explained products like one for ten ids.
"""

from collections.abc import Sequence

from recsys.errors import RequestError
from recsys.limits import MAX_LIMIT
from recsys_api.v1 import matching_pb2 as matching
from recsys_api.v1 import replacement_pb2 as replacement
from recsys_api.v1 import selection_pb2 as selection
from recsys_server.runtime.capacity import Cost

DEFAULT_LIMIT = 10
MATCH_CANDIDATES = 5
MAX_ANSWER = 100_000  # ranked products in the answer to a batch. The clients cut batches to fit.
EXPLAINED_WEIGHT = 10  # an explained product counts as this many

# Each of these takes about as long as one plain query.
_RANKED = 100  # products asked for
_EXPLAINED = 5  # products explained
_IDS = 100  # in a cart, a set or a list of exclusions
_TITLE_BYTES = 150
_OTHER_BYTES = 10_000


def of_offer(offer: matching.Offer, explain: bool) -> Cost:
    """Of deciding one offer."""
    reading = len(offer.title) // _TITLE_BYTES + offer.ByteSize() // _OTHER_BYTES
    return _cost(1 + reading, MATCH_CANDIDATES, explain)


def of_replacement(request: replacement.GetReplacementsRequest, explain: bool) -> Cost:
    """Of one request for substitutes."""
    return _ranking(_in_order(request), _limit(request.limit), explain)


def of_judgement(request: replacement.GetReplacementsRequest) -> Cost:
    """Of judging one item in hand."""
    return _ranking(_in_order(request), 1, request.explain)


def of_completion(request: selection.CompleteSetRequest) -> Cost:
    """Of ranking what to add to one set."""
    return _ranking(_listed(request), _limit(request.limit), request.explain)


def of_prefill(request: selection.PrefillSetRequest) -> Cost:
    """Each item of each set is a query."""
    items = request.size * (request.limit or 1)
    return _cost(items * (1 + _listed(request) // _IDS), items, request.explain)


def of_score(request: selection.ScoreSetRequest) -> Cost:
    """Each item is a query."""
    return Cost(max(1, len(request.product_ids)))


def check_answer(requests: Sequence[replacement.GetReplacementsRequest], explain: bool) -> None:
    """Refuse a batch whose answer could be too large to hold. No other method's can be."""
    size = sum(
        _limit(each.limit) * (EXPLAINED_WEIGHT if explain or each.explain else 1)
        for each in requests
    )
    if size > MAX_ANSWER:
        raise RequestError(
            "requests",
            f"their limits may add up to {MAX_ANSWER:,}, where an explained product counts as"
            f" {EXPLAINED_WEIGHT}, not to {size:,}. Send them in several calls, as the clients do.",
        )


def _limit(given: int) -> int:
    """A request with a wrong limit gets an error of its own, which is small."""
    return given if 0 < given <= MAX_LIMIT else DEFAULT_LIMIT


def _in_order(request: replacement.GetReplacementsRequest) -> int:
    listed = (request.cart_ids, request.unavailable_ids, request.needs, request.waived_needs)
    return sum(map(len, listed))


def _listed(request: selection.CompleteSetRequest | selection.PrefillSetRequest) -> int:
    return len(request.product_ids) + len(request.excluded_ids) + len(request.context)


def _ranking(listed: int, limit: int, explain: bool) -> Cost:
    """Every listed product may be compared with every candidate."""
    return _cost((1 + listed // _IDS) * (1 + limit // _RANKED), limit, explain)


def _cost(queries: int, products: int, explain: bool) -> Cost:
    return Cost(queries + products // _EXPLAINED, products) if explain else Cost(queries)
