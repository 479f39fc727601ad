"""The ensembler's examples are made as answers will be, and know nothing of their own labels."""

import numpy as np
import polars as pl
import pytest

import recsys
from recsys import api
from recsys.simulator import simulate

QUICK = {"steps": (20, 20)}


@pytest.fixture(scope="module")
def small_shop():
    return simulate(products=150, offers=0, events=600, sets=300, clients=30)


def watched(shop, impressions, look, sets=None):
    """What `look(context)` saw after each fit of the other plugins: on a part, then on all."""
    seen = []

    class Watcher(api.Scorer):
        name, features = "watcher", ("nothing",)

        def fit(self, history):
            seen.append(look(self.context))

        def score(self, queries, candidates):
            return np.zeros((len(candidates.items), 1))

    class Hooks:
        @api.hookimpl
        def recsys_scorers(self):
            return [Watcher]

    scorers = ["product-kind", "cart", "watcher"]
    config = {
        "replacement": {"scorers": scorers, "options": {"listwise": QUICK, "tower": QUICK}},
        "selection": {"preset": "pooled-set", "options": {"set-network": QUICK}},
    }
    only = ["replacement"] + ["selection"] * (sets is not None)
    tables = {"impressions": impressions, "sets": sets}
    recsys.train(shop.products, **tables, only=only, config=config, plugins=[Hooks()])
    return seen


def test_filters_act_in_training_as_they_will_later(small_shop):
    impressions = small_shop.impressions.filter(pl.col("approved").cum_sum() <= 170)

    def active(context):
        return [
            context.plugin(name, api.Filter).active for name in ("same-department", "product-kind")
        ]

    assert watched(small_shop, impressions, active) == [[False, False]] * 2


def test_no_plugin_sees_the_popularity_that_training_hides(small_shop):
    early = small_shop.impressions.head(150)
    in_part, in_full = watched(small_shop, early, lambda context: context.catalog.popularity)
    assert in_full.tolist() == pytest.approx(small_shop.products["popularity"].to_list())
    assert 0 < np.count_nonzero(in_part) < np.count_nonzero(in_full)


@pytest.mark.parametrize("orders_are_sets", [True, False])
def test_a_cart_is_not_judged_by_a_model_that_learned_its_order(small_shop, orders_are_sets):
    approved = small_shop.impressions.filter("approved")
    orders = approved.select(
        set_id="event_id", product_id=pl.concat_list("cart_ids", "candidate_id")
    )
    sets = orders.explode("product_id").drop_nulls() if orders_are_sets else small_shop.sets

    def uses_all_sets(context):
        return context.plugin("cart", api.Scorer)._baskets is context.task("selection").baskets

    seen = watched(small_shop, small_shop.impressions, uses_all_sets, sets)
    assert seen == [not orders_are_sets, True]
