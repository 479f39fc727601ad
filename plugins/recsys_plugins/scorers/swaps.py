"""Offers that differ from a name by one word, in a trade that no vocabulary need know."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import (
    END,
    FACT,
    FIRST,
    HASH,
    NUMERIC,
    SPAN,
    START,
    TOKEN,
    WORDS,
    Candidates,
    HashTable,
    OfferHistory,
    OfferQueries,
    Ragged,
    Scorer,
    column_numbers,
    compare_facts,
    kernel,
    key_of,
    normalise_all,
    row_of,
    slot_of,
    span_hash,
    split_tokens,
    terms_of,
    token_mask,
    tokens_stating,
)
from recsys_plugins.retrievers.identifiers import Identifiers
from recsys_plugins.shared.wording.alignments import EXACT, NAME_EXACT, Alignments, aligned
from recsys_plugins.shared.wording.pieces import MOST_WORDS, count_of
from recsys_plugins.shared.wording.roles import ACCESSORY, EDITION, EXTRA, ROLE, word_roles
from recsys_plugins.shared.wording.spellings import is_respelling

_REASONS = {
    "word": "one word takes another's place",
    "amid": "among other words, one takes another's place",
    "added": "one word is added to the name",
}
_COLUMNS = column_numbers(_REASONS)
_NONE = -1
_ENOUGH_LABELS = 2  # that show one swap to be harmless
_CODE_LENGTH = 3  # digits; one fewer after letters, as in X20
_MOST_LACKING = 6  # tokens of a name; an offer that lacks more is not looked at closely


class Swaps(Scorer[OfferQueries, OfferHistory]):
    """Flags a word put in another's place or added, unless labels show that very one harmless."""

    name = "swaps"
    pipelines = ("matching",)
    features = tuple(_REASONS)
    saved = ("seen",)
    derived = ("details",)

    def setup(self) -> None:
        self.identifiers: Identifiers = self.context.plugin("identifiers", Scorer)
        self.seen = HashTable(1, np.int32)  # how many true matches have each swap
        self.details = Ragged.empty()  # the tokens of each product's category and part number

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        joined = pl.concat_str("category", "mpn", separator=" ", ignore_nulls=True)
        self.details = self.details.put(
            rows, _tokens(products.select(joined).to_series().to_list())
        )

    def fit(self, history: OfferHistory) -> None:
        self.seen = HashTable(1, np.int32)
        self.observe(history)

    def observe(self, history: OfferHistory) -> None:
        matches = np.flatnonzero(history.products >= 0)
        for start in range(0, len(matches), 2000):
            rows = matches[start : start + 2000]
            pairs = Candidates(np.arange(len(rows) + 1), history.products[rows].astype(np.int32))
            keys = self._differences(history.queries(rows), pairs)[1]
            self.seen.add(keys, np.ones((len(keys), 1)))

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        flags = _flags(*self._differences(queries, candidates), self.seen.keys, self.seen.rows)
        # A swap is a doubt and not a conflict, so a GTIN or a part number settles it.
        if any(queries.offers["gtin"]) or any(queries.offers["mpn"]):
            flags[self.identifiers.identified(queries, candidates)] = 0
        return flags

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        return [reason for name, reason in _REASONS.items() if features[name]]

    def _differences(
        self, queries: OfferQueries, candidates: Candidates
    ) -> tuple[np.ndarray, np.ndarray]:
        catalog, brands = self.catalog, queries.offers["brand"]
        stated = _tokens(brands) if any(brands) else queries.items
        offers = (queries.texts, queries.statements, queries.quantities, stated)
        products = (catalog.texts, catalog.statements, catalog.quantities, self.details)
        vocabulary = (word_roles(catalog.reader), catalog.reader.defaults)
        alignments = aligned(queries, candidates, catalog)
        return _differences(*candidates, alignments, *offers, *products, *vocabulary)


def _tokens(texts: Sequence[str | None]) -> Ragged:
    return terms_of(normalise_all(texts), grams=False)


