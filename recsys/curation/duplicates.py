"""The products that a catalog probably lists twice."""

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from recsys.compute.arrays import Ragged
from recsys.curation.comparing import Comparer, both_ways
from recsys.engine.batches import Candidates
from recsys.model import Model

_LIKELY = 0.9  # each way round
_BATCH = 1000


def duplicates(model: Model) -> pl.DataFrame:
    """A row for each pair of products that are probably one, the likeliest first.

    Each of the two, were it an offer, would fit the other with no veto. `probability` is the lower
    of the two chances of that. It ranks the pairs, but overstates: most of a catalog is distinct.
    """
    task = model.matching
    with model.paused(), threadpool_limits(1):
        comparer = Comparer(task)
        near = comparer.neighbours(least=_LIKELY)
        found = np.column_stack(near[:2])[~near.vetoed]
        found = np.unique(np.vstack([found, found[:, ::-1]]), axis=0)
        others = Ragged.from_groups(found[:, 0], found[:, 1], comparer.size)
        forth, back = both_ways(comparer.against(others))
        probabilities = np.minimum(forth.probabilities, back.probabilities)
        kept = np.flatnonzero((probabilities >= _LIKELY) & ~forth.vetoed & ~back.vetoed)
        kept = kept[np.argsort(-probabilities[kept], kind="stable")]
        firsts, seconds = forth.firsts[kept], forth.seconds[kept]
        reasons = [
            reason
            for start in range(0, len(kept), _BATCH)
            for reason in _reasons(comparer, firsts[start:][:_BATCH], seconds[start:][:_BATCH])
        ]
        products = task.catalog.table.select("product_id", "name")
    copies = products[seconds].rename({"product_id": "duplicate_id", "name": "duplicate_name"})
    return (
        products[firsts]
        .hstack(copies)
        .with_columns(
            probability=probabilities[kept].astype(float),
            reason=pl.Series(reasons, dtype=pl.String),
        )
    )


def _reasons(comparer: Comparer, firsts: np.ndarray, seconds: np.ndarray) -> list[str]:
    """What the scorers say of each pair, with the first in the place of an offer."""
    engine, queries = comparer.task.engine, comparer.queries(firsts)
    features = engine.describe(queries, Candidates(np.arange(len(firsts) + 1), seconds))
    said = (
        engine.explain(queries, pair, item, features.of(pair))
        for pair, item in enumerate(seconds.tolist())
    )
    return ["; ".join(each).replace("the offer", "the first") or "similar names" for each in said]
