"""The products, and what every pipeline reads from them. Inside, a product is its row number."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recsys.catalog.columns import TableColumns
from recsys.catalog.conforming import conformed
from recsys.catalog.digests import row_digests
from recsys.compute.arrays import Ragged, grown, put
from recsys.errors import UnknownIdError
from recsys.facts.normalise import label_code
from recsys.facts.reader import FactReader

CATEGORY_DEPTH = 5  # deeper levels count only towards `leaves`
_TELLING = ("product_id", "name", "brand", "gtin", "mpn", "category", "description", "price")


class Catalog:
    """Arrays with a row per product. A live edit may replace them: read them afresh each time."""

    given = ("table", "alive", "added", "vocabulary")
    derived = (
        "texts",
        "statements",
        "quantities",
        "sizes",
        "brands",
        "categories",
        "leaves",
        "prices",
        "popularity",
        "store_brand",
        "digests",
        "edit_count",
    )

    def __init__(self) -> None:
        self.table = pl.DataFrame()  # the products, without the edits since `merge_edits`
        self.added: dict[str, float] = {}  # when a sidecar or an update added a product, by its id
        self.vocabulary: dict[str, Any] = {}  # the `[facts]` of the config
        self.ids: list[str] = []
        self.alive = np.zeros(0, bool)  # False once deleted
        self.texts = Ragged.empty(dtype=np.uint8)  # these four are as in `Facts`
        self.statements = Ragged.empty()
        self.quantities = Ragged.empty()
        self.sizes = np.zeros((0, 3), np.float32)
        self.brands = np.zeros(0, np.int32)  # codes; 0 is unknown
        self.categories = np.zeros((0, CATEGORY_DEPTH), np.int32)  # the path down to each level
        self.leaves = np.zeros(0, np.int32)  # the whole path
        self.prices = np.zeros(0)  # NaN is unknown
        self.popularity = np.zeros(0, np.float32)
        self.store_brand = np.zeros(0, bool)
        self.digests = np.zeros(0, np.uint64)  # of the columns that tell what each product is
        self.edit_count = 0  # products indexed one by one, since all were indexed together
        self._edits: dict[int, dict[str, Any]] = {}

    @classmethod
    def of(cls, products: pl.DataFrame, vocabulary: Mapping[str, Any] | None = None) -> "Catalog":
        """From a products table as `read_table` returns it."""
        catalog = cls()
        catalog.table, catalog.vocabulary = products, dict(vocabulary or {})
        catalog.rebuild()
        catalog.restored()
        return catalog

    def rebuild(self) -> None:
        """Make every array from the table."""
        self.table = conformed(self.table, "products")
        self._describe(np.arange(len(self.table)), self.table)

    def restored(self) -> None:
        """List the table's ids."""
        self.ids = self.table["product_id"].to_list()
        self.alive = grown(self.alive, len(self.ids), True)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def reader(self) -> FactReader:
        """What reads the facts of products, and of offers."""
        return FactReader.of(self.vocabulary)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def find(self, product_id: str | None, *, deleted: bool = False) -> int | None:
        """A product's row, or None if it is unknown. Deleted ones count only if asked for."""
        row = self._rows.get(product_id or "")
        return row if row is not None and (deleted or self.alive[row]) else None

    def row(self, product_id: str, field: str = "product_id") -> int:
        """A product's row, or an error that names the request's `field`."""
        row = self.find(product_id)
        if row is None:
            raise UnknownIdError(field, f"the catalog has no product {product_id[:80]!r}")
        return row

    def split_known(self, product_ids: Iterable[str]) -> tuple[list[int], list[str]]:
        """The rows of the known products and the ids of the others, each once, in order."""
        rows, unknown = [], []
        for product_id in dict.fromkeys(product_ids):
            row = self.find(product_id)
            if row is None:
                unknown.append(product_id)
            else:
                rows.append(row)
        return rows, unknown

    def rows_of(self, product_ids: pl.Series) -> pl.Series:
        """The Int32 row of each id in a column; null where the id is unknown or null."""
        rows = self._rows
        return pl.Series(product_ids.name, map(rows.get, product_ids.to_list()), pl.Int32)

    def product(self, row: int) -> dict[str, Any]:
        """One product's columns as they are now."""
        return self._edits.get(row) or self.table.row(row, named=True)

    def holds(self, products: Sequence[Mapping[str, Any]]) -> list[bool]:
        """Whether each is in the catalog, value for value. A missing column is an empty one."""
        rows = [self.find(product.get("product_id")) for product in products]
        unedited = [row for row in rows if row is not None and row not in self._edits]
        table = self.table[pl.Series(unedited, dtype=pl.UInt32)]
        filled = [column for column in table if column.count()]
        names = [column.name for column in filled]
        trained, known = zip(*(column.to_list() for column in filled), strict=True), set(names)
        held = []
        for row, product in zip(rows, products, strict=True):
            if row is None or row in self._edits:
                held.append(row is not None and _given(self._edits[row]) == _given(product))
            else:
                same = tuple(map(product.get, names)) == next(trained)
                held.append(same and (product.keys() <= known or _given(product).keys() <= known))
        return held

    def cells(self, rows: np.ndarray, *columns: str) -> pl.DataFrame:
        """Some columns of some products as they are now. The row -1 has empty ones."""
        stored = pl.Series(rows).set(pl.Series((rows < 0) | (rows >= len(self.table))), None)
        cells = [self.table[name].gather(stored) for name in columns]
        edited = [
            at for at, row in enumerate(rows.tolist() if self._edits else ()) if row in self._edits
        ]
        for column in cells if edited else ():
            values = [self._edits[rows[at]][column.name] for at in edited]
            column.scatter(edited, pl.Series(values, dtype=column.dtype))
        return pl.DataFrame(cells)

    def upsert(self, products: pl.DataFrame) -> np.ndarray:
        """Add or replace products, whose ids are distinct. Returns their rows."""
        rows = []
        for product in products.iter_rows(named=True):
            row = self._rows.setdefault(product["product_id"], len(self.ids))
            if row == len(self.ids):
                self.ids.append(product["product_id"])
            self._edits[row] = product
            rows.append(row)
        changed = np.array(rows, np.int64)
        self.alive = put(self.alive, changed, True)
        self._describe(changed, products)
        self.edit_count += len(rows)
        return changed

    def merge_edits(self) -> None:
        """Bring `table` up to date. A deleted product keeps its row, which plugins may refer to."""
        if not self._edits:
            return
        edits, types = list(self._edits.values()), self.table.schema
        edited = pl.from_dicts(edits, schema_overrides=types, infer_schema_length=None)
        sources = np.arange(len(self))
        sources[list(self._edits)] = len(self.table) + np.arange(len(edited))
        self.table = pl.concat([self.table, edited], how="diagonal_relaxed")[sources]
        self._edits = {}

    def _describe(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        columns = TableColumns(products)
        facts, brands = self.reader.read(columns["name"], columns), columns["brand"]
        self.texts = self.texts.put(rows, facts.texts)
        self.statements = self.statements.put(rows, facts.statements)
        self.quantities = self.quantities.put(rows, facts.quantities)
        self.sizes = put(self.sizes, rows, facts.sizes)
        self.brands = put(self.brands, rows, [label_code(brand) for brand in brands])
        paths = _category_codes(products["category"].to_list())
        self.categories = put(self.categories, rows, paths[:, :-1])
        self.leaves = put(self.leaves, rows, paths[:, -1])
        self.prices = put(self.prices, rows, products["price"].to_numpy())
        self.popularity = put(self.popularity, rows, products["popularity"].fill_null(0))
        self.store_brand = put(self.store_brand, rows, products["store_brand"].fill_null(False))
        digests = row_digests(products, (*_TELLING, *self.reader.columns))
        self.digests = put(self.digests, rows, digests)


def _given(product: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in product.items() if value is not None}


def _category_codes(categories: Sequence[str | None]) -> np.ndarray:
    """For each category, the code of its path down to each level, then that of the whole path."""
    distinct = {category: at for at, category in enumerate(dict.fromkeys(categories))}
    codes = np.zeros((len(distinct), CATEGORY_DEPTH + 1), np.int32)
    for category, at in distinct.items():
        levels = category.split(" > ") if category else []
        for depth in range(min(len(levels), CATEGORY_DEPTH)):
            codes[at, depth] = label_code(" ".join(levels[: depth + 1]))
        codes[at, -1] = label_code(category)
    return codes[[distinct[category] for category in categories]]
