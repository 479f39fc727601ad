"""The default set network by itself, with each pooler in turn."""

from collections.abc import Iterator

import numpy as np

import recsys
from benchmarks.ablations.slices import Slice
from benchmarks.ablations.variants import SEEDS, Variant
from recsys import api
from recsys.api import Encoder, SetHistory
from recsys.engine.registry import Registry
from recsys_plugins.encoders.set_network import SetNetwork


class FittedOnce(SetNetwork):
    """Skips the second fit, on all the sets, which halves the cost of a comparison."""

    name = "fitted-once"

    def fit(self, history: SetHistory) -> None:
        if not history.final:
            super().fit(history)


class _Hooks:
    @api.hookimpl
    def recsys_encoders(self) -> list[type[Encoder]]:
        return [FittedOnce]


def with_poolers(data: Slice) -> Iterator[Variant]:
    """First the default pooler, once for each seed."""

    def outcomes(pooler: str, seed: int) -> np.ndarray:
        network = {"plugin": FittedOnce.name, "pooler": pooler, "skip": True, "set_size": True}
        settings = {"preset": "pooled-set", "options": {"set-network": network}, "seed": seed}
        config = {"selection": settings | {"baselines": [], "examples": 1}}
        model = recsys.train(**data.tables, only="selection", config=config, plugins=[_Hooks()])
        return data.outcomes(model)

    default = SetNetwork.Options().pooler
    for seed in SEEDS:
        yield "", outcomes(default, seed)
    for name, (origin, *_) in Registry().plugins.items():
        if "pooler" in origin.kinds and name != default:
            yield f"`{default}`, for `{name}`", outcomes(name, SEEDS[0])
