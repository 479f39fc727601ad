"""Words compared by their letters, so that cut, inflected and joined ones count."""

import numpy as np

from recsys.api import Candidates, OfferHistory, OfferQueries, Ragged, Scorer, terms_of
from recsys_plugins.shared.wording.alignments import aligned
from recsys_plugins.shared.wording.letters import (
    FEATURES,
    IN_NAMES,
    IN_OFFERS,
    RARITY,
    letter_features,
)

_MOST_TEXTS = 200_000  # of each kind, that are counted
_PULL = 200  # offers; with fewer, words are taken to be as common in offers as in names


class Spelling(Scorer[OfferQueries, OfferHistory]):
    """What is left of each side once the other's letters are taken, and whether it tells much.

    A word that offers use far more than names do is a seller's, and tells little. That takes no
    labels, so unlabelled offers teach it too.
    """

    name = "spelling"
    pipelines = ("matching",)
    features = FEATURES
    saved = ("shares",)

    def setup(self) -> None:
        self.shares = np.ones((1, 3), np.float32)  # by a word's low bits
        self._in_names = np.zeros(0)

    def fit(self, history: OfferHistory) -> None:
        names = self.catalog.texts.take(slice(0, None, 1 + len(self.catalog) // _MOST_TEXTS))
        if not len(self._in_names):
            buckets = 1 << int(np.clip(9 + np.log2(names.size + 1) / 1.8, 12, 19))
            self._in_names = _counts(names, buckets)
        offers = history.all_texts
        in_names, in_offers = self._in_names, _counts(offers, len(self._in_names))
        self.shares = np.empty((len(in_names), 3), np.float32)
        self.shares[:, IN_NAMES] = usual = (in_names + 1) / (names.size + 1)
        pull = _PULL * usual + offers.size / (names.size + 1)
        self.shares[:, IN_OFFERS] = (in_offers + pull) / (offers.size + _PULL)
        texts = names.size + offers.size + 2
        self.shares[:, RARITY] = 1 - np.log1p(in_names + in_offers) / np.log(texts)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        alignments = aligned(queries, candidates, self.catalog)
        return letter_features(
            *candidates, alignments, queries.texts, self.catalog.texts, self.shares
        )


def _counts(texts: Ragged, buckets: int) -> np.ndarray:
    return np.bincount(terms_of(texts, grams=False).values & buckets - 1, minlength=buckets)
