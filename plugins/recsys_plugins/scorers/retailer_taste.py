"""What a retailer's customers approve of, whatever is being replaced."""

import numpy as np

from recsys.api import ReplacementQueries
from recsys_plugins.shared.tastes import Tastes


class RetailerTaste(Tastes):
    """What this retailer's customers approve and refuse."""

    name = "retailer-taste"
    column = "retailer_id"

    def parties(self, queries: ReplacementQueries) -> np.ndarray:
        return queries.retailers
