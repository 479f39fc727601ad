"""A network from a partial set and its context to the logits of the next item."""

import numpy as np
import polars as pl
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys import api
from recsys.api import (
    Encoder,
    Network,
    Pooler,
    Ragged,
    SetHistory,
    SetQueries,
    grown,
    kernel,
    put,
    row_of,
)
from recsys_plugins.shared.hashed_features import embedding_sums, hashed_features, sum_scales

_BUCKETS = 1 << 22
_NOT_ATTRIBUTES = {"product_id", "name", "brand", "category", "price", "description", "popularity"}
_PADDED_ITEMS = 1 << 16  # the most in one call of the network
_LEAST_SETS = 5  # with a value of a context column, for it to get a vector


class SetNetwork(Encoder[SetQueries, SetHistory]):
    """Pools a set's vectors. A product's comes from its id, name, category and attributes."""

    name = "set-network"
    pipelines = ("selection",)
    saved = (
        "network",
        "attributes",
        "vocabulary",
        "tokens",
        "own",
        "new_bias",
        "context_values",
        "context_vectors",
    )
    derived = ("feature_ids",)

    class Options(api.Options):
        pooler: str = "root-n"
        width: int = Field(64, ge=2, le=1024)
        hidden: PositiveInt = 128  # the width of both hidden layers
        skip: bool = True  # a linear path around them
        set_size: bool = True  # tell them how many items the set has
        tokens: bool = True  # False leaves only ids, and nothing for a new product
        context: bool = True  # use the columns that help on held-back sets
        dropout: float = Field(0.1, ge=0, lt=1)
        id_dropout: float = Field(0.1, ge=0, lt=1)
        half_life: PositiveFloat | None = None  # days; ageing would blur the seasons
        negatives: PositiveInt = 1024  # the softmax is sampled above twice as many products
        learning_rate: PositiveFloat = 0.01
        weight_decay: NonNegativeFloat = 0.1
        epochs: PositiveFloat = 12.0
        steps: tuple[PositiveInt, PositiveInt] = (350, 2000)  # the fewest and most, whatever epochs
        batch_sets: PositiveInt = 256

    def setup(self) -> None:
        self.pooler: Pooler = self.context.plugin(self.options.pooler, Pooler)
        self.network = Network()
        self.attributes: list[str] = []  # the products' columns that give tokens
        self.feature_ids = Ragged.empty()
        self.vocabulary = np.zeros(0, np.int32)  # the sorted buckets that have a row of `tokens`
        self.tokens = self.own = self.vectors = np.zeros((0, self.options.width + 1), np.float32)
        self.new_bias = 0.0
        self.context_values: dict[str, dict[str, int]] = {}  # rows of `context_vectors`
        self.context_vectors = np.zeros((1, self.options.width), np.float32)
        # As chosen on held-back sets: how long to train, and each column of context's strength.
        self._share, self._columns = 1.0, dict[str, float]()

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if not self.feature_ids.size and not self.network:
            others = (name for name in products.columns if name not in _NOT_ATTRIBUTES)
            self.attributes = [name for name in others if _is_attribute(products[name])]
        bands = np.round(1.5 * np.log2(1 + 100 * self.catalog.prices[rows])) + 1
        products = products.with_columns(price=pl.Series(bands).fill_nan(None))
        columns = ["price", *self.attributes]
        feature_ids = hashed_features(self.catalog, rows, products, _BUCKETS, columns=columns)
        self.feature_ids = self.feature_ids.put(rows, feature_ids)
        if self.network:
            known = len(self.own)
            self.own = grown(self.own, len(self.catalog))
            self.own[known:, -1] = self.new_bias
            self.vectors = put(self.vectors, rows, self._vectors_of(rows))

    def fit(self, history: SetHistory) -> None:
        import torch

        from recsys_plugins.training.set_network import Head, SetModel
        from recsys_plugins.training.set_training import Trainer

        options, seed, later = self.options, self.context.settings.seed, history.held_back
        if later is not None:
            self._share, self._columns = (
                1.0,
                dict.fromkeys(history.context_columns * options.context, 1.0),
            )
        everything = np.arange(len(self.catalog))
        counts = np.bincount(history.items.values, minlength=len(everything))
        buckets, holders = np.unique(
            self.feature_ids.take(counts > 0).packed().values, return_counts=True
        )
        self.vocabulary = buckets[(holders > 1) & options.tokens]
        sizes = (len(self.vocabulary), self._number_context(history))

        torch.manual_seed(seed)
        longest = int(history.short_sets[0].lengths.max()) - 1
        head = Head(self.pooler.module(options.width), options, longest)
        model = SetModel(head, counts, self._known_tokens(everything), sizes, options)
        trainer = Trainer(model, history, self._context_rows(history), options, seed)
        judged = [] if later is None else trainer.judged(later, self._context_rows(later))
        self._share = trainer.train(self._share, judged)
        if later is not None:
            columns = [list(rows.values()) for rows in self.context_values.values()]
            found = zip(self._columns, trainer.context_strengths(judged, columns), strict=True)
            self._columns = {name: strength for name, strength in found if strength}
        elif ignored := [name for name in history.context_columns if name not in self._columns]:
            history.notes.append(f"context that the set network does without: {', '.join(ignored)}")

        with torch.no_grad():
            model = model.cpu().eval()
            self.own = model.own_vectors(everything).numpy()
            self.tokens = model.tokens.detach().numpy()
            self.context_vectors = model.contexts.detach().numpy()
        if later is None:
            for column, strength in self._columns.items():
                self.context_vectors[list(self.context_values[column].values())] *= strength
        self.own[:, -1] += trainer.final_prior
        self.new_bias = trainer.new_bias
        examples = {
            "items": torch.zeros(2, 3, options.width),
            "mask": torch.ones(2, 3),
            "context": torch.zeros(2, options.width),
        }
        self.network = Network.export(head, examples, {"items": [0, 1], "mask": [0, 1]})
        self.restored()

    def restored(self) -> None:
        self.vectors = self._vectors_of(np.arange(len(self.own)))

    def encode(self, queries: SetQueries) -> np.ndarray:
        context = np.zeros((len(queries), self.options.width), np.float32)
        for column, rows in self.context_values.items():
            for query, given in enumerate(queries.contexts):
                if row := rows.get(given.get(column, "")):
                    context[query] += self.context_vectors[row]
        return self._encode(queries.items, context)

    def _encode(self, sets: Ragged, context: np.ndarray) -> np.ndarray:
        if len(context) > 1 and len(context) * sets.lengths.max() > _PADDED_ITEMS:
            halves = (slice(len(context) // 2), slice(len(context) // 2, None))
            return np.vstack([self._encode(sets.take(half), context[half]) for half in halves])
        items, mask = _padded(sets, self.vectors)
        return self.network(items=items, mask=mask, context=context)

    def _vectors_of(self, rows: np.ndarray) -> np.ndarray:
        feature_ids = self._known_tokens(rows)
        return self.own[rows] + embedding_sums(feature_ids, self.tokens) * sum_scales(feature_ids)

    def _known_tokens(self, rows: np.ndarray) -> Ragged:
        feature_ids = self.feature_ids.take(rows).packed()
        places = np.searchsorted(self.vocabulary, feature_ids.values).astype(np.int32)
        known = np.append(self.vocabulary, -1)[places] == feature_ids.values
        before = api.offsets_of(known)
        return Ragged(before[feature_ids.starts], before[feature_ids.ends], places[known])

    def _number_context(self, history: SetHistory) -> int:
        """Give each common value of the context a row, from 1. Returns how many have one."""
        self.context_values, count = {}, 0
        for column in self._columns:
            counts = history.heads[column].drop_nulls().alias("value").value_counts()
            values = sorted(counts.filter(pl.col("count") >= _LEAST_SETS)["value"])
            self.context_values[column] = {value: count + at for at, value in enumerate(values, 1)}
            count += len(values)
        return count

    def _context_rows(self, history: SetHistory) -> np.ndarray:
        rows = np.zeros((len(history), len(self._columns)), np.int64)
        for at, (column, values) in enumerate(self.context_values.items()):
            rows[:, at] = [values.get(value, 0) for value in history.heads[column].to_list()]
        return rows


def _is_attribute(column: pl.Series) -> bool:
    """Whether products share its values, as they do a colour and not a barcode."""
    return column.count() > 0 and 1 < column.n_unique() <= column.count() / 2 + 1


@kernel
def _padded(sets: Ragged, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    longest = 1
    for query in range(len(sets.starts)):
        longest = max(longest, sets.ends[query] - sets.starts[query])
    items = np.zeros((len(sets.starts), longest, vectors.shape[1] - 1), np.float32)
    mask = np.zeros((len(sets.starts), longest), np.float32)
    for query in range(len(sets.starts)):
        for place, item in enumerate(row_of(sets, query)):
            mask[query, place] = 1
            for column in range(items.shape[2]):
                items[query, place, column] = vectors[item, column]
    return items, mask
