import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from rapidfuzz import fuzz, process, utils
from sklearn.metrics import log_loss

from recsys.errors import RequestError, UnknownIdError
from recsys.facts.identifiers import gtin_keys
from recsys.simulator import simulate

TABLES = ("products", "offers", "impressions", "assortment", "sets")


@pytest.fixture(scope="module")
def shop():
    return simulate()


@pytest.fixture(scope="module")
def items(shop):
    kinds = shop.products.select("product_id", kind=pl.col("category").str.extract(r"> ([^>]+)$"))
    return shop.sets.join(kinds, on="product_id")


def test_a_seed_fixes_the_shop(shop):
    again = simulate()
    for table in TABLES:
        assert_frame_equal(getattr(shop, table), getattr(again, table))
    assert not simulate(seed=1).products.equals(shop.products)


def test_more_offers_leave_the_other_tables_alone(shop):
    assert_frame_equal(simulate(offers=10).sets, shop.sets)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    products=st.sampled_from([0, 1, 2, 3]) | st.integers(0, 400),
    rows=st.sampled_from([0, 1, 60]),
    retailers=st.sampled_from([0, 1, 3, 9]),
    clients=st.sampled_from([0, 1, 20]),
    seed=st.integers(0, 99),
)
def test_any_counts_give_consistent_tables(shop, products, rows, retailers, clients, seed):
    small = simulate(products, rows, rows, rows, retailers, clients, seed)
    for table in TABLES:
        assert getattr(small, table).schema == getattr(shop, table).schema
    ids = set(small.products["product_id"])
    assert len(ids) == small.products["name"].n_unique() == products
    assert small.offers.height == rows
    assert small.sets["set_id"].n_unique() == (rows if products else 0)
    assert not small.sets.select("set_id", "product_id").is_duplicated().any()
    assert set(small.sets["product_id"]) | set(small.offers["product_id"].drop_nulls()) <= ids
    assert (small.impressions["source_id"] != small.impressions["candidate_id"]).all()
    assert len(small.approval_probability(small.impressions)) == small.impressions.height
    assert len(small.keep_probability(small.sets)) == small.sets.height


def test_a_large_catalog_has_no_two_names_or_codes_alike():
    products = simulate(products=30_000, offers=0, events=0, sets=0).products
    assert products["name"].is_unique().all()
    assert products["gtin"].drop_nulls().is_unique().all()
    assert all(gtin_keys(code) for code in products["gtin"].drop_nulls())
    assert (products["category"].str.count_matches(" > ") == 2).all()


def test_offers_are_noisy_but_recognisable(shop):
    assert 0.17 < shop.offers["product_id"].is_null().mean() < 0.23
    offers = shop.offers.join(shop.products, on="product_id", suffix="_true")
    assert (offers["title"] == offers["name"]).mean() < 0.2
    scores = process.cdist(
        offers["title"],
        shop.products["name"],
        scorer=fuzz.token_sort_ratio,
        processor=utils.default_process,
    )
    found = shop.products["product_id"].gather(scores.argmax(axis=1))
    assert 0.6 < (found == offers["product_id"]).mean() < 0.99


def test_an_offers_code_never_points_at_another_product(shop):
    codes = shop.products.drop_nulls("gtin").select("gtin", "product_id")
    owners = {gtin_keys(code): product for code, product in codes.rows()}
    pairs = shop.offers.select("gtin", "product_id").rows()
    hits = [(owners[key], label) for code, label in pairs if (key := gtin_keys(code)) in owners]
    assert len(hits) > 400
    assert all(owner == label for owner, label in hits)


def test_offers_without_a_product_include_accessories(shop):
    accessories = shop.offers.filter(pl.col("title").str.contains(" for "))
    assert accessories.height > 20
    assert accessories["product_id"].is_null().all()


def test_retailers_show_what_they_stock_and_keep_their_store_brands(shop):
    shown = shop.impressions.select("retailer_id", product_id="candidate_id")
    assert shown.join(shop.assortment, on=shown.columns, how="anti").is_empty()
    own = shop.assortment.join(shop.products.filter("store_brand"), on="product_id")
    assert own.height > 50
    assert (own["brand"].str.to_lowercase() == own["retailer_id"]).all()
    sizes = shop.assortment["retailer_id"].value_counts()["count"]
    assert sizes.max() > 1.5 * sizes.min()


def assert_calibrated(probability, outcome):
    for low in np.arange(0, 1, 0.2):
        band = (probability >= low) & (probability < low + 0.2)
        assert outcome[band].mean() == pytest.approx(probability[band].mean(), abs=0.03)


def test_approvals_follow_the_stated_probability(shop):
    shown = shop.impressions
    assert_calibrated(shop.approval_probability(shown), shown["approved"].to_numpy())


@pytest.mark.parametrize("column", ["retailer_id", "client_id", "cart_ids"])
def test_each_kind_of_context_predicts_approvals(shop, column):
    shown = shop.impressions
    shuffled = shown.with_columns(pl.col(column).shuffle(seed=0))
    informed, misled, blind = (
        log_loss(shown["approved"], shop.approval_probability(frame))
        for frame in (shown, shuffled, shown.drop(column))
    )
    assert informed + 0.01 < min(misled, blind)


def test_keeping_follows_the_stated_probability(shop, items):
    asked = items.with_columns(
        requested=(pl.col("kind") == "Shorts") & (pl.col("season") == "winter")
    )
    assert_calibrated(shop.keep_probability(asked), items["kept"].to_numpy())


def test_winter_shorts_are_rare_and_kept_only_because_they_were_requested(shop, items):
    shorts = items.filter(kind="Shorts")
    winter, summer = shorts.filter(season="winter"), shorts.filter(season="summer")
    assert 10 < winter.height < summer.height / 3
    assert winter["kept"].mean() > 0.85 > summer["kept"].mean()
    assert shop.keep_probability(winter).mean() < 0.15


def test_sets_have_complements_and_rivals(items):
    def holding(kind):
        return set(items.filter(kind=kind)["set_id"])

    assert len(holding("Pasta") & holding("Pasta Sauce")) > 0.9 * len(holding("Pasta"))
    assert holding("Jeans") and holding("Shorts")
    assert not holding("Jeans") & holding("Shorts")


def test_clients_buy_the_same_products_again(items):
    def repeats(frame):
        return frame.select("client_id", "product_id").is_duplicated().mean()

    strangers = items.with_columns(pl.col("client_id").shuffle(seed=0))
    assert repeats(items) > 1.5 * repeats(strangers)


def test_written_files_hold_the_tables(shop, tmp_path):
    shop.write(tmp_path / "shop")
    read = {t: pl.read_csv(tmp_path / "shop" / f"{t}.csv", infer_schema=False) for t in TABLES}
    for table in TABLES:
        assert read[table].shape == getattr(shop, table).shape
    assert read["offers"]["title"].equals(shop.offers["title"])
    carts = read["impressions"]["cart_ids"].str.split("|").fill_null([])
    assert carts.equals(shop.impressions["cart_ids"])


def test_mistakes_are_named(shop):
    pair = shop.impressions.head(1)
    with pytest.raises(RequestError, match="events: must be 0 or more"):
        simulate(events=-1)
    with pytest.raises(RequestError, match="candidate_id"):
        shop.approval_probability(pair.drop("candidate_id"))
    with pytest.raises(UnknownIdError, match=r"cart_ids.*'nope'"):
        shop.approval_probability(pair.with_columns(cart_ids=["nope"]))
    with pytest.raises(UnknownIdError, match=r"season.*'fall'"):
        shop.keep_probability(shop.sets.head(1).with_columns(season=pl.lit("fall")))