@kernel
def _flags(kinds: np.ndarray, keys: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> np.ndarray:
    features = np.zeros((len(kinds), len(_COLUMNS)), np.float32)
    for at in range(len(kinds)):
        if kinds[at] != _NONE and counts[slot_of(seen, keys[at]), 0] < _ENOUGH_LABELS:
            features[at, kinds[at]] = 1
    return features


@kernel
def _differences(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    texts: Ragged,
    statements: Ragged,
    quantities: Ragged,
    brands: Ragged,
    names: Ragged,
    name_statements: Ragged,
    name_quantities: Ragged,
    details: Ragged,
    roles: np.ndarray,
    defaults: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, the feature that its difference is, and a key for the words in it."""
    kinds, keys = np.full(len(items), _NONE), np.zeros(len(items), np.int64)
    tokens, name_tokens = np.empty((2, MOST_WORDS, 4), np.int64)
    vetoed = ~(1 << roles[ROLE] | 1 << roles[ACCESSORY])  # the facts with vetoes of their own
    for query in range(len(offsets) - 1):
        text, said = row_of(texts, query), row_of(statements, query)
        offer = tokens[: split_tokens(text, tokens)]
        words = _content(len(offer), said, roles)
        read = _read(said, row_of(quantities, query), roles)
        harmless, codes = read | _among(offer, row_of(brands, query)), _codes(offer) & ~read
        for position in range(offsets[query], offsets[query + 1]):
            item, masks = items[position], alignments.masks[position]
            named = row_of(name_statements, item)
            lacking = _content(alignments.names[position, 1], named, roles) & ~masks[NAME_EXACT]
            lacking &= ~_measuring(row_of(name_quantities, item))  # left out, not replaced
            extra = words & ~masks[EXACT]
            if not extra or extra == words or count_of(lacking) > _MOST_LACKING:
                continue
            if compare_facts(said, named, defaults)[1] & vetoed:
                continue  # that fact's own veto decides
            name_text = row_of(names, item)
            name = name_tokens[: split_tokens(name_text, name_tokens)]
            extra, lacking = _without_respellings(text, offer, extra, name_text, name, lacking)
            has_code = codes & masks[EXACT] != 0  # which names the product, whatever else is said
            if lacking:
                kinds[position], extra = _swap(offer, extra, name, lacking, has_code)
            elif not has_code and _is_insertion(offer, extra, name):
                unknown = extra & ~harmless & ~_among(offer, row_of(details, item))
                kinds[position] = _COLUMNS.added if unknown else _NONE
            if kinds[position] != _NONE:
                one, other = _hash(text, offer, extra), _hash(name_text, name, lacking)
                keys[position] = key_of(min(one, other), max(one, other))
    return kinds, keys


@kernel
def _content(size: int, said: np.ndarray, roles: np.ndarray) -> int:
    """The tokens that are more than filler, such as "by" and "with"."""
    fillers = tokens_stating(said, roles[ROLE]) & ~tokens_stating(said, roles[ROLE], roles[EXTRA])
    return (1 << size) - 1 & ~fillers


@kernel
def _read(said: np.ndarray, amounts: np.ndarray, roles: np.ndarray) -> int:
    """The tokens of facts and amounts. If the name is silent on those, adding them is no harm."""
    tokens = 0
    for row in range(len(said)):
        if said[row, FACT] not in (roles[ROLE], roles[EDITION], roles[ACCESSORY]):
            tokens |= token_mask(said[row, FIRST], said[row, WORDS])
    return tokens | _measuring(amounts)


@kernel
def _measuring(amounts: np.ndarray) -> int:
    tokens = 0
    for row in range(len(amounts)):
        tokens |= token_mask(int(amounts[row, TOKEN]), int(amounts[row, SPAN]))
    return tokens


@kernel
def _among(tokens: np.ndarray, terms: np.ndarray) -> int:
    found = 0
    for term in terms:
        for at in range(len(tokens)):
            found |= (tokens[at, HASH] == term) << at
    return found


@kernel
def _without_respellings(
    text: np.ndarray,
    offer: np.ndarray,
    extra: int,
    name_text: np.ndarray,
    name: np.ndarray,
    lacking: int,
) -> tuple[int, int]:
    for that in range(len(name)):
        for this in range(len(offer) if lacking >> that & 1 and not name[that, NUMERIC] else 0):
            if extra >> this & 1 and text[offer[this, START]] == name_text[name[that, START]]:
                written = text[offer[this, START] : offer[this, END]]
                word = name_text[name[that, START] : name[that, END]]
                if is_respelling(written, word, this == len(offer) - 1):
                    extra, lacking = extra & ~(1 << this), lacking & ~(1 << that)
                    break
    return extra, lacking


@kernel
def _first_run(mask: int) -> tuple[int, int]:
    """The first of a mask's tokens, and the one after those that follow on from it."""
    start = count_of((mask & -mask) - 1)
    end = start
    while mask >> end & 1:
        end += 1
    return start, end


@kernel
def _words_in(tokens: np.ndarray, mask: int) -> int:
    """How many words some tokens in a row make: TD1820 is one. Many, if they are not in a row."""
    start, end = _first_run(mask) if mask else (0, 0)
    words = 1 if mask and mask >> end == 0 else MOST_WORDS
    for at in range(start + 1, end):
        words += tokens[at, START] > tokens[at - 1, END]
    return words


@kernel
def _codes(tokens: np.ndarray) -> int:
    """The numbers that are long enough to name a model."""
    found = 0
    for at in range(len(tokens)):
        digits = tokens[at, END] - tokens[at, START] if tokens[at, NUMERIC] else 0
        follows_letters = at > 0 and tokens[at - 1, END] == tokens[at, START]
        found |= (digits + follows_letters >= _CODE_LENGTH) << at
    return found


@kernel
def _token(tokens: np.ndarray, at: int) -> int:
    return tokens[at, HASH] if 0 <= at < len(tokens) else -1


@kernel
def _is_insertion(offer: np.ndarray, extra: int, name: np.ndarray) -> bool:
    """Whether the offer is the name, in its own order, with one word put in."""
    if _words_in(offer, extra) > 1:
        return False
    start, end = _first_run(extra)
    is_same = len(offer) - (end - start) == len(name)
    for at in range(len(name) if is_same else 0):
        is_same &= name[at, HASH] == offer[at if at < start else at + end - start, HASH]
    return is_same


@kernel
def _swap(
    offer: np.ndarray, extra: int, name: np.ndarray, lacking: int, has_code: bool
) -> tuple[int, int]:
    """The kind of swap, and the offer's tokens that take the place of those it lacks."""
    lost, gained = _words_in(name, lacking), _words_in(offer, extra)
    if lost > 2:
        return _NONE, 0
    first, after = _first_run(lacking)
    remaining = extra
    while remaining:
        start, end = _first_run(remaining)
        run = token_mask(start, end - start)
        remaining &= ~run
        follows = _token(offer, start - 1) == _token(name, first - 1)
        precedes = _token(offer, end) == _token(name, after)
        if lost == gained == 1 and ((follows and precedes) or not (has_code or first == 0)):
            return _COLUMNS.word, run
        if has_code or not follows:
            continue
        if precedes and lost + _words_in(offer, run) <= 3:  # "extra fine" for "broad"
            return _COLUMNS.word if run == extra else _COLUMNS.amid, run
        if lost == 1 and after == len(name) and offer[start, NUMERIC] == name[first, NUMERIC]:
            return _COLUMNS.amid, token_mask(start, 1)
    return _NONE, 0


@kernel
def _hash(text: np.ndarray, tokens: np.ndarray, mask: int) -> int:
    if not mask:
        return 0
    start, end = _first_run(mask)
    return span_hash(text, tokens[start, START], tokens[end - 1, END])
