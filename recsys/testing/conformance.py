"""What the engine relies on from every plugin."""

import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from recsys.engine.kinds import Plugin, Pooler, Scorer
from recsys.errors import ConfigError, choices
from recsys.model import Model, load
from recsys.simulator import Shop, simulate
from recsys.testing.answers import Answers, answers, require_reasons, require_same
from recsys.testing.feedback import history_of
from recsys.testing.samples import Batch, new_products, unknown_batch, usual_batch
from recsys.training import train

CHECKS = (
    *("empty_batch", "unknown_item", "order_kept", "batch_equals_one_by_one", "save_and_load"),
    *("explain", "observe", "refit", "concurrent_queries"),
)
_THREADS = 4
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
            origins = self.model.tasks[plugin.context.pipeline].engine.context.origins
            for kind in origins[label].kinds:
                own = self._checks(plugin, kind)
                for name in (name for name in checks if hasattr(own, name)):
                    try:
                        getattr(own, name)()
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
        return self._with_new_products()

    @cached_property
    def _observing(self) -> Model:
        """The only copy whose plugins are given feedback."""
        return self._with_new_products()

    def _with_new_products(self) -> Model:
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
        """No queries, and queries with no candidates."""
        model = self.suite.model
        batch = self._usual()
        self._ask(model, batch.take([]))
        self._ask(model, batch.take([0, 1], within=slice(0)))

    def unknown_item(self) -> None:
        """New clients, and products that were added after training."""
        model, batch = self.suite._grown, self._unknown()
        with model.lock:  # indexes are folding the new products in
            self._ask(model, batch)

    def order_kept(self) -> None:
        """An answer must not depend on its place in the batch."""
        model, batch = self.suite.model, self._usual()
        backwards = self._ask(model, batch.take(range(len(batch.queries))[::-1], _BACKWARDS))
        restored = [each if self.kind == "retriever" else each[::-1] for each in backwards[::-1]]
        require_same(self._ask(model, batch), restored, "with queries and candidates reversed")

    def batch_equals_one_by_one(self) -> None:
        """Nor on the other queries."""
        model, batch = self.suite.model, self._usual()
        alone = [self._ask(model, batch.take([at]))[0] for at in range(len(batch.queries))]
        require_same(self._ask(model, batch), alone, "asked alone")

    def save_and_load(self) -> None:
        """Whatever an answer depends on must be saved or rebuilt."""
        batch = self._usual()
        before, after = self._ask(self.suite.model, batch), self._ask(self.suite._loaded, batch)
        require_same(before, after, "after saving and loading")

    def explain(self) -> None:
        """A scorer's reasons, even where some of its features are unknown."""
        for model, batch in (self.suite.model, self._usual()), (self.suite._grown, self._unknown()):
            scorer = self._plugin(model)
            if isinstance(scorer, Scorer) and self.kind == "scorer":
                with model.lock:
                    require_reasons(scorer, batch)

    def observe(self) -> None:
        """Feedback adds to what was learned, and may be about new products."""
        model, shop = self.suite._observing, self.suite.shop
        history = history_of(model, self.pipeline, shop, new_products(shop))
        plugin, batch = self._plugin(model), self._usual(self.suite._grown)
        with model.lock.writing():
            if self.pipeline != "selection":  # which never passes on an empty history
                before = self._ask(model, batch)
                plugin.observe(replace(history, table=history.table.clear()))
                require_same(before, self._ask(model, batch), "after feedback with no rows")
            plugin.observe(history)
            self._ask(model, batch)
            self._ask(model, self._unknown())

    def refit(self) -> None:
        """A fit leaves nothing of an earlier one, or held-back labels would leak."""
        if self.kind == "ensembler":  # it learns once, in `learn`
            return
        model, batch = self.suite.model, self._usual()
        history = history_of(self.suite._observing, self.pipeline, self.suite.shop)
        context = replace(model.tasks[self.pipeline].engine.context, plugins={}, origins={})
        plugin: Plugin = context.plugin(self.label, Plugin)  # a new one, with those that it uses
        for each in context.plugins.values():
            each.index(np.arange(len(model.catalog)), model.catalog.table)
        for each in context.plugins.values():
            each.fit(history)
        before = answers(model, plugin, self.kind, batch)
        plugin.fit(replace(history, table=history.table[: len(history.table) // 2]))
        plugin.fit(history)
        after = answers(model, plugin, self.kind, batch)
        require_same(before, after, "after a fit on other rows, and back")

    def concurrent_queries(self) -> None:
        """Queries must not change the plugin."""
        model, batch = self.suite.model, self._usual()
        count = len(batch.queries)
        batches = [
            batch.take([(at + turn) % count for at in range(count)]) for turn in range(count)
        ]
        in_turn = [self._ask(model, each) for each in batches]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-6)  # or a thread would finish a batch before the next one began
        try:
            with ThreadPoolExecutor(_THREADS) as pool:
                at_once = list(pool.map(lambda each: self._ask(model, each), batches))
        finally:
            sys.setswitchinterval(interval)
        for before, after in zip(in_turn, at_once, strict=True):
            require_same(before, after, f"asked from {_THREADS} threads")

    def _usual(self, model: Model | None = None) -> Batch:
        model = model or self.suite.model
        with model.lock:
            return usual_batch(model, self.pipeline, self.suite.shop)

    def _unknown(self) -> Batch:
        with self.suite._grown.lock:
            return unknown_batch(self.suite._grown, self.pipeline, new_products(self.suite.shop))

    def _plugin(self, model: Model) -> Plugin:
        return model.tasks[self.pipeline].engine.context.plugins[self.label]

    def _ask(self, model: Model, batch: Batch) -> Answers:
        return answers(model, self._plugin(model), self.kind, batch)
