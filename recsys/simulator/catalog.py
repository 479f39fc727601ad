"""The products, with the hidden traits that decide how clients treat them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recsys.simulator.draws import NONE, chance, numbered, pick, shelf_prices
from recsys.simulator.vocabulary import Kind, all_kinds, brand_names

STYLE_PRICES = np.array([0.8, 1.0, 1.35])  # a brand is value, mainstream or premium
STYLES = len(STYLE_PRICES)
FAMILY_SIZE = 3  # products of one brand, kind and model

_MIN_PER_KIND = 5
_STORE_BRAND_SHARE = 0.25
_COLUMNS = (
    "product_id name brand category size price currency gtin mpn description tags store_brand "
    "popularity"
)


@dataclass(frozen=True)
class Catalog:
    """A product's number is its row in `listed`, where each kind's national brands come first."""

    kinds: list[Kind]
    listed: pl.DataFrame
    unlisted: pl.DataFrame  # sold by merchants, but missing from the catalog

    def __len__(self) -> int:
        return self.listed.height

    def __getitem__(self, trait: str) -> np.ndarray:
        return self.listed[trait].to_numpy()

    def products(self) -> pl.DataFrame:
        """The products table, without the hidden traits."""
        return self.listed.select(_COLUMNS.split()).sort("product_id")

    def national_brands(self) -> tuple[np.ndarray, np.ndarray]:
        """For each kind, its first row and how many of its products are not store brands."""
        firsts = np.searchsorted(self["kind"], np.arange(len(self.kinds)))
        return firsts, np.bincount(self["kind"][self["owner"] == NONE], minlength=len(self.kinds))

    def partners(self) -> np.ndarray:
        """The product that is bought with each one (a pasta's own sauce), or NONE."""
        numbers = {kind.name: number for number, kind in enumerate(self.kinds)}
        firsts, counts = self.national_brands()
        partners = np.full(len(self), NONE)
        for number, kind in enumerate(self.kinds):
            if (other := numbers.get(kind.goes_with or "")) is not None:
                rows = np.flatnonzero(self["kind"] == number)
                partners[rows] = firsts[other] + np.arange(len(rows)) % counts[other]
        return partners


def make_catalog(count: int, retailers: list[str], rng: np.random.Generator) -> Catalog:
    kinds = _kinds_for(count)
    aisles = list(dict.fromkeys(kind.aisle for kind in kinds))
    layouts = []
    for number, kind in enumerate(kinds):
        share = len(range(number, count, len(kinds)))
        layout = _lay_out(kind, share, len(retailers), rng)
        layouts.append(layout | _traits(kind, number, aisles.index(kind.aisle), layout))
    traits = {name: np.concatenate([each[name] for each in layouts]) for name in layouts[0]}
    rows = pl.DataFrame(traits).join(
        _wording(kinds), on=["kind", "variant_number", "size_number"], maintain_order="left"
    )
    rows = _name(_brand(rows, len(aisles), retailers, rng), rng)
    rows = _price_and_rate(rows, rng).with_columns(gtin=_gtins(rows.height, rng))

    listed = rows.filter("listed").with_columns(
        product_id=numbered("P", count).gather(rng.permutation(count)),
        gtin=pl.when(chance(0.9, count, rng)).then("gtin"),
        tags=pl.when(chance(0.4, count, rng)).then("unnamed_tags").otherwise("tags"),
    )
    return Catalog(kinds, listed.rechunk(), rows.filter(~pl.col("listed")))


def _kinds_for(count: int) -> list[Kind]:
    """A small shop has fewer kinds, so that each product still has substitutes."""
    kinds = all_kinds()
    wanted = min(max(count // _MIN_PER_KIND, 1), len(kinds))
    return [kinds[index * len(kinds) // wanted] for index in range(wanted)]


def _lay_out(
    kind: Kind, count: int, retailers: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Give each product of a kind a family, a variant and a size.

    A family walks the grid of variants and sizes, so that neighbours differ in one of the two.
    Its next step is left unlisted, as are some whole families.
    """
    sizes = len(kind.sizes)
    grid = len(kind.variants) * sizes
    own = min(int(count * _STORE_BRAND_SHARE + 0.5), retailers * grid) * kind.has_store_brands
    national = count - own
    families = -(-national // FAMILY_SIZE) + 1 + national // 15
    family, step = np.divmod(np.arange(families * (FAMILY_SIZE + 1)), FAMILY_SIZE + 1)
    listed = (step < FAMILY_SIZE) & (family * FAMILY_SIZE + step < national)
    cell = (rng.integers(grid, size=families)[family] + step) % grid

    own_cell, turn = np.divmod(np.arange(own), max(retailers, 1))
    owner = (turn + rng.integers(max(retailers, 1))) % max(retailers, 1)
    variant, size = np.divmod(np.concatenate([cell, own_cell]), sizes)
    return {
        "family": np.concatenate([family, np.full(own, NONE)]),
        "owner": np.concatenate([np.full(len(family), NONE), owner]),
        "listed": np.concatenate([listed, np.full(own, True)]),
        "variant_number": variant,
        "size_number": np.where(variant % 2, sizes - 1 - size, size),
    }


def _traits(
    kind: Kind, number: int, aisle: int, layout: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    family = layout["family"]
    brand_rank = family // 2 if kind.has_models else family  # two models to a brand
    return {
        "kind": np.full(len(family), number),
        "aisle": np.full(len(family), aisle),
        "brand_rank": brand_rank,
        "style": np.where(family == NONE, 0, (brand_rank + aisle) % STYLES),
    }


def _wording(kinds: list[Kind]) -> pl.DataFrame:
    """What follows from a kind, a variant and a size."""
    needs = sorted({tag for kind in kinds for tags in kind.tags for tag in tags} - {"organic"})
    rows = [
        {
            "kind": number,
            "variant_number": variant_number,
            "size_number": size_number,
            "noun": kind.name,
            "category": f"{kind.department} > {kind.aisle} > {kind.name}",
            "has_model": kind.has_models,
            "variant": variant,
            "size": size,
            "amount": float(amount),
            "price": float(price),
            "tags": tags,
            "unnamed_tags": [tag for tag in tags if tag.replace("-", " ") not in variant.lower()],
            "needs": sum(1 << bit for bit, need in enumerate(needs) if need in tags),
            "alcoholic": kind.aisle in ("Beer & Cider", "Wine") and "alcohol-free" not in tags,
        }
        for number, kind in enumerate(kinds)
        for variant_number, (variant, tags) in enumerate(zip(kind.variants, kind.tags, strict=True))
        for size_number, (size, amount, price) in enumerate(
            zip(kind.sizes, kind.amounts, kind.prices, strict=True)
        )
    ]
    texts = pl.List(pl.String)
    return pl.DataFrame(rows, schema_overrides={"tags": texts, "unnamed_tags": texts})


def _brand(
    rows: pl.DataFrame, aisles: int, retailers: list[str], rng: np.random.Generator
) -> pl.DataFrame:
    owner = rows["owner"].to_numpy()
    national = len(retailers) + rows["brand_rank"].to_numpy() * aisles + rows["aisle"].to_numpy()
    brand = np.where(owner == NONE, national, owner)
    names = pl.Series(retailers + brand_names(brand.max() + 1 - len(retailers), rng))
    return rows.with_columns(
        brand_number=brand, brand=names.gather(brand), store_brand=owner != NONE
    )


def _name(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    count = rows.height
    series = ["brand_number", "kind"]
    rows = rows.with_columns(
        letters=pick(["X", "A", "GT", "VQ", "KD", "MZ", "RS", "TX", "NB"], count, rng),
        digits=rng.integers(10, 90, size=count),
    )
    digits = pl.first("digits").over(series) * 10 + pl.col("family") % 2 * 5
    model = pl.when("has_model").then(pl.format("{}-{}", pl.first("letters").over(series), digits))
    code = pl.format("{}{}", pl.col("variant").str.head(3).str.to_uppercase(), "size_number")
    device = pl.concat_str("brand", "model", "noun", "size", "variant", separator=" ")
    goods = pl.concat_str("brand", "variant", "noun", "size", separator=" ")
    return rows.with_columns(model=model).with_columns(
        name=pl.coalesce(device, goods),
        mpn=pl.concat_str("model", pl.col("noun").str.head(1), code, separator="/"),
        description=pl.format(
            "{} {} by {}.", "variant", pl.col("noun").str.to_lowercase(), "brand"
        ),
    )


def _price_and_rate(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Popularity is how often a product is chosen; appeal, unrelated, is how well it is liked."""
    count = rows.height
    markup = STYLE_PRICES[rows["style"].to_numpy()] * rng.lognormal(0, 0.06, count)
    markup *= np.where(rows["store_brand"].to_numpy(), 0.85, 1.0)
    fame = (np.maximum(rows["brand_rank"].to_numpy(), 0) + 1.0) ** -0.7
    return rows.with_columns(
        price=shelf_prices(rows["price"].to_numpy() * markup),
        markup=markup,
        currency=pl.lit("EUR"),
        popularity=np.ceil(500 * fame * rng.lognormal(0, 0.9, count)),
        appeal=rng.normal(size=count),
    )


def _gtins(count: int, rng: np.random.Generator) -> pl.Series:
    """Different GTIN-13s. Those that start with a zero are UPC-As."""
    prefixes = rng.choice([7, 40, 50, 76, 87], count)
    bodies = prefixes * 10**10 + rng.choice(10**10, count, replace=False)
    total = sum(bodies // 10**place % 10 * (1 if place % 2 else 3) for place in range(12))
    return pl.Series(bodies * 10 + -total % 10).cast(pl.String).str.zfill(13)
