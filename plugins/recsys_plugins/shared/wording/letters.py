"""The kernels of the `spelling` scorer: how much of each word the other text has, by letters."""

import numpy as np

from recsys.api import END, NUMERIC, START, Ragged, column_numbers, kernel, row_of, split_tokens
from recsys_plugins.shared.wording.alignments import EXACT, NAME_EXACT, Alignments, words_at
from recsys_plugins.shared.wording.pieces import ALONE, MOST_WORDS

_SUMMARY = ("found", "left", "worst", "absent", "telling", "most_telling", "torn", "letter")
FEATURES = (
    *(f"offer_{each}" for each in _SUMMARY),
    *(f"name_{each}" for each in _SUMMARY),
    *("name_own", "name_common", "stub", "lead", "contenders"),
)
_COLUMNS, _INTO = column_numbers(FEATURES), column_numbers(_SUMMARY)
IN_NAMES, IN_OFFERS, RARITY = range(3)  # a word's shares of those texts, and its weight in all
_FOUND, _WEIGHT, _KEPT = range(3)  # what is known of each word
_GRAM = 3  # letters
_SLOTS = 1 << 12
_MOST_LETTERS = 400
_NEAR = 0.1  # of the best candidate's fit, within which another is a contender


@kernel
def letter_features(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    texts: Ragged,
    names: Ragged,
    shares: np.ndarray,
) -> np.ndarray:
    """`shares` has a row for each word's low bits."""
    words, offers, named, masks = alignments
    features = np.zeros((len(items), len(_COLUMNS)), np.float32)
    offer, name = _room(), _room()
    known = np.empty((MOST_WORDS, 3), np.float32)
    lacking = np.empty((np.diff(offsets).max() if len(items) else 0, MOST_WORDS), np.float32)
    for query in range(len(offsets) - 1):
        first, last = offsets[query], offsets[query + 1]
        offer_words = words_at(words, offers, query)
        _spell(row_of(texts, query), offer, query + 1)
        for position in range(first, last):
            row, name_words = features[position], words_at(words, named, position)
            _spell(row_of(names, items[position]), name, position + 1)
            shared, name_shared = masks[position, EXACT], masks[position, NAME_EXACT]
            stubs, completed = _stubs(
                offer, len(offer_words), shared, name, len(name_words), name_shared
            )
            row[_COLUMNS.stub] = stubs != 0

            _weigh(offer_words, shares, IN_OFFERS, known)
            _find(offer, len(offer_words), shared | stubs, name, position + 1, known)
            _summarise(offer, shared, known[: len(offer_words)], row[_COLUMNS.offer_found :])
            _weigh(name_words, shares, IN_NAMES, known)
            _find(name, len(name_words), name_shared | completed, offer, query + 1, known)
            _summarise(name, name_shared, known[: len(name_words)], row[_COLUMNS.name_found :])
            for at in range(len(name_words)):
                lacking[position - first, at] = known[at, _WEIGHT] * (1 - known[at, _FOUND])
        _compare_names(words, named[first:last], lacking, features[first:last])
    return features


@kernel
def _room() -> tuple[np.ndarray, ...]:
    """A text's tokens, where each one's letters start, the letters, and marks on its grams."""
    tokens, bounds = np.empty((MOST_WORDS, 4), np.int64), np.zeros(MOST_WORDS + 1, np.int64)
    return tokens, bounds, np.empty(_MOST_LETTERS, np.int64), np.zeros(_SLOTS, np.int32)


@kernel
def _gram(letters: np.ndarray, at: int) -> int:
    return (letters[at] * 961 + letters[at + 1] * 31 + letters[at + 2]) * 40503 >> 7 & _SLOTS - 1


@kernel
def _spell(text: np.ndarray, room: tuple, mark: int) -> None:
    """Fill a room. Grams run across spaces, so that words run together are found too."""
    (tokens, bounds, letters, grams), count = room, 0
    for token in range(split_tokens(text, tokens)):
        for byte in text[tokens[token, START] : tokens[token, END]]:
            if byte & 0xC0 == 0x80:  # UTF-8 goes on with the same letter
                letters[count - 1] = letters[count - 1] * 64 + byte & 0xFFFF
            elif count < _MOST_LETTERS:
                letters[count] = byte
                count += 1
        bounds[token + 1] = count
    for at in range(count - _GRAM + 1):
        grams[_gram(letters, at)] = mark


