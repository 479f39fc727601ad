"""The kernels of the `words` scorer: sets of words, weighed."""

import numpy as np

from recsys.api import Ragged, column_numbers, kernel, row_of
from recsys_plugins.shared.wording import alignments as masks
from recsys_plugins.shared.wording import pieces as piece
from recsys_plugins.shared.wording.alignments import Alignments, words_at
from recsys_plugins.shared.wording.pieces import ALONE, DESCRIBED, JOINED, KIND, MOST_WORDS, mask_of
from recsys_plugins.shared.wording.profiles import FORM, OFFERS, PAIR, PIECE, offers_with
from recsys_plugins.shared.wording.rates import NAME_SIDE, OFFER_SIDE, miss_rate, rarity

_WEIGHT, _SURPRISE, _IS_NUMBER, _CODE_WEIGHT = range(4)  # what is known of each word
_SUMMARY = ("weight", "surprise", "worst", "numbers", "codes")  # of a set of words
FEATURES = (
    *(f"extra_{each}" for each in _SUMMARY),  # the offer's words that the name lacks
    *(f"strange_{each}" for each in _SUMMARY),  # those that nothing known of the product has
    *(f"missing_{each}" for each in _SUMMARY),  # the name's words that the offer lacks
    *(f"shared_{each}" for each in _SUMMARY),
    *("offer_found", "offer_first", "offer_paired", "offer_words"),
    *("name_found", "name_first", "name_paired", "name_words", "name_inexact", "name_absent"),
    *("usual_missing", "usual_worst", "usual_found", "rarest_known"),  # against its known offers
    *("rival_weight", "rival_surprise", "any_rival_surprise", "none_weight", "unique_weight"),
)
_COLUMNS = column_numbers(FEATURES)
_SUMMARY_COLUMNS = column_numbers(_SUMMARY)
_FILLER_WEIGHT = 0.25  # of a word that no product's name has
_TINY = 1e-6


@kernel
def word_features(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    offer_details: Ragged,
    details: Ragged,
    profiles: Ragged,
    nones: np.ndarray,
    known_texts: Ragged,
    counts: np.ndarray,
    general: np.ndarray,
) -> np.ndarray:
    """`nones` has, for each offer, the nearest of `known_texts` that has no product, or -1."""
    words, offers, names, shared = alignments
    features = np.empty((len(items), len(_COLUMNS)), np.float32)
    explained = np.empty(len(items), np.int64)  # the offer's words that each candidate accounts for
    (tokens, none), pieces = piece.word_tables(), piece.piece_set()
    room, name_room = np.empty((2, MOST_WORDS, 4), np.float32)
    for query in range(len(offsets) - 1):
        offer = words_at(words, offers, query)
        piece.set_pieces(pieces, offer, len(offer))
        for term in row_of(offer_details, query):
            piece.add_piece(pieces, term, DESCRIBED)
        weights = room[: len(offer)]
        _weigh_offer(offer, counts, general, weights)
        first, last = offsets[query], offsets[query + 1]
        for position in range(first, last):
            item, row, found = items[position], features[position], shared[position]
            name, profile = words_at(words, names, position), row_of(profiles, item)
            known = _compare_profile(profile, pieces, counts, row) | found[masks.LOOSE]
            for term in row_of(details, item):
                known |= mask_of(pieces, term)
            explained[position] = known
            _describe_offer(weights, found, known, row)
            name_weights = name_room[: len(name)]
            _weigh_name(name, found[masks.NAME_LOOSE], profile, counts, general, name_weights)
            _describe_name(name, name_weights, found, pieces, row)
        by_none = 0
        if nones[query] >= 0:
            size = piece.read_words(row_of(known_texts, nones[query]), tokens, none)
            by_none = piece.align(pieces, none, size)[0]
        _compare_rivals(explained[first:last], by_none, weights, features[first:last])
    return features


@kernel
def _weigh(weights: np.ndarray, at: int, kind: int, weight: float, surprise: float) -> None:
    weights[at, _WEIGHT], weights[at, _SURPRISE] = weight, surprise
    weights[at, _IS_NUMBER] = kind == piece.NUMBER
    weights[at, _CODE_WEIGHT] = weight * (kind >= piece.CODE_LETTERS)


@kernel
def _weigh_offer(
    words: np.ndarray, counts: np.ndarray, general: np.ndarray, weights: np.ndarray
) -> None:
    for at in range(len(words)):
        word, kind = words[at, ALONE], words[at, KIND]
        weight = rarity(counts, word)
        weight = _FILLER_WEIGHT if weight == 1 and kind == piece.WORD else weight
        _weigh(
            weights, at, kind, weight, -np.log(miss_rate(counts, general, word, kind, OFFER_SIDE))
        )


@kernel
def _weigh_name(
    words: np.ndarray,
    found: int,
    profile: np.ndarray,
    counts: np.ndarray,
    general: np.ndarray,
    weights: np.ndarray,
) -> None:
    """A word's absence is less of a surprise if the product's own offers often lack it."""
    offers = profile[0, OFFERS] if len(profile) else 0
    for at in range(len(words)):
        word, kind, surprise = words[at, ALONE], words[at, KIND], 0.0
        if not found >> at & 1:
            having = offers_with(profile, word, words[at, JOINED])
            usual = miss_rate(counts, general, word, kind, NAME_SIDE)
            surprise = -np.log(np.float32((offers - having + 2 * usual) / (offers + 2)))
        _weigh(weights, at, kind, rarity(counts, word), surprise)


