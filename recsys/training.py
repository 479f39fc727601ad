"""From tables to a trained model."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recsys.archive.events import MICROSECONDS
from recsys.archive.learning import lessons
from recsys.archive.reading import EventLog
from recsys.archive.stamps import TIME, without_stamps
from recsys.bundle.manifest import Manifest
from recsys.catalog.products import Catalog
from recsys.catalog.references import with_rows
from recsys.compute.progress import track
from recsys.engine.config import PIPELINES, ConfigSource, read_config, resolve
from recsys.engine.registry import Registry
from recsys.errors import ConfigError, RecsysError, TableError, choices
from recsys.matching.audits import audit_notes
from recsys.model import Model
from recsys.tables import TableKind, TableSource, read_table
from recsys.tables.verdicts import read_labels, with_unlabelled, with_verdicts_as_labels

_LABELS: dict[str, TableKind] = {
    "matching": "offers",
    "replacement": "impressions",
    "selection": "sets",
}


def train(
    products: TableSource,
    *,
    offers: TableSource | Sequence[TableSource] | None = None,
    unlabelled: TableSource | None = None,
    impressions: TableSource | None = None,
    assortment: TableSource | None = None,
    sets: TableSource | None = None,
    events: str | Path | Sequence[str | Path] = (),
    only: str | Sequence[str] = (),
    preset: str | Sequence[str] = (),
    config: ConfigSource = None,
    columns: Mapping[str, Mapping[str, str]] | None = None,
    plugins: Iterable[object] = (),
) -> Model:
    """Fit every pipeline that the tables allow, or those named by `only`.

    A table is a path, a polars or pandas frame, or a list of dicts. `config` is a TOML file or its
    contents as a dict. `columns` maps, for each table, our column names to the table's own.
    `offers` may be a list of tables, such as labels and review sheets, the latest last.
    `events` names sidecars' state folders or stores, whose changes come on top of the tables.
    `unlabelled` are offers whose products are unknown, which matching also learns from.
    `plugins` are modules or objects with hooks, beyond the installed ones.
    """
    require_train_extra()
    log = EventLog([events] if isinstance(events, str | Path) else events)
    reported = any(len(event.change["product_ids"]) > 1 for event in log.of("sets"))
    pipelines = _pipelines(_listed(only), has_sets=sets is not None or reported)
    registry = Registry(plugins)
    config = read_config(config)
    manifest = Manifest(config=resolve(config, _listed(preset), registry.presets, pipelines))

    sources: dict[TableKind, Any] = {"products": products, "assortment": assortment}
    labels = {"offers": offers, "impressions": impressions, "sets": sets}
    sources |= {_LABELS[name]: labels[_LABELS[name]] for name in pipelines}
    given = {
        kind: _read(source, kind, (columns or {}).get(kind))
        for kind, source in sources.items()
        if source is not None
    }
    # Stock at a few retailers is not an assortment: it would close all the others.
    kinds = [kind for kind in sources if kind in given or kind != "assortment"]
    tables, coverage, manifest.notes = lessons(given, kinds, log)
    manifest.journal_positions = coverage.spans
    for kind in ("products", "assortment"):
        if kind in tables and tables[kind].is_empty():
            raise TableError(f"{kind}: the table has no rows")

    if "offers" in tables:
        tables["offers"] = with_verdicts_as_labels(tables["offers"], tables["products"])
        manifest.notes += audit_notes(tables["offers"])
    if unlabelled is not None and "matching" in pipelines:
        others = read_table(unlabelled, "offers", (columns or {}).get("unlabelled"))
        tables["offers"] = with_unlabelled(tables.get("offers"), others)

    catalog = _catalog(tables.pop("products"), config.get("facts"))
    model = Model(manifest, catalog, registry)
    for kind, table in tables.items():
        table, notes = with_rows(table, kind, catalog)
        tables[kind] = without_stamps(table)
        manifest.notes += notes
    if "assortment" in tables:
        model.stock.list_assortment(tables["assortment"])
    for name, task in track(model.tasks.items(), "Training"):
        task.index(np.arange(len(catalog)), catalog.table)
        own = tables.get(_LABELS[name])
        if own is not None and "client_id" in own.columns:
            task.names.choose_key(own["client_id"].drop_nulls().unique())
        trained = task.train(own)
        manifest.validation[name] = {key: float(value) for key, value in trained.figures.items()}
        manifest.notes += [f"{name}: {note}" for note in trained.notes]
    return model


def require_train_extra() -> None:
    if not (find_spec("torch") and find_spec("onnx")):
        raise RecsysError("training needs the train extra: pip install 'recsys-sidecar[train]'")


def _read(source: Any, kind: TableKind, columns: Mapping[str, str] | None) -> pl.DataFrame:
    if kind != "offers":
        return read_table(source, kind, columns)
    is_list = isinstance(source, list | tuple) and source and not isinstance(source[0], Mapping)
    return read_labels(source if is_list else [source], columns)


def _catalog(products: pl.DataFrame, vocabulary: Mapping[str, object] | None) -> Catalog:
    catalog = Catalog.of(without_stamps(products).drop(TIME, strict=False), vocabulary)
    catalog.reader.vocabulary.check_columns(products.columns)
    if TIME in products.columns:
        added = products.select("product_id", TIME).drop_nulls().iter_rows()
        catalog.added = {product_id: time / MICROSECONDS for product_id, time in added}
    return catalog


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _pipelines(only: list[str], *, has_sets: bool) -> list[str]:
    for name in only:
        if name not in PIPELINES:
            raise ConfigError(f"no pipeline is named {name!r}. {choices(name, PIPELINES)}")
    if "selection" in only and not has_sets:
        raise ConfigError("selection needs a table of sets to learn from")
    wanted = only or [name for name in PIPELINES if has_sets or name != "selection"]
    return [name for name in PIPELINES if name in wanted]
