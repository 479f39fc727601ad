"""Comparing listings with each other, by what a bundle has learned of offers and products."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recsys.bundle import state
from recsys.bundle.manifest import Manifest
from recsys.catalog.products import Catalog
from recsys.compute.arrays import Ragged, offsets_of
from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Candidates, Ranking
from recsys.engine.stored import State
from recsys.matching.history import OfferHistory
from recsys.matching.queries import OFFER_SCHEMA, OfferQueries, columns_of_table
from recsys.matching.task import Matching
from recsys.model import Model

_BATCH = 500  # listings


class Comparisons(NamedTuple):
    """A row for each ordered pair: the first as an offer, against the second as a product."""

    firsts: np.ndarray
    seconds: np.ndarray
    probabilities: np.ndarray
    outcomes: np.ndarray  # positions in `Decider.outcomes`
    vetoed: np.ndarray
    conflicting: np.ndarray  # by a veto that is not among the weak ones


class Comparer:
    """Compares a matching pipeline's products with each other, while no live change runs."""

    def __init__(self, task: Matching) -> None:
        self.task, self.size = task, len(task.catalog)
        features, vetoes = task.engine.feature_names, task.decider.vetoes
        self._vetoes = [features.index(name) for name in vetoes]
        self._is_firm = np.array([name not in task.settings.weak_vetoes for name in vetoes], bool)

    def queries(self, rows: np.ndarray) -> OfferQueries:
        """Some products as offers, none of which may find itself."""
        offers = self.task.catalog.table[rows].with_columns(title="name", offer_id="product_id")
        missing = [name for name in OFFER_SCHEMA if name not in offers.columns]
        offers = offers.with_columns(pl.lit(None, OFFER_SCHEMA[n]).alias(n) for n in missing)
        queries = self.task.queries(columns_of_table(offers))
        queries.excluded = Ragged.from_offsets(np.arange(len(rows) + 1), rows.astype(np.int32))
        return queries

    def neighbours(self, least: float) -> Comparisons:
        """Each product against those that retrieval finds, if it has at least this probability."""
        rows = np.flatnonzero(self.task.catalog.alive)
        return self._compare(rows, lambda queries, _: self.task.engine.propose(queries), least)

    def against(self, others: Ragged) -> Comparisons:
        """Each product against its row of `others`."""

        def listed(queries: OfferQueries, rows: np.ndarray) -> Candidates:
            own = others.take(rows).packed()
            candidates = Candidates(offsets_of(own.lengths), own.values.astype(np.int32))
            return candidates.where(candidates.items != rows[candidates.owners])

        return self._compare(np.flatnonzero(others.lengths), listed, 0.0)

    def _compare(
        self,
        rows: np.ndarray,
        propose: Callable[[OfferQueries, np.ndarray], Candidates],
        least: float,
    ) -> Comparisons:
        engine = self.task.engine

        def compare(batch: np.ndarray) -> list[np.ndarray]:
            queries = self.queries(batch)
            candidates = propose(queries, batch)
            features = engine.describe(queries, candidates)
            # Each pair is judged alone, because any number of listings may be of one product.
            alone = Candidates(np.arange(len(candidates.items) + 1), candidates.items)
            ranking = Ranking(alone, features, engine.predict(alone, features), "")
            outcomes, _, probabilities = self.task.decider.decide(ranking, given=True)
            vetoes = features.values[:, self._vetoes] > 0
            pairs = (batch[candidates.owners].astype(np.int32), candidates.items)
            verdicts = (vetoes.any(axis=1), vetoes[:, self._is_firm].any(axis=1))
            columns: tuple[Any, ...] = (*pairs, probabilities, outcomes, *verdicts)
            return [column[probabilities >= least] for column in columns]

        batches = np.array_split(rows, len(rows) // _BATCH + 1)
        parts = track(in_parallel(compare, batches), "Comparing")
        return Comparisons(*map(np.concatenate, zip(*parts, strict=True)))


def both_ways(compared: Comparisons) -> tuple[Comparisons, Comparisons]:
    """Each pair with its lower row first, and its reverse, which must be among them too."""
    firsts, seconds = compared.firsts, compared.seconds
    order = np.lexsort((firsts > seconds, np.maximum(firsts, seconds), np.minimum(firsts, seconds)))
    forth, back = (Comparisons(*(each[order[way::2]] for each in compared)) for way in (0, 1))
    return forth, back


def matching_over(model: Model, products: pl.DataFrame) -> Matching:
    """The model's matching with another catalog, and without its rules and verdicts."""
    trained, manifest = model.matching, model.manifest
    config: dict[str, Any] = deepcopy(manifest.config["matching"]) | {"rules": []}
    own = Manifest({"matching": config}, features={"matching": manifest.features["matching"]})
    catalog = Catalog.of(products, model.catalog.vocabulary)
    task = Model(own, catalog, model.registry).matching
    no_labels = pl.DataFrame(schema=OFFER_SCHEMA | {"product": pl.Int32(), "guessed": pl.Boolean()})
    with model.lock:
        _carry(trained, task, ("names", "decider"))
        for original, plugin in zip(trained.engine.plugins, task.engine.plugins, strict=True):
            is_ensembler = plugin is task.engine.ensembler
            _carry(original, plugin, plugin.saved if is_ensembler else plugin.portable)
    history = OfferHistory(no_labels, names=task.names, reader=catalog.reader)
    for plugin in task.engine.plugins:
        task.engine.call(plugin, plugin.index, np.arange(len(catalog)), catalog.table)
        if plugin is not task.engine.ensembler and not plugin.portable:
            task.engine.call(plugin, plugin.fit, history)
    return task


def _carry(original: object, copy: object, names: Sequence[str]) -> None:
    for name, value in deepcopy(State.of(original, names)).items():
        if isinstance(value, State):
            state.restore(getattr(copy, name), value)
        else:
            setattr(copy, name, value)
    if names and hasattr(copy, "restored"):
        copy.restored()
