"""An inverted index over hashed terms, scored by IDF-weighted cosine.

A search reads the rarest terms' postings until a budget is spent, then scores the best documents
exactly. Its cost is therefore about the same for any number of documents.
"""

import numpy as np

from recsys.api import (
    Candidates,
    Ragged,
    ReadWriteLock,
    best_positions,
    kernel,
    put,
    row_of,
    scratch,
)

_FOLD_ABOVE = 512  # changed documents, which every search scores exactly until they are folded in
_PARTIAL = 0.3  # of `within`: partial scores are rough, so more of them go on to be scored exactly
# Partial sums are kept by a document's low bits, so that they stay in the processor's cache. In a
# larger index the first document to reach a slot keeps it, and the rarest terms are read first.
_SLOTS = 1 << 17
COSINE, QUERY_COVERED, DOCUMENT_COVERED = range(3)


class LexicalIndex:
    """Documents are rows of distinct terms, from `terms_of`. The first ones fix the weights."""

    saved = ("terms", "weights", "norms", "offsets", "postings", "changes")

    def __init__(self) -> None:
        self.terms = Ragged.empty()
        self.weights = np.ones(1, np.float32)  # squared IDF, by a term's low bits
        self.norms = np.zeros(0, np.float32)
        self.offsets = np.zeros(2, np.int64)
        self.postings = np.zeros(0, np.int32)
        self._keep_recent(np.zeros(0, np.int32))

    def restored(self) -> None:
        """Make what is not stored."""
        self._keep_recent(self.changes)

    def build(self, terms: Ragged) -> None:
        """Start afresh with these documents."""
        # Few documents have mostly distinct terms, which need more buckets each than many do.
        bits = np.log2(len(terms.values) + 1)
        buckets = 1 << int(np.clip(max(min(bits + 2, 17), bits - 2), 15, 22))
        self.terms = terms
        self.offsets, self.postings = _invert(terms, buckets)
        rarity = 1 + np.log((1 + terms.size) / (1 + np.diff(self.offsets)))
        self.weights = np.square(rarity).astype(np.float32)
        self.norms = _norms(terms, self.weights)
        self._keep_recent(np.zeros(0, np.int32))

    def put(self, rows: np.ndarray, terms: Ragged) -> None:
        """Add or replace documents. Their old postings stay, and only waste a little work."""
        self.terms = self.terms.put(rows, terms)
        self.norms = put(self.norms, rows, _norms(terms, self.weights))
        self._keep_recent(np.concatenate([self.changes, rows.astype(np.int32)]))

    def fold(self, lock: ReadWriteLock) -> None:
        """Give changed documents postings, once they are many."""
        with lock:
            folded = len(self.changes)
            if folded <= _FOLD_ABOVE:
                return
            snapshot = Ragged(self.terms.starts.copy(), self.terms.ends.copy(), self.terms.values)
        offsets, postings = _invert(snapshot, len(self.weights))
        with lock.writing():
            self.offsets, self.postings = offsets, postings
            self._keep_recent(self.changes[folded:])

    def search(
        self,
        queries: Ragged,
        count: int,
        allowed: np.ndarray,
        excluded: Ragged,
        budget: int,
        within: float = 0.0,
    ) -> Candidates:
        """For each query's terms, the nearest allowed documents that share one, best first.

        Those that score no more than the share `within` of the best one are left out.
        """
        found = _search(
            (queries, excluded),
            (self.terms, self.weights, self.norms),
            (self.offsets, self.postings, self._recent),
            allowed,
            count,
            max(budget, 20 * count),
            within,
            scratch("term weights", len(self.weights)),
            scratch("document sums", _SLOTS),
        )
        return Candidates(*found)

    def similarity(self, queries: Ragged, candidates: Candidates) -> np.ndarray:
        """A row per candidate: the cosine, and the share of each side's weight that both have."""
        wanted = scratch("term weights", len(self.weights))
        documents = (self.terms, self.weights, self.norms)
        return _similarity(queries, candidates.offsets, candidates.items, documents, wanted)

    def _keep_recent(self, changes: np.ndarray) -> None:
        self.changes, self._recent = changes, np.unique(changes)


