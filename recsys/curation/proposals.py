"""A products table from groups of offers."""

import polars as pl

from recsys.curation.grouping import paid_price
from recsys.errors import TableError
from recsys.facts.identifiers import gtin_keys
from recsys.tables import TableSource, read_table

_VOTED = ("mpn", "category", "size", "color", "condition", "gender", "age_group", "multipack")


def proposals(groups: TableSource) -> pl.DataFrame:
    """A product for each group that `group` made, the largest first. Its id is the group's.

    The name is the group's most typical title, and the price its median in the commonest currency.
    Other columns have their commonest value. Where the offers have `match`'s decisions, a group
    is proposed only if none is a match, and one has no likely candidate.
    """
    offers = read_table(groups, "offers")
    if "group_id" not in offers.columns:
        raise TableError("offers: proposals need the column 'group_id', which `group` writes")
    if "decision" in offers.columns:
        decision = pl.col("decision")
        is_lost = decision == "no_match"
        if "reason_code" in offers.columns:
            is_lost |= pl.col("reason_code") == "unfound"
        is_new = is_lost.any() & ~(decision == "match").any()
        offers = offers.filter(is_new.over("group_id"))
    valid = [code for code in offers["gtin"].drop_nulls().unique() if gtin_keys(code)]
    offers = offers.with_columns(gtin=pl.when(pl.col("gtin").is_in(valid)).then("gtin"))
    offers = offers.with_columns(price=paid_price()).drop_nulls("group_id")

    products = _names(offers)
    for name in ("brand", "gtin", *_VOTED):
        products = _joined(products, _commonest(offers, name))
    priced = offers.drop_nulls("price")
    prices = priced.group_by("group_id", "currency").agg(pl.col("price").median().round(2))
    products = _joined(products, _commonest(priced, "currency"))
    products = products.join(
        prices, on=["group_id", "currency"], how="left", nulls_equal=True, maintain_order="left"
    )
    stated = [name for name in ("currency", *_VOTED) if products[name].count()]
    return products.select(
        pl.col("group_id").alias("product_id"), "name", "brand", "gtin", "price", *stated
    )


def _names(offers: pl.DataFrame) -> pl.DataFrame:
    """The title whose words most other offers have, and which has fewest that they lack."""
    titles = offers.select("group_id", name="title", size=pl.len().over("group_id"))
    titles = titles.with_row_index()
    distinct = pl.col("name").str.to_lowercase().str.extract_all(r"[\p{L}\p{N}]+").list.unique()
    words = titles.select("index", "group_id", "size", word=distinct).explode("word").drop_nulls()
    votes = 2 * pl.len().over("group_id", "word").cast(pl.Int64) - pl.col("size")
    merits = words.select("index", merit=votes).group_by("index").sum()
    is_shouted = pl.col("name") == pl.col("name").str.to_uppercase()
    ranked = titles.join(merits, on="index").sort(
        -pl.col("size").cast(pl.Int64), -pl.col("merit"), is_shouted, "index"
    )
    return ranked.unique("group_id", keep="first", maintain_order=True).select("group_id", "name")


def _commonest(offers: pl.DataFrame, column: str) -> pl.DataFrame:
    counts = offers.drop_nulls(column).group_by("group_id", column, maintain_order=True).len()
    ranked = counts.sort("len", descending=True, maintain_order=True)
    return ranked.unique("group_id", keep="first").drop("len")


def _joined(products: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    return products.join(values, on="group_id", how="left", maintain_order="left")
