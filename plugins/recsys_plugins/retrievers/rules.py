"""Association rules between pairs of products."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import SetHistory
from recsys_plugins.shared.linked_products import LinkedProducts


class AssociationRules(LinkedProducts):
    """The confidence of "who takes this takes that": summed over a set's items, and at its best."""

    name = "rules"
    reason = "often chosen with"

    class Options(api.Options):
        smoothing: PositiveFloat = 5.0  # sets added to the denominator, against rare flukes
        links: PositiveInt = 128  # kept for each product
        half_life: PositiveFloat | None = 45.0  # days
        size_discount: NonNegativeFloat = 1.0  # a set weighs its size to the minus this

    def fit(self, history: SetHistory) -> None:
        from recsys_plugins.training.pairs import co_counts, confidences

        options = self.options
        counts = co_counts(history, len(self.catalog), options.half_life, options.size_discount)
        self.links, self.weights = confidences(counts, options.smoothing, options.links)
