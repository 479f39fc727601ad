"""The best substitutes for a batch of questions, as flat arrays."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from recsys.catalog.stock import Shelf
from recsys.engine.batches import Candidates, Ranking
from recsys.engine.fusion import fuse
from recsys.engine.pipeline import Engine
from recsys.replacement.amounts import terms_of_sale
from recsys.replacement.queries import Question, ReplacementQueries
from recsys.replacement.settings import replacement_settings

_MOST_FILTERED = 50_000  # filtering this many products costs about as much as a wide search
_WIDE_SEARCH = 2_000  # the cap on candidates in the search that stands in for more


class Shortlists(NamedTuple):
    """Query `q` answers request `numbers[q]`, with the entries `offsets[q]:offsets[q + 1]`."""

    numbers: list[int]
    queries: ReplacementQueries
    ranking: Ranking
    offsets: np.ndarray
    positions: np.ndarray  # in the ranking
    items: np.ndarray
    probabilities: np.ndarray
    price_differences: np.ndarray
    costs_more: np.ndarray
    quantities: np.ndarray


def shortlists(
    engine: Engine, questions: Mapping[int, Question], without_filler: bool
) -> Iterator[Shortlists]:
    """Answer questions asked at one shelf. A later answer to a question replaces an earlier one.

    Retrievers know the shelf but not the filters. Where those leave a list short, as a rare
    dietary need does, the question is asked again at a shelf of only what they allow.
    """
    first = _shortlists(engine, questions, without_filler)
    yield first
    offsets = first.ranking.candidates.offsets.tolist()
    for query, (number, question) in enumerate(questions.items()):
        found = offsets[query + 1] - offsets[query]
        if found < question.limit and not cannot_be_priced(question):
            rows = _narrowed(engine, question)
            if len(rows) > found:
                allowed = np.zeros(len(question.shelf.allowed), bool)
                allowed[rows] = True
                again = {number: question._replace(shelf=Shelf(allowed, question.shelf.prices))}
                yield _shortlists(engine, again, without_filler)


def _shortlists(
    engine: Engine, questions: Mapping[int, Question], without_filler: bool
) -> Shortlists:
    asked = list(questions.values())
    queries, limits = ReplacementQueries.of(asked), [each.limit for each in asked]
    ranking = engine.rank(queries, max(limits))
    offsets, positions = ranking.candidates.best(ranking.probabilities, np.array(limits))
    if without_filler:
        good = is_no_filler(engine, offsets, ranking.probabilities[positions])
        offsets, positions = Candidates(offsets, positions.astype(np.int32)).where(good)
    return _priced(engine, list(questions), queries, ranking, offsets, positions)


def is_no_filler(engine: Engine, offsets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For ranked lists made without labels. One weak guess may be worth showing; more are not."""
    settings = replacement_settings(engine.context)
    least = np.full(
        len(scores) + 1, max(settings.least_later_score, settings.least_unlabelled_score)
    )
    least[offsets] = settings.least_unlabelled_score
    return scores >= least[:-1]


def in_hand(engine: Engine, questions: Mapping[int, Question], items: Sequence[int]) -> Shortlists:
    """A list of one given item for each question, whatever retrieval and the filters would say."""
    queries, places = ReplacementQueries.of(list(questions.values())), np.arange(len(items) + 1)
    candidates = Candidates(places, np.array(items, np.int32))
    failed: list[str] = []
    features = engine.describe(queries, candidates, failed)
    fallback = f"answered without {', '.join(failed)}" if failed else ""
    ranking = Ranking(candidates, features, engine.predict(candidates, features), fallback)
    return _priced(engine, list(questions), queries, ranking, places, places[:-1])


def _priced(
    engine: Engine,
    numbers: list[int],
    queries: ReplacementQueries,
    ranking: Ranking,
    offsets: np.ndarray,
    positions: np.ndarray,
) -> Shortlists:
    items, context = ranking.candidates.items[positions], engine.context
    terms = terms_of_sale(
        context.catalog.sizes,
        queries.shelf.prices,
        queries.sources,
        queries.quantities,
        offsets,
        items,
        float(replacement_settings(context).costs_more_above),
    )
    chances = ranking.probabilities[positions]
    return Shortlists(numbers, queries, ranking, offsets, positions, items, chances, *terms)


def _narrowed(engine: Engine, question: Question) -> np.ndarray:
    """The rows that every filter allows, of a pool whose size does not grow with the shelf."""
    queries = ReplacementQueries.of([question])
    candidates = _pool(engine, question, queries)
    for rule in engine.filters:
        candidates = candidates.where(engine.passes(rule, queries, candidates))
    return candidates.items[~np.isin(candidates.items, queries.excluded.values)]


def _pool(engine: Engine, question: Question, queries: ReplacementQueries) -> Candidates:
    """Every eligible product if they are few, or else a wide search among them."""
    allowed = question.shelf.allowed
    for rule in engine.filters:
        if (eligible := engine.call(rule, rule.eligible, queries)) is not None:
            allowed = allowed & eligible
    if np.count_nonzero(allowed) <= _MOST_FILTERED:
        rows = np.flatnonzero(allowed).astype(np.int32)
        return Candidates(np.array([0, len(rows)]), rows)
    wide = ReplacementQueries.of([question._replace(shelf=Shelf(allowed, question.shelf.prices))])
    cap = _WIDE_SEARCH + 4 * question.limit
    return fuse(wide, [engine.retrieve(each, wide, cap, []) for each in engine.retrievers])


def cannot_be_priced(question: Question) -> bool:
    """Whether it has a price cap, and its source no price."""
    return question.max_price_ratio < inf and isnan(question.shelf.prices[question.source])
