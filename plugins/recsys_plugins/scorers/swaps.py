"""Offers that differ from a name by one word, in a trade that no vocabulary need know."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import (
    FACT,
    FIRST,
    HASH,
    SPAN,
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
    split_tokens,
    terms_of,
    token_mask,
    tokens_stating,
)
from recsys_plugins.retrievers.identifiers import Identifiers
from recsys_plugins.shared.wording.alignments import EXACT, NAME_EXACT, Alignments, aligned
from recsys_plugins.shared.wording.differences import (
    AMID,
    NONE,
    inserted_words,
    is_exchange,
    is_numeral,
    loose_swap,
    model_numbers,
    without_respellings,
    words_hash,
)
from recsys_plugins.shared.wording.pieces import MOST_WORDS, count_of
from recsys_plugins.shared.wording.roles import ACCESSORY, AGE, EDITION, EXTRA, ROLE, word_roles

_REASONS = {
    "word": "one word takes another's place",
    "amid": "among other words, one takes another's place",
    "added": "a word is added or left out",
}
_COLUMNS = column_numbers(_REASONS)
_ENOUGH_LABELS = 2  # that show one swap to be harmless
_FAR = 6  # tokens that one side has alone; more are no difference of one word


class Swaps(Scorer[OfferQueries, OfferHistory]):
    """Flags a word put in another's place or added, unless labels show that very one harmless."""

    name = "swaps"
    pipelines = ("matching",)
    features = tuple(_REASONS)
    saved = portable = ("seen",)
    derived = ("details",)

    def setup(self) -> None:
        self.identifiers: Identifiers = self.context.plugin("identifiers", Scorer)
        self.seen = HashTable(1, np.int32)  # how many true matches have each swap
        self.details = Ragged.empty()  # the tokens of each product's category and part number
        reader = self.catalog.reader
        self._vetoed = reader.mask(
            "colour", *(name for name in reader.names if reader.facts[name].veto)
        )

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        joined = pl.concat_str("category", "mpn", separator=" ", ignore_nulls=True)
        singular = joined.str.replace_all(r"s\b", "")  # categories are plurals
        details = products.select(joined + " " + singular).to_series()
        self.details = self.details.put(rows, _tokens(details.to_list()))

    def fit(self, history: OfferHistory) -> None:
        self.seen = HashTable(1, np.int32)
        self.observe(history)

    def observe(self, history: OfferHistory) -> None:
        matches = history.confirmed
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
        vocabulary = (word_roles(catalog.reader), catalog.reader.defaults, self._vetoed)
        offsets, items = candidates
        alignments = aligned(queries, candidates, catalog)
        return _differences(offsets, items, alignments, *offers, *products, *vocabulary)


def _tokens(texts: Sequence[str | None]) -> Ragged:
    return terms_of(normalise_all(texts), grams=False)


@kernel
def _flags(kinds: np.ndarray, keys: np.ndarray, seen: np.ndarray, counts: np.ndarray) -> np.ndarray:
    features = np.zeros((len(kinds), len(_COLUMNS)), np.float32)
    for at in range(len(kinds)):
        if kinds[at] != NONE and counts[slot_of(seen, keys[at]), 0] < _ENOUGH_LABELS:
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
    vetoed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, the feature that its difference is, and a key for the words in it."""
    kinds, keys = np.full(len(items), NONE), np.zeros(len(items), np.int64)
    tokens, name_tokens = np.empty((2, MOST_WORDS, 4), np.int64)
    for query in range(len(offsets) - 1):
        text, said = row_of(texts, query), row_of(statements, query)
        offer = tokens[: split_tokens(text, tokens)]
        filler, measured = _filler(said, roles), _measuring(row_of(quantities, query), 0)
        harmless = _describing(said, roles) | measured | _among(offer, row_of(brands, query))
        numbers, parts = model_numbers(offer)
        for position in range(offsets[query], offsets[query + 1]):
            item, masks = items[position], alignments.masks[position]
            shared, name_shared = masks[EXACT], masks[NAME_EXACT]
            extra = (1 << len(offer)) - 1 & ~shared
            lacking = (1 << alignments.names[position, 1]) - 1 & ~name_shared
            has_number = numbers & shared & ~measured != 0
            most_lacking = _FAR if count_of(extra) <= _FAR else -1 if has_number else _FAR // 2
            if not shared & ~filler or count_of(lacking) > most_lacking:
                continue
            named = row_of(name_statements, item)
            if compare_facts(said, named, defaults)[1] & vetoed:
                continue  # that fact's own veto decides
            name_text = row_of(names, item)
            name = name_tokens[: split_tokens(name_text, name_tokens)]
            lacking &= ~_measuring(row_of(name_quantities, item), name_shared)  # merely left out
            extra, lacking = without_respellings(text, offer, extra, name_text, name, lacking)
            own, name_own = extra & ~filler, lacking & ~_filler(named, roles)
            kind = NONE
            if own | name_own and is_exchange(offer, extra, name, lacking):
                kind, own, name_own = _COLUMNS.word, extra, lacking  # "original" is filler too
            elif own and name_own and not has_number:
                found, own = loose_swap(offer, own, name, name_own)
                kind = NONE if found == NONE else _COLUMNS.amid if found == AMID else _COLUMNS.word
            elif own and not name_own:
                # A part number names the product, whatever else is said of it.
                is_named = parts & shared & ~measured and not is_numeral(text, offer, own)
                is_known = not own & ~harmless & ~_among(offer, row_of(details, item))
                words = inserted_words(offer, own, extra & filler, name)
                kind = _COLUMNS.added if 0 < words <= 2 and not (is_named or is_known) else NONE
            elif name_own and not own and is_numeral(name_text, name, name_own):
                kind = _COLUMNS.added
            if kind != NONE:
                one, other = words_hash(offer, own), words_hash(name, name_own)
                kinds[position], keys[position] = kind, key_of(min(one, other), max(one, other))
    return kinds, keys


@kernel
def _filler(said: np.ndarray, roles: np.ndarray) -> int:
    """The tokens of words such as "by" and "with"."""
    return tokens_stating(said, roles[ROLE]) & ~tokens_stating(said, roles[ROLE], roles[EXTRA])


@kernel
def _describing(said: np.ndarray, roles: np.ndarray) -> int:
    """The tokens of facts that a name may well leave out, such as its colour."""
    tokens = 0
    for row in range(len(said)):
        if said[row, FACT] not in (roles[ROLE], roles[EDITION], roles[ACCESSORY], roles[AGE]):
            tokens |= token_mask(said[row, FIRST], said[row, WORDS])
    return tokens


@kernel
def _measuring(amounts: np.ndarray, shared: int) -> int:
    """The tokens of the amounts of which none is shared."""
    tokens = 0
    for row in range(len(amounts)):
        own = token_mask(int(amounts[row, TOKEN]), int(amounts[row, SPAN]))
        tokens |= 0 if own & shared else own
    return tokens


@kernel
def _among(tokens: np.ndarray, terms: np.ndarray) -> int:
    found = 0
    for term in terms:
        for at in range(len(tokens)):
            found |= (tokens[at, HASH] == term) << at
    return found
