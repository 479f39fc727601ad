"""What the engine relies on from every plugin."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from recsys.engine.kinds import Plugin, Pooler
from recsys.errors import ConfigError, choices
from recsys.model import Model, load
from recsys.simulator import Shop, simulate
from recsys.testing.answers import Answers, answers, require_same
from recsys.testing.samples import Batch, new_products, unknown_batch, usual_batch
from recsys.training import train

CHECKS = ("empty_batch", "unknown_item", "order_kept", "batch_equals_one_by_one", "save_and_load")
_BACKWARDS = slice(None, None, -1)


class Conformance:
    """Checks the plugins of a model that was trained on `shop`.

    The model must come straight from training: one that was loaded has already lost what its
    plugins forgot to save. `plugins` are as for `recsys.train`.
    """

    def __init__(self, model: Model, shop: Shop, plugins: Iterable[object] = ()) -> None:
        self.model, self.shop, self._plugins = model, shop, list(plugins)

    @classmethod
    def trained(
        cls,
        config: dict[str, dict],
        *,
        plugins: Iterable[object] = (),
        shop: Shop | None = None,
    ) -> "Conformance":
        """Train the pipelines that the config names, by default on a small simulated shop."""
        shop = shop or simulate(products=200, offers=600, events=1500, sets=1000, clients=60)
        plugins = list(plugins)
        model = train(
            shop.products,
            offers=shop.offers,
            impressions=shop.impressions,
            assortment=shop.assortment,
            sets=shop.sets,
            only=list(config),
            config=config,
            plugins=plugins,
        )
        return cls(model, shop, plugins)

    def check(self, label: str, checks: Iterable[str] = CHECKS) -> None:
        """Raise `AssertionError` unless a plugin passes as every kind, wherever it is used."""
        checks = list(checks)
        for name in set(checks) - set(CHECKS):
            raise ConfigError(f"no check is named {name!r}. {choices(name, CHECKS)}")
        for plugin in self._uses(label):
            for kind in plugin.context.origins[label].kinds:
                for name in checks:
                    try:
                        getattr(self._checks(plugin, kind), name)()
                    except Exception as error:
                        whose = f"the {plugin.context.pipeline} {kind} {label!r}"
                        raise AssertionError(f"{whose} fails {name}: {error!r}") from error

    def _uses(self, label: str) -> list[Plugin]:
        used = [plugin for task in self.model.tasks.values() for plugin in task.engine.plugins]
        found = [plugin for plugin in used if plugin.label == label]
        if not found:
            labels = {plugin.label for plugin in used}
            raise ConfigError(f"the model does not use {label!r}. {choices(label, labels)}")
        return found

    def _checks(self, plugin: Plugin, kind: str) -> object:
        if isinstance(plugin, Pooler) and kind == "pooler":
            from recsys.testing.poolers import PoolerChecks

            return PoolerChecks(plugin)
        return _Checks(self, plugin.context.pipeline, plugin.label, kind)

    def _copy(self) -> Model:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder, "bundle"))
            return load(Path(folder, "bundle"), plugins=self._plugins)

    @cached_property
    def _loaded(self) -> Model:
        return self._copy()

    @cached_property
    def _grown(self) -> Model:
        model = self._copy()
        model.apply(new_products(self.shop))
        return model


@dataclass
class _Checks:
    """A method for each of `CHECKS`, for one plugin as one kind."""

    suite: Conformance
    pipeline: str
    label: str
    kind: str

    def empty_batch(self) -> None:
        model = self.suite.model
        batch = self._usual()
        self._ask(model, batch.take([]))
        self._ask(model, batch.take([0, 1], within=slice(0)))  # queries with no candidates

    def unknown_item(self) -> None:
        model = self.suite._grown
        with model.lock:  # indexes are folding the new products in
            batch = unknown_batch(model, self.pipeline, new_products(self.suite.shop))
            self._ask(model, batch)

    def order_kept(self) -> None:
        model, batch = self.suite.model, self._usual()
        backwards = self._ask(model, batch.take(range(len(batch.queries))[::-1], _BACKWARDS))
        restored = [each if self.kind == "retriever" else each[::-1] for each in backwards[::-1]]
        require_same(self._ask(model, batch), restored, "with queries and candidates reversed")

    def batch_equals_one_by_one(self) -> None:
        model, batch = self.suite.model, self._usual()
        alone = [self._ask(model, batch.take([at]))[0] for at in range(len(batch.queries))]
        require_same(self._ask(model, batch), alone, "asked alone")

    def save_and_load(self) -> None:
        batch = self._usual()
        before, after = self._ask(self.suite.model, batch), self._ask(self.suite._loaded, batch)
        require_same(before, after, "after saving and loading")

    def _usual(self) -> Batch:
        return usual_batch(self.suite.model, self.pipeline, self.suite.shop)

    def _ask(self, model: Model, batch: Batch) -> Answers:
        plugin = model.tasks[self.pipeline].engine.context.plugins[self.label]
        fresh = batch.take(range(len(batch.queries)))
        return answers(model, plugin, self.kind, fresh)
