"""queries -> retrievers -> union -> filters -> cap -> scorers -> ensembler."""

import logging
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from recsys.compute.kernels import kernel
from recsys.compute.progress import track
from recsys.engine.assembly import Assembly
from recsys.engine.batches import Candidates, Examples, Features, History, Queries, Ranking
from recsys.engine.fusion import first_kept, fuse, is_well_formed
from recsys.engine.kinds import Ensembler, Filter, Plugin, Retriever, Scorer
from recsys.errors import PluginError, RecsysError

Result = TypeVar("Result")
_log = logging.getLogger(__name__)


class Engine:
    """One pipeline's plugins, run in order. The caller holds the model's lock."""

    def __init__(self, context: Assembly) -> None:
        self.context = context
        self.settings = settings = context.settings
        plugin = context.plugin
        self.retrievers: list[Retriever] = [plugin(name, Retriever) for name in settings.retrievers]
        self.filters: list[Filter] = [plugin(name, Filter) for name in settings.filters]
        self.pruner: Scorer | None = plugin(settings.pruner, Scorer) if settings.pruner else None
        self.scorers: list[Scorer] = [plugin(name, Scorer) for name in settings.scorers]
        features = {scorer.label: list(scorer.features) for scorer in self.scorers}
        self.feature_names = _full_names(features)
        # A later release may have other features. The ensembler gets those that it learned from.
        self.learned_features = {
            label: features[label] if names is None else names
            for label, names in (context.learned_features or features).items()
        }
        context.feature_names = _full_names(self.learned_features)
        self.ensembler: Ensembler = plugin(settings.ensembler, Ensembler)
        self.on_stage: Callable[[str, float], None] | None = None  # gets a stage and its seconds

    @property
    def plugins(self) -> list[Plugin]:
        """Every plugin of the pipeline, each after those that it uses."""
        return list(self.context.plugins.values())

    def fit(self, history: History) -> None:
        """Have every plugin learn from these rows, in place of any earlier ones."""
        for plugin in track(self.plugins, f"Fitting {self.context.pipeline} plugins"):
            self.call(plugin, plugin.fit, history)

    def observe(self, history: History) -> None:
        """Give every plugin live feedback."""
        for plugin in self.plugins:
            self.call(plugin, plugin.observe, history)

    def learn(self, examples: Examples) -> np.ndarray:
        """Train the ensembler. Returns its held-out probabilities for the examples."""
        return self.call(self.ensembler, self.ensembler.learn, examples)

    def rank(
        self,
        queries: Queries,
        limit: int = 0,
        revise: Callable[[Candidates], Candidates] | None = None,
    ) -> Ranking:
        """Every stage in turn. The cap grows if it leaves too little to choose `limit` from.

        `revise` may change the candidates before they are scored.
        """
        failed: list[str] = []
        started = perf_counter()
        candidates = self.propose(queries, limit, failed)
        candidates = revise(candidates) if revise else candidates
        proposed = perf_counter()
        features = self.describe(queries, candidates, failed)
        described = perf_counter()
        probabilities = self.predict(candidates, features)
        if self.on_stage:
            self.on_stage("retrieve", proposed - started)
            self.on_stage("score", described - proposed)
            self.on_stage("ensemble", perf_counter() - described)
        fallback = f"answered without {', '.join(dict.fromkeys(failed))}" if failed else ""
        return Ranking(candidates, features, probabilities, fallback)

    def propose(
        self, queries: Queries, limit: int = 0, failed: list[str] | None = None
    ) -> Candidates:
        """The candidates to score: retrieved, merged, filtered and cut to the cap."""
        cap = max(self.settings.candidates, 2 * limit)
        proposals = [self.retrieve(each, queries, cap, failed) for each in self.retrievers]
        candidates = fuse(queries, proposals)
        keep = np.ones(len(candidates.items), bool)
        for rule in self.filters:
            keep &= self.passes(rule, queries, candidates)
        if self.pruner is None:
            return Candidates(*first_kept(*candidates, keep, cap))
        candidates = candidates.where(keep)
        worth = self._score(self.pruner, queries, candidates, failed)[:, 0]
        offsets, positions = candidates.best(np.nan_to_num(worth), cap)
        return Candidates(offsets, candidates.items[positions])

    def retrieve(
        self, retriever: Retriever, queries: Queries, cap: int, failed: list[str] | None = None
    ) -> Candidates:
        """One retriever's share of the cap."""
        count = ceil(cap * self.settings.shares.get(retriever.label, 1))
        try:
            return self.call(retriever, _checked_proposal, retriever, queries, count)
        except PluginError as error:
            self._degrade(retriever, error, failed)
            return Candidates(np.zeros(len(queries) + 1, np.int64), np.zeros(0, np.int32))

    def passes(self, rule: Filter, queries: Queries, candidates: Candidates) -> np.ndarray:
        """Whether one filter keeps each candidate."""
        keep = self.call(rule, rule.keep, queries, candidates)
        return _checked(rule, keep, (len(candidates.items),), bool)

    def describe(
        self, queries: Queries, candidates: Candidates, failed: list[str] | None = None
    ) -> Features:
        """Every scorer's features."""
        columns = [self._score(scorer, queries, candidates, failed) for scorer in self.scorers]
        return Features(self.feature_names, np.concatenate(columns, axis=1))

    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        """The ensembler's probabilities."""
        ensembler, inputs = self.ensembler, features.selected(self.context.feature_names)
        answer = self.call(ensembler, ensembler.predict, candidates, inputs)
        probabilities = _checked(ensembler, answer, (len(candidates.items),), np.float32)
        if not _are_probabilities(probabilities):
            raise PluginError(f"plugin {ensembler.label!r} returned values outside 0 to 1")
        return probabilities

    def explain(
        self, queries: Queries, query: int, item: int, facts: dict[str, float]
    ) -> list[str]:
        """The scorers' reasons for one candidate, whose features are `facts`."""
        reasons: list[str] = []
        for scorer in self.scorers:
            named = ((name, facts.get(f"{scorer.label}.{name}")) for name in scorer.features)
            own = {name: value for name, value in named if value is not None}
            if own:
                reasons += self.call(scorer, scorer.explain, queries, query, item, own)
        return reasons

    def call(self, plugin: Plugin, method: Callable[..., Result], *arguments: Any) -> Result:
        """Call into a plugin, and name it if it fails."""
        try:
            return method(*arguments)
        except RecsysError:
            raise
        except Exception as error:
            origin = self.context.origins[plugin.label].distribution
            problem = f"plugin {plugin.label!r} raised {type(error).__name__}. It is from {origin}."
            raise PluginError(problem) from error

    def _score(
        self, scorer: Scorer, queries: Queries, candidates: Candidates, failed: list[str] | None
    ) -> np.ndarray:
        shape = (len(candidates.items), len(scorer.features))
        try:
            columns = self.call(scorer, scorer.score, queries, candidates)
            return _checked(scorer, columns, shape, np.float32)
        except PluginError as error:
            self._degrade(scorer, error, failed)
            return np.full(shape, np.nan, np.float32)

    def _degrade(self, plugin: Plugin, error: PluginError, failed: list[str] | None) -> None:
        """Go on without an optional stage, where the caller can say so. Otherwise fail."""
        if failed is None or plugin.label not in self.settings.optional:
            raise error
        _log.warning("%s", error)
        failed.append(plugin.label)


def _full_names(features: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    return tuple(f"{label}.{name}" for label, names in features.items() for name in names)


def _checked_proposal(retriever: Retriever, queries: Queries, count: int) -> Candidates:
    offsets, items = retriever.retrieve(queries, count)
    offsets, items = np.asarray(offsets, np.int64), np.asarray(items, np.int32)
    if not is_well_formed(offsets, items, len(queries), len(queries.shelf.allowed)):
        problem = "must return a list of catalog rows for each query"
        raise PluginError(f"plugin {retriever.label!r} {problem}")
    return Candidates(offsets, items)


@kernel
def _are_probabilities(values: np.ndarray) -> bool:
    inside = True
    for value in values:
        inside &= 0 <= value <= 1
    return inside


def _checked(plugin: Plugin, answer: Any, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    if not isinstance(answer, np.ndarray) or answer.dtype.kind not in "biuf":
        raise PluginError(f"plugin {plugin.label!r} must return a numpy array of numbers")
    if answer.shape != shape:
        raise PluginError(f"plugin {plugin.label!r} returned shape {answer.shape}, not {shape}")
    return answer.astype(dtype, copy=False)
