import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from recsys.errors import TableError
from recsys.simulator import look_alikes, simulate


@pytest.fixture(scope="module")
def real():
    return simulate(offers=0, events=0, sets=0).products


def words(name):
    return tuple(sorted(re.findall(r"[^\W\d]+|\d+", name.lower())))


def test_they_are_new_products_with_the_same_columns(real):
    made = look_alikes(real, 20_000)
    assert made.schema == real.schema
    both = pl.concat([real, made])
    assert both["product_id"].n_unique() == len({words(name) for name in both["name"]}) == 20_600
    assert made["gtin"].is_null().all()
    assert made["mpn"].is_null().all()


def test_they_keep_the_catalogs_words_and_brands(real):
    made = look_alikes(real, 2_000)
    known = set(real["name"].str.split(" ").explode())
    used = made["name"].str.split(" ").explode()
    assert 0.6 < used.is_in(known).mean() < 1
    assert made.select(pl.col("name").str.starts_with(pl.col("brand")).all()).item()


def test_a_seed_fixes_them(real):
    assert_frame_equal(look_alikes(real, 100), look_alikes(real, 100))
    assert not look_alikes(real, 100, seed=1).equals(look_alikes(real, 100))


@pytest.mark.parametrize("names", [["Tea"], ["ข้าว หอมมะลิ 1 kg", None, " "], ["7", "X5+ 128GB"]])
def test_the_barest_catalog_can_be_padded_twice(names):
    catalog = pl.DataFrame({"product_id": [str(i) for i in range(len(names))], "name": names})
    for _ in range(2):
        catalog = pl.concat([catalog, look_alikes(catalog, 300)])
    assert catalog["product_id"].n_unique() == catalog["name"].n_unique() == len(names) + 600


def test_nothing_to_make_or_to_copy(real):
    assert look_alikes(real, 0).shape == (0, real.width)
    with pytest.raises(TableError, match="at least one product"):
        look_alikes(real.clear(), 5)
    with pytest.raises(TableError, match="'name'"):
        look_alikes(real.drop("name"), 5)
