"""A catalog changes without training, and a model keeps its live changes when it is saved."""

import polars as pl
import pytest

import recsys
from recsys import Offer, ReplacementRequest, SetRequest
from recsys.archive.coverage import Coverage
from recsys.changes import (
    Availability,
    DeleteProduct,
    ForgetClient,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.errors import TableError, UnknownIdError


def answers(model, ids, retailer=None, client=None):
    """Of all three pipelines, about some products."""
    offers = [Offer(model.product(each)["name"] + " offer") for each in ids]
    asked = {"retailer_id": retailer, "client_id": client, "limit": 20}
    sets = [SetRequest([each], nudge=1.0 if client else 0.0, **asked) for each in ids]
    return (
        model.matching.match(offers, explain=True),
        model.replacement.replace([ReplacementRequest(each, **asked) for each in ids]),
        model.selection.complete(sets, explain=True),
    )


def offered(model, source, retailer=None):
    request = {"retailer_id": retailer, "limit": 1000}
    (substitutes,) = model.replacement.replace([ReplacementRequest(source, **request)])
    (additions,) = model.selection.complete([SetRequest([source], **request)])
    found = (substitutes.substitutes, additions.suggestions)
    return [{each.product_id for each in ranked} for ranked in found]


def twins(products, count):
    return products.head(count).with_columns(
        product_id="new-" + pl.col("product_id"),
        name="Zephyrine " + pl.col("name"),
        gtin=None,
        mpn=None,
    )


@pytest.mark.parametrize("count", [3, 550])  # too few for the indexes to fold in, and enough
def test_a_saved_model_answers_as_the_live_one_did(live_model, shop, tmp_path, count):
    ids, retailer = shop.products["product_id"].to_list(), live_model.stock.retailer_ids[0]
    added, client = twins(shop.products, count), shop.sets["client_id"].drop_nulls()[0]
    live_model.apply(
        [
            *(UpsertProduct(row | {"shelf": "top"}) for row in added.iter_rows(named=True)),
            UpsertProduct(live_model.product(ids[1]) | {"name": "Quillon Oat Drink 1 l"}),
            DeleteProduct(ids[5]),
            Availability(f"new-{ids[0]}", True, retailer, price=0.5),
            Availability(ids[6], False),
            MatchFeedback(Offer("a riddle"), f"new-{ids[0]}", True),
            ReplacementFeedback(ids[0], f"new-{ids[0]}", True, retailer),
            SetFeedback("s", [ids[0], f"new-{ids[2]}"], client_id="someone"),
            ForgetClient(client),
        ]
    )
    live_model.save(tmp_path / "bundle")
    saved, asked = recsys.load(tmp_path / "bundle"), [*ids[:5], *ids[6:20], f"new-{ids[0]}"]
    for parties in [(), (retailer, client)]:
        assert answers(saved, asked, *parties) == answers(live_model, asked, *parties)

    rebuilt = saved.rebuilt()
    rebuilt.warm_up()
    assert rebuilt.product(f"new-{ids[0]}") == live_model.product(f"new-{ids[0]}")
    renamed = rebuilt.product(ids[1])
    offers = [Offer("a riddle"), Offer(renamed["name"], brand=renamed["brand"])]
    matches = rebuilt.matching.match(offers)
    assert [each.candidate_id for each in matches] == [f"new-{ids[0]}", ids[1]]
    for found in offered(rebuilt, ids[0], retailer):
        assert f"new-{ids[0]}" in found
        assert not found & {ids[5], ids[6]}
    with pytest.raises(UnknownIdError):
        rebuilt.product(ids[5])


def test_an_update_adds_changes_and_deletes_in_every_pipeline(run, bundle_path, model, shop):
    source = shop.products["product_id"][0]
    gone = max(set.intersection(*offered(model, source)))
    renamed = pl.when(pl.int_range(pl.len()) == 9).then(pl.lit("Quillon Oat Drink 1 l"))
    products = shop.products.with_columns(name=renamed.otherwise("name"))
    kept = products.filter(pl.col("product_id") != gone)
    products = pl.concat([twins(products, 1), kept], how="vertical_relaxed")
    products.write_parquet("products.parquet")
    products.select("product_id", retailer_id=pl.lit("opened")).write_csv("assortment.csv")
    tables = ["--products", "products.parquet", "--assortment", "assortment.csv"]
    code, said = run("update", bundle_path, *tables, "--out", "next")
    assert code == 0
    assert "1 added, 1 changed and 1 deleted" in said

    updated = recsys.load("next")
    assert updated.stock.retailer_ids == ["opened"]
    for found in offered(updated, source, "opened"):
        assert f"new-{source}" in found
        assert gone not in found
    titles = [products["name"][0], "Quillon Oat Drink 1 l", model.product(gone)["name"]]
    new, changed, deleted = updated.matching.match([Offer(title) for title in titles])
    assert new.product_id == f"new-{source}"
    assert changed.candidate_id == shop.products["product_id"][9]
    assert gone not in {each.product_id for each in deleted.candidates}

    restored = recsys.update("next", shop.products, assortment=shop.assortment)
    assert all(gone in found for found in offered(restored, source))


def test_an_update_with_the_same_catalog_changes_nothing(bundle_path, model, shop):
    updated = recsys.update(bundle_path, shop.products.reverse())
    assert "0 added, 0 changed and 0 deleted" in updated.manifest.notes[-1]
    ids = shop.products["product_id"].to_list()[:20]
    assert answers(updated, ids) == answers(model, ids)


def test_indexes_are_rebuilt_once_most_products_were_edited(bundle_path, shop):
    updated = recsys.update(bundle_path, shop.products.drop("price"))
    assert "update: the products no longer have a value for 'price'" in updated.manifest.notes
    assert updated.catalog.edit_count == 0
    product = shop.products.row(0, named=True)
    assert updated.product(product["product_id"])["price"] is None
    assert updated.matching.match([Offer(product["name"])])[0].candidate_id == product["product_id"]


def test_a_bundle_has_seen_just_the_edits_that_its_latest_table_holds(live_model, shop, tmp_path):
    live_model.manifest.journal_positions = {"a": {"products": [[1, 9]], "offers": [[1, 7]]}}
    live_model.save(tmp_path / "bundle")
    exported = shop.products.with_columns(journal_id=pl.lit("b"), journal_position=4)
    updated = recsys.update(tmp_path / "bundle", exported)
    seen = Coverage(updated.manifest.journal_positions)
    assert sorted(seen) == [("a", 1, 7, "offers"), ("b", 1, 4, "products")]
    assert "0 added, 0 changed and 0 deleted" in updated.manifest.notes[-1]


def test_another_shops_catalog_is_refused(bundle_path):
    with pytest.raises(TableError, match="none of the bundle's products"):
        recsys.update(bundle_path, [{"product_id": "other", "name": "Other"}])