@kernel
def _sum(weights: np.ndarray, chosen: int, column: int) -> np.float32:
    total = np.float32(0)
    for at in range(len(weights)):
        total += weights[at, column] * np.float32(chosen >> at & 1)
    return total


@kernel
def _summarise(weights: np.ndarray, chosen: int, row: np.ndarray, column: int) -> None:
    weight = surprise = worst = numbers = codes = np.float32(0)
    for at in range(len(weights)):
        counts = np.float32(chosen >> at & 1)
        weight += counts * weights[at, _WEIGHT]
        surprise += counts * weights[at, _SURPRISE]
        worst = max(worst, counts * weights[at, _SURPRISE])
        numbers += counts * weights[at, _IS_NUMBER]
        codes += counts * weights[at, _CODE_WEIGHT]
    into = _SUMMARY_COLUMNS
    row[column + into.weight] = weight
    row[column + into.surprise] = surprise
    row[column + into.worst] = worst
    row[column + into.numbers], row[column + into.codes] = numbers, codes


@kernel
def _describe_offer(weights: np.ndarray, found: np.ndarray, known: int, row: np.ndarray) -> None:
    _summarise(weights, ~found[masks.LOOSE], row, _COLUMNS.extra_weight)
    _summarise(weights, ~known, row, _COLUMNS.strange_weight)
    _summarise(weights, found[masks.EXACT], row, _COLUMNS.shared_weight)
    row[_COLUMNS.offer_found] = row[_COLUMNS.shared_weight] / (
        row[_COLUMNS.shared_weight] + row[_COLUMNS.extra_weight] + _TINY
    )
    row[_COLUMNS.offer_first] = known & 1
    row[_COLUMNS.offer_paired] = _sum(weights, found[masks.PAIRED], _WEIGHT)
    row[_COLUMNS.offer_words] = np.sqrt(len(weights))


@kernel
def _describe_name(
    name: np.ndarray, weights: np.ndarray, found: np.ndarray, pieces: np.ndarray, row: np.ndarray
) -> None:
    loose, total = found[masks.NAME_LOOSE], _sum(weights, -1, _WEIGHT) + _TINY
    _summarise(weights, ~loose, row, _COLUMNS.missing_weight)
    row[_COLUMNS.name_found] = 1 - row[_COLUMNS.missing_weight] / total
    row[_COLUMNS.name_first] = loose & 1
    row[_COLUMNS.name_paired] = _sum(weights, found[masks.NAME_PAIRED], _WEIGHT) / total
    row[_COLUMNS.name_words] = np.sqrt(len(name))
    row[_COLUMNS.name_inexact] = _sum(weights, loose & ~found[masks.NAME_EXACT], _WEIGHT)
    absent = np.float32(0)  # from the offer's description too
    for at in range(len(name)):
        absent += weights[at, _SURPRISE] * (mask_of(pieces, name[at, ALONE]) == 0)
    row[_COLUMNS.name_absent] = absent


@kernel
def _compare_profile(
    profile: np.ndarray, pieces: np.ndarray, counts: np.ndarray, row: np.ndarray
) -> int:
    """Weigh what known offers usually say. Returns the mask of the offer's words that they have."""
    known = 0
    found = missing = worst = rarest = np.float32(0)
    for at in range(1, len(profile)):
        mask, form = mask_of(pieces, profile[at, PIECE]), profile[at, FORM]
        known |= mask
        word = profile[at, PIECE] * (form != PAIR)  # a pair has no weight, and needs no look-up
        rareness, has = rarity(counts, word) * np.float32(form != PAIR), np.float32(mask != 0)
        weight = rareness * np.float32(profile[at, OFFERS] / (profile[0, OFFERS] + 1)) ** 2
        found, missing = found + has * weight, missing + (1 - has) * weight
        worst = max(worst, (1 - has) * weight)
        rarest = max(rarest, has * rareness * ((form != piece.WORD) | (rareness < 1)))
    row[_COLUMNS.usual_missing] = missing
    row[_COLUMNS.usual_worst] = worst
    row[_COLUMNS.rarest_known] = rarest
    row[_COLUMNS.usual_found] = found / (found + missing)  # NaN with no known offers
    return known


@kernel
def _compare_rivals(
    explained: np.ndarray, by_none: int, weights: np.ndarray, features: np.ndarray
) -> None:
    """Weigh the offer's words that a candidate cannot account for, and another can."""
    once = twice = best = second = 0
    best_at, best_fit, second_fit = -1, -np.inf, -np.inf
    for at, mask in enumerate(explained):
        twice, once = twice | (once & mask), once | mask
        fit = -features[at, _COLUMNS.strange_weight] - features[at, _COLUMNS.missing_weight] / 2
        if fit > best_fit:
            second, second_fit = best, best_fit
            best_at, best, best_fit = at, mask, fit
        elif fit > second_fit:
            second, second_fit = mask, fit
    for at, mask in enumerate(explained):
        rival = second if at == best_at else best
        features[at, _COLUMNS.rival_weight] = _sum(weights, rival & ~mask, _WEIGHT)
        features[at, _COLUMNS.rival_surprise] = _sum(weights, rival & ~mask, _SURPRISE)
        features[at, _COLUMNS.any_rival_surprise] = _sum(weights, once & ~mask, _SURPRISE)
        features[at, _COLUMNS.none_weight] = _sum(weights, by_none & ~mask, _WEIGHT)
        features[at, _COLUMNS.unique_weight] = _sum(weights, mask & ~twice & ~by_none, _WEIGHT)
