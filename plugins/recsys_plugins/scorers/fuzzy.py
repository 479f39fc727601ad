"""Edit-distance likeness of an offer's title and a product's name."""

import numpy as np
from rapidfuzz import fuzz, process

from recsys.api import Candidates, Scorer
from recsys.matching.queries import OfferQueries
from recsys.text.normalise import decoded


class Fuzzy(Scorer):
    """rapidfuzz's plain and token-set ratios of the normalised texts."""

    name = "fuzzy"
    pipelines = ("matching",)
    features = ("ratio", "token_set")

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        asked, named = (
            queries.texts.take(candidates.owners),
            self.catalog.texts.take(candidates.items),
        )
        titles, names = decoded(asked), decoded(named)
        scorers = (fuzz.ratio, fuzz.token_set_ratio)
        ratios = np.column_stack([process.cpdist(titles, names, scorer=each) for each in scorers])
        ratios[(asked.lengths == 0) | (named.lengths == 0)] = np.nan  # blank is no evidence
        return ratios / 100
