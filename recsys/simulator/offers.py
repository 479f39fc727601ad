"""Merchants' offers: the products' own words, as other people would type them."""

import re

import numpy as np
import polars as pl

from recsys.simulator.catalog import Catalog
from recsys.simulator.draws import chance, numbered, pick, weighted

_WITHOUT_PRODUCT = 0.2
_ACCESSORY_SHARE = 0.15  # of the offers without a product
_MERCHANTS = 24
_PARTS = ("brand", "model", "variant", "noun", "size", "gtin", "mpn", "price", "product_id")
_ORDERS = (
    ("brand", "model", "variant", "noun", "size"),
    ("brand", "model", "noun", "variant", "size"),
    ("brand", "noun", "model", "size", "variant"),
    ("variant", "noun", "size", "brand", "model"),
    ("noun", "brand", "model", "variant", "size"),
)
_SHORT_FORMS = {
    "Chocolate": "Choc",
    "Organic": "Org",
    "Original": "Orig",
    "Gluten Free": "GF",
    "Semi Skimmed": "Semi-Skim",
    "Strawberry": "Strawb",
    "Wholemeal": "W/Meal",
    "Black": "Blk",
    "White": "Wht",
    "Yogurt": "Yoghurt",
    "Smartphone": "Mobile Phone",
    "Smart TV": "Television",
    "Dish Soap": "Washing Up Liquid",
    "Toilet Paper": "Toilet Roll",
    "Trainers": "Sneakers",
    "T-Shirt": "Tee",
    "Liquid": "Liq",
    "&": "and",
}
_OPENINGS = ("NEW", "Buy", "Sale:", "Genuine", "Offer!")
_CLOSINGS = ("- Free Delivery", "| In Stock", "(Best Price)", "- Fast Dispatch", "*Top Seller*")
_SPELLINGS = 4  # of each size


def make_offers(catalog: Catalog, count: int, rng: np.random.Generator) -> pl.DataFrame:
    offers = _draw_goods(catalog, count, rng)
    merchant = pl.Series(weighted(1 / np.arange(2, _MERCHANTS + 2), count, rng))
    accessory = pl.col("accessory").is_not_null()
    price = pl.when(accessory).then(pl.col("price") * 0.04 + 4).otherwise("price")
    gtin = pl.when(merchant % 5 == 0).then(pl.col("gtin").str.strip_chars_start("0"))
    return offers.with_columns(title=_titles(offers, merchant, rng)).select(
        offer_id=numbered("O", count),
        title="title",
        brand=pl.when(chance(0.6, count, rng) & ~accessory).then("brand"),
        gtin=pl.when(chance(0.01, count, rng))
        .then(pl.lit("0000000000000"))
        .when(chance(0.3, count, rng) & ~accessory)
        .then(pl.coalesce(gtin, "gtin")),
        mpn=pl.when(chance(0.4, count, rng) & ~accessory).then("mpn"),
        price=(price * pl.Series(rng.lognormal(0, 0.08, count))).round(2),
        currency=pl.lit("EUR"),
        description=pl.lit(None, pl.String),
        merchant_id=numbered("M", _MERCHANTS).gather(merchant),
        product_id="product_id",
    )