@kernel
def _stubs(
    offer: tuple, size: int, shared: int, name: tuple, name_size: int, name_shared: int
) -> tuple[int, int]:
    """Masks of the offer's words that are a name's cut short, and of the name's that they are."""
    (tokens, bounds, letters, _), (_, name_bounds, name_letters, _) = offer, name
    stubs = completed = 0
    for this in range(1, size):
        start, length = bounds[this], bounds[this + 1] - bounds[this]
        if (
            shared >> this & 1
            or tokens[this, NUMERIC]
            or tokens[this - 1, END] == tokens[this, START]
        ):
            continue
        for that in range(name_size):
            at = name_bounds[that]
            if name_shared >> that & 1 or name_bounds[that + 1] - at <= length:
                continue
            alike = 0
            while alike < length and letters[start + alike] == name_letters[at + alike]:
                alike += 1
            if alike == length:
                stubs, completed = stubs | 1 << this, completed | 1 << that
                break
    return stubs, completed


@kernel
def _weigh(words: np.ndarray, shares: np.ndarray, side: int, known: np.ndarray) -> None:
    """A word is rare among all texts, and is kept by the other side as far as that has it too."""
    for at in range(len(words)):
        bucket = words[at, ALONE] & len(shares) - 1
        own, other = shares[bucket, side], shares[bucket, 1 - side]
        known[at, _WEIGHT] = shares[bucket, RARITY]
        known[at, _KEPT] = min(other / own, 1)


@kernel
def _find(text: tuple, size: int, shared: int, other: tuple, mark: int, known: np.ndarray) -> None:
    """The share of each word's letters that lie in grams of the other text."""
    (tokens, bounds, letters, _), grams = text, other[3]
    for token in range(size):
        start, end = bounds[token], bounds[token + 1]
        known[token, _FOUND] = shared >> token & 1
        if not (shared >> token & 1 or tokens[token, NUMERIC]) and end - start >= _GRAM:
            covered, reached = 0, start
            for at in range(start, end - _GRAM + 1):
                if grams[_gram(letters, at)] == mark:
                    covered, reached = covered + at + _GRAM - max(at, reached), at + _GRAM
            known[token, _FOUND] = (covered / (end - start)) ** 2


@kernel
def _summarise(text: tuple, shared: int, known: np.ndarray, row: np.ndarray) -> None:
    tokens, bounds, total = text[0], text[1], np.float32(1e-6)
    for at in range(len(known)):
        weight, left = known[at, _WEIGHT], 1 - known[at, _FOUND]
        total += weight
        row[_INTO.left] += weight * left
        row[_INTO.worst] = max(row[_INTO.worst], weight * left)
        row[_INTO.absent] += left > 0.8
        row[_INTO.telling] += weight * left * known[at, _KEPT]
        row[_INTO.most_telling] = max(row[_INTO.most_telling], weight * left * known[at, _KEPT])
        if at and shared >> at - 1 & 3 in (1, 2):  # just one of two neighbours is shared
            is_glued = tokens[at - 1, END] == tokens[at, START]
            row[_INTO.torn] += is_glued and left > 0  # 8T and 8, SG1024D and SG1024DE
            is_letter = bounds[at + 1] - bounds[at] == 1 and not tokens[at, NUMERIC]
            row[_INTO.letter] += is_letter and left > 0  # B550 E and B550 F
    row[_INTO.found] = 1 - row[_INTO.left] / total
    row[_INTO.absent] = np.sqrt(row[_INTO.absent])


@kernel
def _compare_names(
    words: np.ndarray, named: np.ndarray, lacking: np.ndarray, features: np.ndarray
) -> None:
    """Set each candidate beside the best other. What both lack is less likely to matter."""
    fits = 0.7 * features[:, _COLUMNS.offer_found] + 0.3 * features[:, _COLUMNS.name_found]
    order = np.argsort(-fits)
    for at in range(len(features)):
        row, name = features[at], words_at(words, named, at)
        row[_COLUMNS.contenders] = np.log((fits >= fits[order[0]] - _NEAR).sum())
        if len(features) == 1:
            row[_COLUMNS.lead], row[_COLUMNS.name_own] = fits[at], row[_COLUMNS.name_left]
            continue
        rival = order[1] if at == order[0] else order[0]
        row[_COLUMNS.lead], other = fits[at] - fits[rival], words_at(words, named, rival)
        for word in range(len(name)):
            is_common = False
            for each in range(len(other) if lacking[at, word] else 0):
                is_common |= other[each, ALONE] == name[word, ALONE]
            row[_COLUMNS.name_common if is_common else _COLUMNS.name_own] += lacking[at, word]
