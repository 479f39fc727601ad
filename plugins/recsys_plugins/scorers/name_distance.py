"""Levenshtein distance between names, with popularity: a cheap way to cut candidates to a cap."""

import numpy as np
from pydantic import NonNegativeFloat
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from recsys import api
from recsys.api import Candidates, ReplacementQueries, Scorer, decoded


class NameDistance(Scorer[ReplacementQueries]):
    """`closeness` is 1 for equal names. `worth` adds popularity to it."""

    name = "name-distance"
    pipelines = ("replacement",)
    features = ("worth", "closeness")

    class Options(api.Options):
        popularity_weight: NonNegativeFloat = 0.1  # for each factor of e

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        texts = self.catalog.texts
        sources = decoded(texts.take(queries.sources))
        wanted = [sources[query] for query in candidates.owners.tolist()]
        names = decoded(texts.take(candidates.items))
        closeness = cpdist(wanted, names, scorer=Levenshtein.normalized_similarity)
        closeness *= texts.take(candidates.items).lengths > 0  # two blank names are no evidence
        popularity = np.log1p(self.catalog.popularity[candidates.items].clip(0))
        return np.column_stack([closeness + self.options.popularity_weight * popularity, closeness])
