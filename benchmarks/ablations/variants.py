"""One training, then the same questions to the pipeline without each of its plugins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import recsys
from benchmarks.ablations.slices import Slice
from recsys import api
from recsys.api import Candidates, Ensembler, Examples, Features

SEEDS = (0, 1, 2)
Variant = tuple[str, np.ndarray]  # what was changed, and the outcomes

# Fewer examples than the default, since the ensembler is trained a dozen times.
_CHEAPER: dict[str, dict[str, Any]] = {
    "matching": {},
    "replacement": {"most_examples": 6000},
    "selection": {"examples": 8000},
}


class Retrainable(Ensembler):
    """The default ensembler, which keeps its examples to learn again without some scorers."""

    name = "retrainable"

    def setup(self) -> None:
        self.inner: Ensembler = self.context.plugin("listwise", Ensembler)
        self.hidden = np.zeros(len(self.context.feature_names), bool)

    def learn(self, examples: Examples) -> np.ndarray:
        self.examples = examples
        probabilities = self.inner.learn(examples)
        self.calibrated = self.inner.calibrated
        return probabilities

    def retrain(self, without: Collection[str] = (), seed: int = 0) -> None:
        """Their features become unknown, so the network starts from the same weights."""
        names = self.context.feature_names
        self.hidden = np.array([name.partition(".")[0] in without for name in names])
        self.context.settings.seed = seed
        features = self._masked(self.examples.features)
        self.inner.learn(replace(self.examples, features=features))

    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        return self.inner.predict(candidates, self._masked(features))

    def _masked(self, features: Features) -> Features:
        return features._replace(values=np.where(self.hidden, np.float32("nan"), features.values))


class _Hooks:
    @api.hookimpl
    def recsys_ensemblers(self) -> list[type[Ensembler]]:
        return [Retrainable]


def without_plugins(
    pipeline: str, data: Slice, added: Sequence[str], together: Sequence[Sequence[str]]
) -> Iterator[Variant]:
    """First the whole, once for each seed. `added` are `ROLE:NAME`, beside the default's."""
    settings = _CHEAPER[pipeline] | {"ensembler": Retrainable.name}
    for role, _, name in (each.partition(":") for each in added):
        settings.setdefault(f"{role}s", ["..."]).append(name)
    only = {pipeline, "selection"} if "sets" in data.tables else {pipeline}
    config = {name: _CHEAPER[name] for name in only} | {pipeline: settings}
    model = recsys.train(**data.tables, only=list(only), config=config, plugins=[_Hooks()])
    engine = model.tasks[pipeline].engine
    ensembler, retrievers = engine.ensembler, engine.retrievers

    def outcomes(without_retrievers: Collection[str] = ()) -> np.ndarray:
        engine.retrievers = [each for each in retrievers if each.label not in without_retrievers]
        return data.outcomes(model)

    whole = outcomes()
    fewer = [(f"retriever `{each.label}`", outcomes([each.label])) for each in retrievers]
    yield "", whole
    for seed in SEEDS[1:]:
        ensembler.retrain(seed=seed)
        yield "", outcomes()
    yield from fewer
    for name in (each.label for each in engine.scorers):
        if _varies(ensembler.examples.features, name):
            ensembler.retrain([name])
            yield f"scorer `{name}`", outcomes()
    for names in together:
        ensembler.retrain(names)
        yield ", ".join(f"`{name}`" for name in names), outcomes(names)


def _varies(features: Features, scorer: str) -> bool:
    """A scorer has nothing to say on data that lacks its columns."""
    values = features.values[:, [name.partition(".")[0] == scorer for name in features.names]]
    return bool((np.fmax.reduce(values) > np.fmin.reduce(values)).any())
