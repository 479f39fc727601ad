"""Asking a plugin as the engine would, and comparing what it says."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from recsys.engine.batches import Features
from recsys.engine.kinds import Encoder, Ensembler, Filter, Plugin, Retriever, Scorer
from recsys.model import Model
from recsys.testing.samples import Batch

Answers = list[np.ndarray]  # one for each query
_PROPOSALS = 10


def answers(model: Model, plugin: Plugin, kind: str, batch: Batch) -> Answers:
    """What a plugin says as one of its kinds. A retriever lists rows; the rest judge candidates."""
    engine = model.tasks[plugin.context.pipeline].engine
    batch = batch.take(range(len(batch.queries)))  # without what earlier calls kept
    queries, (offsets, items) = batch.queries, batch.candidates
    match plugin, kind:
        case Retriever(), "retriever":
            offsets, said = engine.retrieve(plugin, queries, _PROPOSALS)
        case Scorer(), "scorer":
            columns = plugin.score(queries, batch.candidates)
            said = shaped(columns, (len(items), len(plugin.features)), "`score`").astype(float)
        case Filter(), "filter":
            said = engine.passes(plugin, queries, batch.candidates)
        case Ensembler(), "ensembler":
            said = shaped(
                plugin.predict(batch.candidates, batch.features), items.shape, "`predict`"
            )
            require(((said >= 0) & (said <= 1)).all(), "its probabilities are not all from 0 to 1")
        case Encoder(), "encoder":
            said = _dot_products(plugin, batch)
    return [said[start:end] for start, end in pairwise(offsets)]


def require_reasons(scorer: Scorer, batch: Batch) -> None:
    """Have a scorer explain every candidate, from the features that it knows."""
    queries, candidates = batch.queries, batch.candidates
    features = Features(tuple(scorer.features), scorer.score(queries, candidates))
    pairs = zip(candidates.owners.tolist(), candidates.items.tolist(), strict=True)
    for position, (query, item) in enumerate(pairs):
        if known := features.of(position):
            reasons = scorer.explain(queries, query, item, known)
            is_list = isinstance(reasons, Sequence) and not isinstance(reasons, str)
            are_texts = is_list and all(isinstance(each, str) for each in reasons)
            require(are_texts, f"`explain` must give a list of texts, not {reasons!r}")


def _dot_products(encoder: Encoder, batch: Batch) -> np.ndarray:
    width = encoder.vectors.shape[1]
    vectors = shaped(encoder.vectors, (len(encoder.catalog), width), "`vectors`")
    encoded = shaped(encoder.encode(batch.queries), (len(batch.queries), width), "`encode`")
    for array in (encoded, vectors):
        require(array.dtype == np.float32, f"vectors must be float32, not {array.dtype}")
        require(np.isfinite(array).all(), "vectors must be finite")
    return (encoded[batch.candidates.owners] * vectors[batch.candidates.items]).sum(axis=1)


def shaped(array: np.ndarray, shape: tuple[int, ...], what: str) -> np.ndarray:
    require(isinstance(array, np.ndarray), f"{what} must give a numpy array")
    require(array.shape == shape, f"{what} gives shape {array.shape}, not {shape}")
    return array


def require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def require_same(first: Iterable[np.ndarray], second: Iterable[np.ndarray], change: str) -> None:
    """Equal but for rounding, which differs between a matrix product and a vector's."""
    for query, (before, after) in enumerate(zip(first, second, strict=True)):
        where = f"{change}, the answer to query {query}"
        require(before.shape == after.shape, f"{where} has shape {after.shape}, not {before.shape}")
        tolerance = 1e-3 if before.dtype.kind == "f" else 0
        same = np.isclose(before, after, tolerance, tolerance / 10, equal_nan=True)
        for place in np.argwhere(~same)[:1].tolist():
            changed = f"from {before[tuple(place)]} to {after[tuple(place)]}"
            raise AssertionError(f"{where} changes at {place} {changed}")
