"""A sparse linear model of each product from the others in its set."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import SetHistory
from recsys_plugins.shared.linked_products import LinkedProducts


class ItemToItem(LinkedProducts):
    """EASE, solved in blocks and kept sparse. Products that exclude each other weigh below zero."""

    name = "item-to-item"
    reason = "goes with"

    class Options(api.Options):
        penalty: PositiveFloat = 50.0  # on the squares of the weights
        links: PositiveInt = 256  # kept for each product
        block: int = Field(4096, ge=8)  # the most products solved at once
        half_life: PositiveFloat | None = 120.0  # days
        size_discount: NonNegativeFloat = 0.5  # a set weighs its size to the minus this

    def fit(self, history: SetHistory) -> None:
        from recsys_plugins.training.pairs import co_counts, ease

        options = self.options
        counts = co_counts(history, len(self.catalog), options.half_life, options.size_discount)
        self.links, self.weights = ease(counts, options.penalty, options.block, options.links)