@kernel
def _invert(terms: Ragged, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(buckets + 1, np.int64)
    for row in range(len(terms.starts)):
        for term in row_of(terms, row):
            offsets[(term & (buckets - 1)) + 1] += 1
    offsets = np.cumsum(offsets)
    filled, postings = offsets.copy(), np.empty(offsets[-1], np.int32)
    for row in range(len(terms.starts)):
        for term in row_of(terms, row):
            postings[filled[term & (buckets - 1)]] = row
            filled[term & (buckets - 1)] += 1
    return offsets, postings


@kernel
def _weight_of(
    terms: np.ndarray, start: int, end: int, weights: np.ndarray, mask: int
) -> np.float32:
    total = np.float32(0)
    for position in range(start, end):
        term = terms[np.uint64(position)]
        if term < 0:  # never, but it keeps the compiler from vector gathers, which are slower
            break
        total += weights[np.uint64(term & mask)]
    return total


@kernel
def _norms(terms: Ragged, weights: np.ndarray) -> np.ndarray:
    norms = np.empty(len(terms.starts), np.float32)
    for row in range(len(norms)):
        total = _weight_of(
            terms.values, terms.starts[row], terms.ends[row], weights, len(weights) - 1
        )
        norms[row] = np.sqrt(np.maximum(total, 1))
    return norms


@kernel
def _similarity(
    queries: Ragged, offsets: np.ndarray, items: np.ndarray, documents: tuple, wanted: np.ndarray
) -> np.ndarray:
    (starts, ends, values), weights, norms = documents
    mask, columns = len(weights) - 1, np.empty((len(items), 3), np.float32)
    query_norms = _norms(queries, weights)
    for query in range(len(offsets) - 1):
        for term in row_of(queries, query):
            wanted[term & mask] = weights[term & mask]
        for position in range(offsets[query], offsets[query + 1]):
            item = items[position]
            shared = _weight_of(values, starts[item], ends[item], wanted, mask)
            columns[position, COSINE] = shared / (query_norms[query] * norms[item])
            columns[position, QUERY_COVERED] = shared / query_norms[query] ** 2
            columns[position, DOCUMENT_COVERED] = shared / norms[item] ** 2
        for term in row_of(queries, query):
            wanted[term & mask] = 0
    return columns


@kernel
def _search(
    asked: tuple,
    documents: tuple,
    inverted: tuple,
    allowed: np.ndarray,
    count: int,
    budget: int,
    within: float,
    wanted: np.ndarray,
    sums: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    (queries, excluded), ((starts, ends, values), weights, norms) = asked, documents
    offsets, postings, recent = inverted
    mask, size = len(weights) - 1, len(queries.starts)
    found_offsets, found = np.zeros(size + 1, np.int64), np.empty(size * count, np.int32)
    touched = np.empty(2 * budget + 1, np.int32)
    scores = np.empty(len(touched) + len(recent), np.float32)
    for query in range(size):
        buckets = row_of(queries, query) & mask
        for bucket in buckets:
            wanted[bucket] = weights[bucket]
        for item in row_of(excluded, query):
            sums[item % _SLOTS] = 1  # as if touched already, so it is never listed
        held = _gather(buckets, weights, offsets, postings, allowed, budget, sums, touched)
        for at in range(held):
            slot = np.uint64(touched[at] & (_SLOTS - 1))
            scores[at], sums[slot] = sums[slot], 0
        for item in row_of(excluded, query):
            sums[item % _SLOTS] = 0
        if within:
            held = _drop_hopeless(scores[:held], touched[:held], _PARTIAL * within)
        for at in range(held):
            scores[at] /= norms[np.uint64(touched[at])]
        shortlist = touched[best_positions(scores[:held], count + min(3 * count, 48))]
        if len(recent):
            shortlist = _with_recent(shortlist, recent, allowed, row_of(excluded, query))
        floor = 0.0
        for at, item in enumerate(shortlist):
            scores[at] = _weight_of(values, starts[item], ends[item], wanted, mask) / norms[item]
            floor = max(floor, within * scores[at])
        filled = found_offsets[query]
        for at in best_positions(scores[: len(shortlist)], count):
            found[filled] = shortlist[at]
            filled += scores[at] > floor
        found_offsets[query + 1] = filled
        for bucket in buckets:
            wanted[bucket] = 0
    return found_offsets, found[: found_offsets[-1]]


@kernel
def _with_recent(
    shortlist: np.ndarray, recent: np.ndarray, allowed: np.ndarray, excluded: np.ndarray
) -> np.ndarray:
    """A shortlist, and the allowed ones of the sorted documents that have no postings yet."""
    wanted = allowed[recent]
    for listed in (shortlist, excluded):
        for item in listed:
            at = np.searchsorted(recent, item)
            if at < len(recent) and recent[at] == item:
                wanted[at] = False
    return np.concatenate((shortlist, recent[wanted]))


@kernel
def _drop_hopeless(scores: np.ndarray, items: np.ndarray, share: float) -> int:
    """Move those with more than a share of the best score to the front, and count them."""
    best, kept = np.float32(0), 0
    for score in scores:
        best = max(best, score)
    floor = np.float32(share * best)
    for at, score in enumerate(scores):
        scores[kept], items[kept] = score, items[at]
        kept += score > floor
    return kept


@kernel
def _gather(
    buckets: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    postings: np.ndarray,
    allowed: np.ndarray,
    budget: int,
    sums: np.ndarray,
    touched: np.ndarray,
) -> int:
    """Add up the rarest terms' postings in `sums`, and list the documents in `touched`."""
    useful = read = held = 0
    rarity = np.empty(len(buckets), np.float32)  # as it is now: the weights date from training
    for at, bucket in enumerate(buckets):
        rarity[at] = offsets[bucket] - offsets[bucket + 1]
    for at in best_positions(rarity, len(buckets)):
        start, end, weight = offsets[buckets[at]], offsets[buckets[at] + 1], weights[buckets[at]]
        if useful >= budget or read >= 30 * budget:  # few are allowed on a small shelf
            break
        read += end - start
        for position in range(start, end):
            item = np.uint64(postings[np.uint64(position)])
            if allowed[item]:
                touched[np.uint64(held)] = item
                slot = item & np.uint64(_SLOTS - 1)
                held += sums[slot] == 0
                sums[slot] += weight
                useful += 1
                if useful == 2 * budget:
                    break
    return held
