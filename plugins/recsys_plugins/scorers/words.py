"""The words that each side lacks, and how much that matters."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys import api
from recsys.api import (
    Candidates,
    OfferHistory,
    OfferQueries,
    Ragged,
    Scorer,
    decoded,
    normalise_all,
    terms_of,
)
from recsys_plugins.retrievers.known_offers import KnownOffers
from recsys_plugins.shared.wording.alignments import aligned
from recsys_plugins.shared.wording.rates import WordRates
from recsys_plugins.shared.wording.word_features import FEATURES, word_features

_DESCRIPTION_LENGTH = 400  # characters that are read; their tokens fit in a piece set


class Words(Scorer[OfferQueries, OfferHistory]):
    """Words that one side lacks, weighted by rarity and by how seldom true matches lack them."""

    name = "words"
    pipelines = ("matching",)
    features = FEATURES
    saved = portable = ("rates",)
    derived = ("details",)

    class Options(api.Options):
        known_offers: str = "known-offers"  # gives each product's usual words

    def setup(self) -> None:
        self.known: KnownOffers = self.context.plugin(self.options.known_offers, KnownOffers)
        self.rates = WordRates()
        self.details = Ragged.empty()  # the tokens of each product's other columns

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.rates.add_names(self.catalog.texts.take(rows[rows >= self.details.size]))  # once each
        self.details = self.details.put(rows, _product_details(products))

    def rebuild(self) -> None:
        self.rates.recount_names(self.catalog.texts)
        self.details = _product_details(self.catalog.table)

    def fit(self, history: OfferHistory) -> None:
        matches = np.flatnonzero(history.products >= 0)
        names = self.catalog.texts.take(history.products[matches])
        self.rates.learn(history.queries(matches).texts, names)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        columns = (queries.offers["mpn"], queries.offers["description"])
        details = _details(*columns) if any(map(any, columns)) else queries.items
        return word_features(
            *candidates,
            aligned(queries, candidates, self.catalog),
            details,
            self.details,
            self.known.profiles,
            self.known.nearest_nones(queries),
            self.known.texts,
            self.rates.counts,
            self.rates.general,
        )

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


def _product_details(products: pl.DataFrame) -> Ragged:
    return _details(*(products[name].to_list() for name in ("mpn", "category", "description")))


def _details(*columns: Sequence[str | None]) -> Ragged:
    joined = (" ".join(filter(None, cells)) for cells in zip(*columns, strict=True))
    return terms_of(normalise_all(text[:_DESCRIPTION_LENGTH] for text in joined), grams=False)
