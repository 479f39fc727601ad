"""What this client approves of, whatever is being replaced."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import ReplacementQueries
from recsys_plugins.shared.tastes import Tastes


class ClientApprovals(Tastes):
    """The client's own earlier approvals and refusals."""

    name = "client-approvals"
    column = "client_id"

    def parties(self, queries: ReplacementQueries) -> np.ndarray:
        return queries.clients

    def forget(self, client_ids: Sequence[str]) -> None:
        self.erase(self.context.names.codes(client_ids))

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        if features["product_lift"] < 0:
            return ["you have refused it before"]
        if features["product_approvals"] > 0:
            return ["you have approved it before"]
        return ["a brand that you have approved"] if features["brand_lift"] > 0.1 else []
