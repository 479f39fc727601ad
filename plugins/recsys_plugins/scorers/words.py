"""The words that each side lacks, and how much that matters."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import Candidates, History, Ragged, Scorer, kernel, row_of
from recsys.matching.queries import OfferQueries
from recsys.text.normalise import decoded, normalise_all
from recsys.text.tokens import terms_of
from recsys_plugins.retrievers.known_offers import KnownOffers
from recsys_plugins.wording import pieces as piece
from recsys_plugins.wording.pieces import ALONE, DESCRIBED, JOINED, KIND, MOST_WORDS, mask_of
from recsys_plugins.wording.profiles import FORM, OFFERS, PAIR, PIECE, offers_with
from recsys_plugins.wording.rates import (
    NAME_SIDE,
    OFFER_SIDE,
    WordRates,
    is_named,
    miss_rate,
    rarity,
)

_DESCRIPTION_LENGTH = 400  # characters that are read; they fit in a piece set
_RARITY, _SURPRISE = range(2)  # of a word's absence
_SUMMARY = ("weight", "surprise", "worst", "numbers", "codes")  # of a set of words
# extra: the offer's words that the name lacks. strange: those that nothing known of the product has.
# missing: the name's words that the offer lacks. absent: those that its description lacks too.
_FEATURES = (
    *(f"{words}_{each}" for words in ("extra", "strange", "missing") for each in _SUMMARY),
    *("offer_found", "offer_first", "offer_paired", "name_found", "name_first", "name_paired"),
    *("absent_surprise", "usual_missing", "usual_worst", "usual_found", "rarest_known"),
    *("shared_weight", "rarest_shared", "shared_numbers"),
    *("rival_weight", "rival_surprise", "any_rival_surprise", "none_surprise", "unique_weight"),
    *("offer_words", "name_words"),
)
_EXTRA, _STRANGE, _MISSING = 0, 5, 10
_FOUND, _ABSENT, _USUAL, _SHARED, _RIVALS, _SIZES = 15, 21, 22, 26, 29, 34


class Words(Scorer):
    """Words that one side lacks, weighted by rarity and by how seldom true matches lack them."""

    name = "words"
    pipelines = ("matching",)
    features = _FEATURES
    saved = ("rates", "details")

    def setup(self) -> None:
        self.known: KnownOffers = self.context.plugin("known-offers", Scorer)
        self.rates = WordRates()
        self.details = Ragged.empty()  # the tokens of each product's other columns

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.rates.add_names(self.catalog.texts.take(rows))
        columns = (products[name].to_list() for name in ("mpn", "category", "description"))
        self.details = self.details.put(rows, _details(*columns))

    def fit(self, history: History) -> None:
        matches = history.table.drop_nulls("product")
        offers = OfferQueries.of_table(matches)
        self.rates.learn(offers.texts, self.catalog.texts.take(matches["product"].to_numpy()))

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        columns = (queries.offers["mpn"], queries.offers["description"])
        details = _details(*columns) if any(map(any, columns)) else queries.items
        offers = (queries.texts, details, self.known.nearest_nones(queries))
        products = (self.catalog.texts, self.details, self.known.profiles)
        return _score(*candidates, offers, products, self.known.texts, self.rates.tables)

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        title = decoded(queries.texts.take(slice(query, query + 1)))[0].split()
        name = decoded(self.catalog.texts.take(slice(item, item + 1)))[0].split()
        only = {
            "the offer adds": [word for word in title if word not in "".join(name)],
            "the offer lacks": [word for word in name if word not in "".join(title)],
        }
        return [f"{side} {' '.join(words)}" for side, words in only.items() if words]


def _details(*columns: Sequence[str | None]) -> Ragged:
    joined = (" ".join(filter(None, cells)) for cells in zip(*columns, strict=True))
    return terms_of(normalise_all(text[:_DESCRIPTION_LENGTH] for text in joined), grams=False)


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    offers: tuple,
    products: tuple,
    known_texts: Ragged,
    rates: tuple,
) -> np.ndarray:
    (texts, offer_details, nones), (names, details, profiles) = offers, products
    features = np.zeros((len(items), len(_FEATURES)), np.float32)
    explained = np.empty(len(items), np.int64)  # the offer's words that each candidate accounts for
    (tokens, offer), (_, name), pieces = piece.word_tables(), piece.word_tables(), piece.piece_set()
    weights, name_weights = np.empty((2, MOST_WORDS, 2), np.float32)
    for query in range(len(offsets) - 1):
        size = piece.read_words(row_of(texts, query), tokens, offer)
        piece.set_pieces(pieces, offer, size)
        for term in row_of(offer_details, query):
            piece.add_piece(pieces, term, DESCRIBED)
        _weigh_offer(offer, size, rates, weights)
        total = _sum(weights, (1 << size) - 1, _RARITY)
        first, last = offsets[query], offsets[query + 1]
        for position in range(first, last):
            item, row = items[position], features[position]
            profile = row_of(profiles, item)
            name_size = piece.read_words(row_of(names, item), tokens, name)
            exact, loose, paired, own_exact, own_loose, own_paired = piece.align(
                pieces, name, name_size
            )
            known = _compare_profile(profile, pieces, rates, row[_USUAL:]) | loose
            for term in row_of(details, item):
                known |= mask_of(pieces, term)
            explained[position] = known & ~DESCRIBED
            _summarise(offer, size, weights, ~exact, loose, row[_EXTRA:])
            _summarise(offer, size, weights, ~known, 0, row[_STRANGE:])
            _weigh_name(name, name_size, own_exact, profile, rates, name_weights)
            _summarise(name, name_size, name_weights, ~own_exact, own_loose, row[_MISSING:])
            name_total = _sum(name_weights, (1 << name_size) - 1, _RARITY)
            for at in range(name_size):
                if not own_loose >> at & 1 and not mask_of(pieces, name[at, ALONE]):
                    row[_ABSENT] += name_weights[at, _SURPRISE]
            for at in range(size):
                if exact >> at & 1:
                    row[_SHARED] += weights[at, _RARITY]
                    row[_SHARED + 1] = max(row[_SHARED + 1], weights[at, _RARITY])
                    row[_SHARED + 2] += offer[at, KIND] & piece.NUMBER
            row[_FOUND], row[_FOUND + 1] = row[_SHARED] / (total + 1e-6), known & 1
            row[_FOUND + 2] = _sum(weights, paired, _RARITY)
            row[_FOUND + 3] = 1 - row[_MISSING] / (name_total + 1e-6)
            row[_FOUND + 4] = own_loose & 1
            row[_FOUND + 5] = _sum(name_weights, own_paired, _RARITY) / (name_total + 1e-6)
            row[_SIZES], row[_SIZES + 1] = np.log1p(size), np.log1p(name_size)
        by_none = 0
        if nones[query] >= 0:
            none_size = piece.read_words(row_of(known_texts, nones[query]), tokens, name)
            by_none = piece.align(pieces, name, none_size)[0]
        _compare_rivals(explained[first:last], by_none, weights, features[first:last])
    return features


@kernel
def _weigh_offer(words: np.ndarray, size: int, rates: tuple, weights: np.ndarray) -> None:
    for at in range(size):
        word, kind = words[at, ALONE], words[at, KIND]
        filler = kind == piece.WORD and not is_named(rates, word)
        weights[at, _RARITY] = 0.25 if filler else rarity(rates, word)
        weights[at, _SURPRISE] = -np.log(miss_rate(rates, word, kind, OFFER_SIDE))


@kernel
def _weigh_name(
    words: np.ndarray, size: int, found: int, profile: np.ndarray, rates: tuple, weights: np.ndarray
) -> None:
    """A word's absence is less of a surprise if the product's own offers often lack it."""
    offers = profile[0, OFFERS] if len(profile) else 0
    for at in range(size):
        word = words[at, ALONE]
        weights[at, _RARITY] = rarity(rates, word)
        if not found >> at & 1:
            having = max(offers_with(profile, word), offers_with(profile, words[at, JOINED]))
            usual = miss_rate(rates, word, words[at, KIND], NAME_SIDE)
            weights[at, _SURPRISE] = -np.log((offers - having + 2 * usual) / (offers + 2))


@kernel
def _sum(weights: np.ndarray, mask: int, column: int) -> float:
    total, at = np.float32(0), 0
    while mask:
        if mask & 1:
            total += weights[at, column]
        mask, at = mask >> 1, at + 1
    return total


@kernel
def _summarise(
    words: np.ndarray, size: int, weights: np.ndarray, chosen: int, faint: int, out: np.ndarray
) -> None:
    """`_SUMMARY` of the chosen words. The faint ones, whose stem was found, count for less."""
    for at in range(size):
        if chosen >> at & 1:
            share = 0.3 if faint >> at & 1 else 1.0
            out[0] += share * weights[at, _RARITY]
            out[1] += share * weights[at, _SURPRISE]
            out[2] = max(out[2], share * weights[at, _SURPRISE])
            out[3] += words[at, KIND] == piece.NUMBER
            out[4] += weights[at, _RARITY] if words[at, KIND] >= piece.CODE_LETTERS else 0


@kernel
def _compare_profile(profile: np.ndarray, pieces: np.ndarray, rates: tuple, out: np.ndarray) -> int:
    """Weigh what known offers usually say. Returns the mask of the offer's words that they have."""
    known, found = 0, 0.0
    for at in range(1, len(profile)):
        word, form = profile[at, PIECE], profile[at, FORM]
        mask = mask_of(pieces, word)
        known |= mask
        if form == PAIR:
            continue
        weight = rarity(rates, word) * (profile[at, OFFERS] / (profile[0, OFFERS] + 1)) ** 2
        if mask:
            found += weight
            if form != piece.WORD or is_named(rates, word):
                out[3] = max(out[3], rarity(rates, word))
        else:
            out[0] += weight
            out[1] = max(out[1], weight)
    out[2] = found / (found + out[0]) if len(profile) else np.nan
    return known


@kernel
def _compare_rivals(
    explained: np.ndarray, by_none: int, weights: np.ndarray, features: np.ndarray
) -> None:
    """Weigh the offer's words that a candidate cannot account for, and another can."""
    once = twice = best = second = 0
    best_at, best_weight, second_weight = -1, -1.0, -1.0
    for at, mask in enumerate(explained):
        twice, once = twice | (once & mask), once | mask
        weight = _sum(weights, mask, _RARITY) - features[at, _MISSING] / 2
        if weight > best_weight:
            second, second_weight = best, best_weight
            best_at, best, best_weight = at, mask, weight
        elif weight > second_weight:
            second, second_weight = mask, weight
    for at, mask in enumerate(explained):
        rival, out = second if at == best_at else best, features[at, _RIVALS:]
        out[0], out[1] = (
            _sum(weights, rival & ~mask, _RARITY),
            _sum(weights, rival & ~mask, _SURPRISE),
        )
        out[2] = _sum(weights, once & ~mask, _SURPRISE)
        out[3] = _sum(weights, by_none & ~mask, _RARITY)
        out[4] = _sum(weights, mask & ~twice & ~by_none, _RARITY)
