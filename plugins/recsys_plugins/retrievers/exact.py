"""An encoder's nearest products, by scoring them all."""

from recsys import api
from recsys.api import Candidates, Encoder, Queries, Retriever
from recsys_plugins.shared.indexes.vectors import exact_search


class Exact(Retriever):
    """An encoder's nearest products, by scoring every one on the shelf."""

    name = "exact"

    class Options(api.Options):
        encoder: str

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)

    def retrieve(self, queries: Queries, count: int) -> Candidates:
        vectors, encoded = self.encoder.vectors, self.encoder.encoded(queries)
        return exact_search(vectors, encoded, count, queries.shelf.allowed, queries.excluded)
