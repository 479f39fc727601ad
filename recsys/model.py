"""A trained model: one catalog, and the pipelines that answer questions about it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from recsys.bundle import state
from recsys.bundle.contents import Contents, code_digest
from recsys.bundle.folder import replacing
from recsys.bundle.manifest import Manifest
from recsys.catalog.live import LiveChanges
from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Stock
from recsys.changes import Change
from recsys.engine.assembly import Assembly
from recsys.engine.config import PIPELINES, validated
from recsys.engine.registry import Registry
from recsys.engine.stored import State
from recsys.engine.task import OnProblem, Task
from recsys.errors import BundleError, NotTrainedError
from recsys.matching.previous import Previous
from recsys.tables import TableSource, read_table

if TYPE_CHECKING:
    from recsys.matching.task import Matching
    from recsys.replacement.task import Replacement
    from recsys.selection.task import Selection

_log = logging.getLogger(__name__)


def _warn(problem: str) -> None:
    _log.warning("%s", problem)


class Model:
    """Made by `recsys.train` or `recsys.load`. It may be used from several threads at once."""

    def __init__(self, manifest: Manifest, catalog: Catalog, registry: Registry) -> None:
        self.manifest = manifest
        self.catalog = catalog
        self.registry = registry
        self.stock = Stock(catalog)
        self.lock = ReadWriteLock()
        self.tasks: dict[str, Task] = {}
        for name in PIPELINES:
            if name in manifest.config:
                self.tasks[name] = self._assemble(name)
        self._live = LiveChanges(catalog, self.stock, self.tasks, self.lock)

    @property
    def matching(self) -> "Matching":
        """Which product is this offer?"""
        return self._task("matching")

    @property
    def replacement(self) -> "Replacement":
        """What should replace this product?"""
        return self._task("replacement")

    @property
    def selection(self) -> "Selection":
        """What completes this set?"""
        return self._task("selection")

    def match(
        self,
        offers: TableSource,
        *,
        explain: bool = False,
        previous: TableSource | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """A decision for each offer, in order.

        `previous` is an earlier result. Its decision on an offer that has not changed is kept,
        unless a change of catalog, rule or verdict bears on it.
        """
        table, earlier = (
            read_table(offers, "offers", columns),
            None if previous is None else Previous(previous),
        )
        return self.matching.match_table(table, explain=explain, previous=earlier)

    def replace(
        self,
        requests: TableSource,
        *,
        limit: int = 10,
        columns: Mapping[str, str] | None = None,
        on_problem: OnProblem = _warn,
    ) -> pl.DataFrame:
        """Ranked substitutes for each request."""
        table = read_table(requests, "requests", columns)
        return self.replacement.replace_table(table, limit, on_problem)

    def complete(
        self,
        sets: TableSource,
        *,
        limit: int = 10,
        columns: Mapping[str, str] | None = None,
        on_problem: OnProblem = _warn,
    ) -> pl.DataFrame:
        """Ranked additions to each set."""
        return self.selection.complete_table(read_table(sets, "sets", columns), limit, on_problem)

    def product(self, product_id: str) -> dict[str, Any]:
        """A product's columns as they are now."""
        with self.lock:
            return dict(self.catalog.product(self.catalog.row(product_id)))

    def check(self, changes: Sequence[Change]) -> Sequence[Change]:
        """The changes as `apply` would make them, or the `RequestError` that it would raise."""
        return self._live.check(changes)

    def apply(self, changes: Sequence[Change], *, check: bool = True) -> None:
        """Make live changes in memory. The next query sees them.

        A `RequestError` means that none was made. After a `PluginError` some may have been, and the
        products that the plugin failed on count as deleted: load the model again.

        With `check=False`, as when a journal is replayed, those that name unknown products are
        skipped.
        """
        self._live.apply(changes, check=check)

    def warm_up(self) -> None:
        """Load or compile every kernel that a query needs."""
        self.catalog.find(None)  # builds the table of ids
        for task in self.tasks.values():
            task.warm_up()

    def save(self, path: str | Path) -> None:
        """Write a bundle, live changes included. One that is there stays whole until replaced."""
        with self.paused(), replacing(Path(path)) as folder:
            for place, owner in {"catalog": self.catalog, **self._stateful()}.items():
                state.save(owner, folder, place)
            self.manifest.derived_by = code_digest(self.manifest, self.registry)
            self.manifest.write(folder)

    def paused(self) -> AbstractContextManager[None]:
        """Hold up live changes, but not queries. Meanwhile `catalog.table` has every edit."""
        return self._live.paused()

    def rebuilt(self) -> "Model":
        """This model with indexes and facts made afresh. They share arrays: use only the result."""
        with self.paused():
            owners = {"catalog": self.catalog, **self._stateful()}
            states = {place: state.lasting(owner) for place, owner in owners.items()}
        return _restored(Contents(self.manifest, states, rebuild=True), self.registry)

    def _stateful(self) -> dict[str, Any]:
        """What has state beyond the catalog, by its place, in the order to restore it."""
        owners: dict[str, Any] = {"stock": self.stock}
        for name, task in self.tasks.items():
            owners |= {f"{name}/plugins/{each.label}": each for each in task.engine.plugins}
            owners[f"{name}/task"] = task
        return owners

    def _assemble(self, name: str) -> Task:
        kind = getattr(import_module(f"recsys.{name}.task"), name.title())
        settings = validated(kind.Settings, self.manifest.config[name], name)
        context = Assembly(
            pipeline=name,
            settings=settings,
            catalog=self.catalog,
            stock=self.stock,
            lock=self.lock,
            registry=self.registry,
            tasks=dict(self.tasks),
            learned_features=self.manifest.features.get(name, {}),
        )
        task = kind(context)
        self.manifest.features[name] = task.engine.learned_features
        context.check_names()
        # Defaults are written out, so that a bundle means the same to a later release.
        config = self.manifest.config[name] = settings.model_dump(mode="json")
        for label, origin in context.origins.items():
            options = context.plugins[label].options.model_dump(mode="json")
            config["options"][label] = options | {"plugin": origin.factory.name}
            self.manifest.plugins.setdefault(
                origin.factory.name,
                {"distribution": origin.distribution, "version": origin.version},
            )
        return task

    def _task(self, name: str) -> Any:
        if name not in self.tasks:
            raise NotTrainedError(f"this bundle has no {name}, only {' and '.join(self.tasks)}")
        return self.tasks[name]


def load(path: str | Path, *, plugins: Iterable[object] = ()) -> Model:
    """Open a bundle, after checking that it is whole. This needs no torch."""
    folder, registry = Path(path), Registry(plugins)
    try:
        contents = Contents.read(folder, registry)
    except OSError as error:
        raise BundleError(f"cannot read {error.filename or folder}: {error.strerror}") from None
    return _restored(contents, registry)


def _restored(contents: Contents, registry: Registry) -> Model:
    catalog, states = Catalog(), contents.states
    state.restore(catalog, states["catalog"], rebuild=contents.rebuild)
    model = Model(contents.manifest, catalog, registry)
    for place, owner in model._stateful().items():
        state.restore(owner, states.pop(place, State()), rebuild=contents.rebuild)
    return model