def _draw_goods(catalog: Catalog, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """What each offer really is: a listed product, an unlisted one, or an accessory."""
    no_id = pl.lit(None, pl.String).alias("product_id")
    accessories = pl.DataFrame(
        [(number, name) for number, kind in enumerate(catalog.kinds) for name in kind.accessories],
        schema={"kind": pl.Int64, "accessory": pl.String},
        orient="row",
    )
    pools = [
        (catalog.listed, 1 - _WITHOUT_PRODUCT),
        (catalog.unlisted.with_columns(no_id), _WITHOUT_PRODUCT * (1 - _ACCESSORY_SHARE)),
        (
            catalog.listed.join(accessories, on="kind", maintain_order="left_right").with_columns(
                no_id
            ),
            _WITHOUT_PRODUCT * _ACCESSORY_SHARE,
        ),
    ]
    goods = pl.concat(
        [
            pool.select(
                pl.selectors.by_name(*_PARTS, "accessory", require_all=False),
                weight=share * pl.col("popularity").sqrt() / pl.col("popularity").sqrt().sum(),
            )
            for pool, share in pools
        ],
        how="diagonal",
    )
    return goods[weighted(goods["weight"].to_numpy(), count, rng)]


def _titles(offers: pl.DataFrame, merchant: pl.Series, rng: np.random.Generator) -> pl.Series:
    count = offers.height
    parts = offers.with_columns(
        variant=_misspell(_shorten(offers["variant"], rng), rng),
        noun=_misspell(_shorten(offers["noun"], rng), rng),
        size=_respell(offers["size"], rng),
        model=pl.when(chance(0.5, count, rng))
        .then("model")
        .otherwise(pl.col("model").str.replace("-", "")),
    )
    # A merchant mostly keeps to one word order and one case.
    any_order = pl.Series(rng.integers(len(_ORDERS), size=count))
    order = (merchant % len(_ORDERS)).zip_with(chance(0.8, count, rng), any_order)
    words = pl.coalesce(
        pl.when(order == number).then(pl.concat_str(names, separator=" ", ignore_nulls=True))
        for number, names in enumerate(_ORDERS)
    )
    title = pl.concat_str(
        pl.when(chance(0.1, count, rng)).then(pick(_OPENINGS, count, rng)),
        pl.col("accessory") + " for",
        words,
        pl.when(chance(0.25, count, rng)).then(pick(_CLOSINGS, count, rng)),
        separator=" ",
        ignore_nulls=True,
    )
    cased = (
        pl.when(merchant % 7 == 2)
        .then(title.str.to_uppercase())
        .when(merchant % 7 == 4)
        .then(title.str.to_lowercase())
        .otherwise(title)
    )
    return parts.select(cased).to_series()


def _shorten(words: pl.Series, rng: np.random.Generator) -> pl.Series:
    return words.str.replace_many(_SHORT_FORMS).zip_with(chance(0.35, len(words), rng), words)


def _misspell(words: pl.Series, rng: np.random.Generator) -> pl.Series:
    """Now and then, drop or double a letter of a longer word."""
    length = words.str.len_chars().to_numpy().astype(np.int64)
    place = rng.integers(1, np.maximum(length, 2))
    resume = place + rng.choice([-1, 1], len(words))
    typo = words.str.head(pl.lit(place)) + words.str.slice(pl.lit(resume))
    return typo.zip_with(chance(0.07 * (length > 4), len(words), rng), words)


def _respell(sizes: pl.Series, rng: np.random.Generator) -> pl.Series:
    known = sizes.unique().sort()
    spellings = pl.Series([each for size in known for each in _spellings(size)], dtype=pl.String)
    first = known.search_sorted(sizes).to_numpy() * _SPELLINGS
    return spellings.gather(first + rng.integers(_SPELLINGS, size=len(sizes)))


def _spellings(size: str) -> tuple[str, str, str, str]:
    tight = size.replace(" ", "")
    if match := re.fullmatch(r"(\d+) x (\d+) (\w+)", size):
        pack, amount, unit = match.groups()
        return size, tight, f"{amount}{unit} x {pack}", f"{amount} {unit} {pack}-pack"
    if not (match := re.fullmatch(r"([\d.]+) ?(\w+)", size)):
        return size, size, f"Size {size}", f"({size})"
    amount, unit = match.groups()
    others = {
        "l": (f"{float(amount) * 1000:g}ml", f"{amount} litre"),
        "ml": (f"{float(amount) / 1000:g} l", f"{float(amount) / 10:g}cl"),
        "kg": (f"{float(amount) * 1000:g}g", f"{amount} KG"),
        "g": (f"{float(amount) / 1000:g}kg", f"{amount} grams"),
        "pack": (f"pack of {amount}", f"{amount}pk"),
        "inch": (f'{amount}"', f"{amount}-inch"),
    }
    return size, tight, *others.get(unit, (f"{amount} {unit}", f"({size})"))
