"""Giving a bundle a new catalog and assortment, while it keeps what it has learned."""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from recsys.archive.coverage import Coverage
from recsys.archive.events import MICROSECONDS, TABLES
from recsys.archive.learning import lessons
from recsys.archive.reading import EventLog
from recsys.archive.stamps import TIME, without_stamps
from recsys.catalog.products import Catalog
from recsys.catalog.references import with_rows
from recsys.changes import ClientDigest, DeleteProduct, ForgetClient, UpsertProduct
from recsys.compute.progress import track
from recsys.errors import TableError
from recsys.model import Model, load
from recsys.tables import TableKind, TableSource, read_table

NOTE = "update: "  # opens the notes of the latest update
_BATCH = 50_000
# Edits leave waste in the indexes, and the rarity of words goes out of date.
_REBUILD_ABOVE = 0.2  # edits for each product


def update(
    bundle: str | Path,
    products: TableSource,
    *,
    assortment: TableSource | None = None,
    events: str | Path | Sequence[str | Path] = (),
    columns: Mapping[str, Mapping[str, str]] | None = None,
    plugins: Iterable[object] = (),
) -> Model:
    """A bundle's model with another catalog, ready to save. This needs no torch.

    `products` is the whole catalog: a product that it lacks is deleted. Without an `assortment`,
    the bundle keeps its own. The other arguments are as for `train`, but of `events` only erasures
    and changes to the catalog and assortment are taken. The manifest's notes say what changed.
    """
    sources: dict[TableKind, TableSource | None] = {"products": products, "assortment": assortment}
    given = {
        kind: read_table(source, kind, (columns or {}).get(kind))
        for kind, source in sources.items()
        if source is not None
    }
    log = EventLog([events] if isinstance(events, str | Path) else events)
    tables, coverage, notes = lessons(given, given, log)
    for kind, table in tables.items():
        if table.is_empty():
            raise TableError(f"{kind}: the table has no rows")

    model = load(bundle, plugins=plugins)
    known = len(model.catalog)
    notes = _replace_catalog(model, tables["products"]) + notes
    if "assortment" in tables:
        listed, unknown = with_rows(tables["assortment"], "assortment", model.catalog)
        model.stock.list_assortment(listed)
        model.stock.changes = {}
        notes += unknown
    elif model.stock.retailers and len(model.catalog) > known:
        notes.append("no retailer stocks the new products until an assortment lists them")
    notes += _lapsed_rules(model)

    manifest = model.manifest
    trained = Coverage(manifest.journal_positions)
    erased = [digest for digest, event in log.erasures.latest.items() if event not in trained]
    model.apply([ForgetClient(ClientDigest(digest)) for digest in erased], check=False)
    manifest.notes = [note for note in manifest.notes if not note.startswith(NOTE)]
    manifest.notes += [NOTE + note for note in notes]
    # The catalog now holds just the edits that its table does. A sidecar applies the others again.
    feedback = trained.only(set(TABLES) - {"products"})
    manifest.journal_positions = (feedback | coverage.only(["products"])).spans
    is_worn = model.catalog.edit_count > _REBUILD_ABOVE * len(model.catalog)
    return model.rebuilt() if is_worn else model


def _replace_catalog(model: Model, table: pl.DataFrame) -> list[str]:
    catalog, products = model.catalog, without_stamps(table).drop(TIME, strict=False)
    rows = catalog.rows_of(products["product_id"]).fill_null(-1).to_numpy()
    is_known = (rows >= 0) & catalog.alive[rows]
    if rows.max() < 0:
        example = f"such as {catalog.ids[0]!r}. For another catalog, train a new bundle."
        raise TableError(f"products: the table has none of the bundle's products, {example}")
    notes = [
        f"the products no longer have a value for {name!r}"
        for name in _emptied_columns(catalog, products)
    ]
    differs = ~is_known | _differing(catalog.table[rows.clip(0)], products)
    is_gone = catalog.alive.copy()
    is_gone[rows[is_known]] = False

    model.apply([DeleteProduct(catalog.ids[row]) for row in np.flatnonzero(is_gone)], check=False)
    for batch in track(products.filter(differs).iter_slices(_BATCH), "Indexing products"):
        model.apply([UpsertProduct(row) for row in batch.iter_rows(named=True)], check=False)
        with model.lock.writing():
            catalog.merge_edits()
    # A sidecar replays its verdicts of "no product", and those must not count against these.
    catalog.added |= dict.fromkeys(products["product_id"].filter(~is_known), time.time())
    if TIME in table.columns:
        added = table.select("product_id", TIME).drop_nulls().iter_rows()
        catalog.added |= {product_id: at / MICROSECONDS for product_id, at in added}
    counts = ((~is_known).sum(), (differs & is_known).sum(), is_gone.sum())
    return ["of the products, {:,} added, {:,} changed and {:,} deleted".format(*counts), *notes]


def _differing(before: pl.DataFrame, after: pl.DataFrame) -> np.ndarray:
    """Whether each pair of rows differs. A missing column is an empty one."""
    differs = np.zeros(len(after), bool)
    for name in {*before.columns, *after.columns}:
        if name in before.columns and name in after.columns:
            differs |= before[name].ne_missing(after[name]).to_numpy()
        else:
            differs |= (before if name in before.columns else after)[name].is_not_null().to_numpy()
    return differs


def _emptied_columns(catalog: Catalog, products: pl.DataFrame) -> list[str]:
    """A column that was renamed, or left out of an export, would otherwise go unnoticed."""
    return [
        column.name
        for column in catalog.table
        if not (column.name in products.columns and products[column.name].count())
        and column.filter(catalog.alive).count()
    ]


def _lapsed_rules(model: Model) -> list[str]:
    rules = model.matching.settings.rules if "matching" in model.tasks else ()
    named = dict.fromkeys(rule.product_id for rule in rules if rule.product_id)
    return [
        f"the rules for {product_id!r} lapse while that product is deleted"
        for product_id in named
        if model.catalog.find(product_id) is None
    ]
