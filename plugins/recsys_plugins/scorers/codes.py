"""Agreement of model codes and quantities."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import (
    Candidates,
    OfferQueries,
    Ragged,
    Scorer,
    column_numbers,
    compare_quantities,
    kernel,
    row_of,
)
from recsys_plugins.shared.wording.codes import BEST, FINDINGS, MIXED, find_codes

_FINDINGS = ("count", "mixed", "best", "worst", "longest", "near_miss", "tail", "head", "digits")


class Codes(Scorer[OfferQueries]):
    """Whether each side has the other's model codes, and whether their sizes and counts agree."""

    name = "codes"
    pipelines = ("matching",)
    features = (
        *(f"{side}_{finding}" for side in ("offer", "product") for finding in _FINDINGS),
        *("other_code", "same_quantity", "other_quantity"),
    )

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        offers = (queries.texts, queries.quantities)
        return _score(*candidates, *offers, self.catalog.texts, self.catalog.quantities)

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        reasons = {
            "same model code": features["product_longest"] and not features["other_code"],
            "another model code": features["other_code"],
            "same size": features["same_quantity"] and not features["other_quantity"],
            "another size or count": features["other_quantity"],
        }
        return [reason for reason, holds in reasons.items() if holds]


_COLUMNS = column_numbers(Codes.features)


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    texts: Ragged,
    quantities: Ragged,
    names: Ragged,
    name_quantities: Ragged,
) -> np.ndarray:
    features = np.empty((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(offsets) - 1):
        text, stated = row_of(texts, query), row_of(quantities, query)
        for position in range(offsets[query], offsets[query + 1]):
            item, row = items[position], features[position]
            offer = row[_COLUMNS.offer_count :][:FINDINGS]
            product = row[_COLUMNS.product_count :][:FINDINGS]
            find_codes(text, row_of(names, item), offer)
            find_codes(row_of(names, item), text, product)
            unfound = offer[BEST] < 1 and product[BEST] < 1
            row[_COLUMNS.other_code] = offer[MIXED] > 0 and product[MIXED] > 0 and unfound
            row[_COLUMNS.same_quantity], row[_COLUMNS.other_quantity] = compare_quantities(
                stated, row_of(name_quantities, item)
            )
    return features
