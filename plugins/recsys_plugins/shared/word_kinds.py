"""What a catalog's own names and categories show of which words name a kind of product.

Such a word sits at one end of names, and keeps to a few categories. "Grapes" does; "red" does not.
"""

import numpy as np

from recsys.api import Ragged, column_numbers, kernel, mixed, row_of

# By a hash's low bits: how often a word is seen, how often at the end that names a product, how
# many pairs of its products share a category, and how often it is seen in one category.
_SEEN = column_numbers(("anywhere", "as_head", "agreeing", "in_category"))
_COMMON = 0.01  # of all products, which one kind seldom makes up
_ENOUGH_NAMES = 300  # to tell the order of words without help from the categories' names


def heads_lead(leading: Ragged, of_category: Ragged) -> bool:
    """Whether names start with what a product is, as in French, rather than end with it.

    Fewer different words stand at that end, and more of them are in the category's name.
    """
    named = leading.lengths > 0
    firsts, lasts = (leading.values[at[named]] for at in (leading.starts, leading.ends - 1))
    shelves = of_category.take(np.flatnonzero(named))
    lead = _among(firsts, shelves) - _among(lasts, shelves)
    variety = len(np.unique(firsts)) / max(len(np.unique(lasts)), 1)
    if lead:
        return lead > 0 and variety <= 1
    return len(firsts) >= _ENOUGH_NAMES and 0.4 < variety < 0.9  # fewer still would be brands


@kernel
def _among(words: np.ndarray, lists: Ragged) -> int:
    found = 0
    for row in range(len(words)):
        found += (row_of(lists, row) == words[row]).any()
    return found


@kernel
def word_counts(words: Ragged, heads: np.ndarray, leaves: np.ndarray, buckets: int) -> np.ndarray:
    """The table that the other functions read. A name without words has the head 0."""
    counts, mask = np.zeros((buckets, len(_SEEN)), np.float32), buckets - 1
    for row in range(len(leaves)):
        for word in row_of(words, row):
            here = mixed(word + leaves[row]) & mask
            counts[word & mask, _SEEN.anywhere] += 1
            counts[word & mask, _SEEN.agreeing] += 2 * counts[here, _SEEN.in_category]
            counts[here, _SEEN.in_category] += 1
        counts[heads[row] & mask, _SEEN.as_head] += heads[row] != 0
    return counts


@kernel
def kinds_of(
    words: Ragged,
    heads: np.ndarray,
    shelves: Ragged,
    leaves: np.ndarray,
    counts: np.ndarray,
    products: int,
) -> np.ndarray:
    """Each name's word that is most often a head and belongs most to its category; 0 for none.

    `shelves` has the words of each product's category.
    """
    kinds, mask = np.zeros(len(leaves), np.int32), len(counts) - 1
    for row in range(len(leaves)):
        best = 0.0
        for word in row_of(words, row):
            seen = counts[word & mask, _SEEN.anywhere] + 2
            here = min(counts[mixed(word + leaves[row]) & mask, _SEEN.in_category], seen) + 0.5
            worth = (counts[word & mask, _SEEN.as_head] + 0.3) / seen
            worth *= np.sqrt(here / seen) * here**0.15 * (2 if word == heads[row] else 1)
            worth *= 2 if (row_of(shelves, row) == word).any() else 1
            if not leaves[row]:  # nothing else shows that "original" ends names of every kind
                worth /= 1 + (seen / (_COMMON * products + _ENOUGH_NAMES / 10)) ** 2
            if worth > best:
                kinds[row], best = word, worth
    return kinds


@kernel
def word_weights(words: np.ndarray, counts: np.ndarray, products: int) -> np.ndarray:
    """A row per word: its inverse document frequency, and how much it tells of a product's kind."""
    weights = np.empty((len(words), 2), np.float32)
    for at, word in enumerate(words):
        seen = counts[word & (len(counts) - 1)]
        count = seen[_SEEN.anywhere]
        rarity = np.log(2 + products / (1 + count))
        loyalty = min((seen[_SEEN.agreeing] + 1) / (count * (count - 1) + 3), 1)
        headship = (seen[_SEEN.as_head] + 0.3) / (count + 2)
        weights[at] = (
            rarity,
            rarity * loyalty * np.sqrt(headship) * ((count + 1) / (count + 4)) ** 2,
        )
    return weights


@kernel
def counts_in(words: np.ndarray, leaves: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How often each word is seen in the category beside it."""
    seen = np.empty(len(words), np.float32)
    for at in range(len(words)):
        seen[at] = counts[mixed(words[at] + leaves[at]) & (len(counts) - 1), _SEEN.in_category]
    return seen
