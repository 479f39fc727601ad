from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import recsys
from recsys.changes import Availability, ReplacementFeedback, UpsertProduct

CONTEXT = ["retailer_id", "client_id", "cart_ids"]


def predicted(model, impressions, context=CONTEXT):
    """The impressions that the model would offer, with its probability."""
    asked = impressions.select("event_id", "source_id", *context).unique("event_id")
    answers = model.replace(asked, limit=60)
    answers = answers.select("event_id", "probability", candidate_id="product_id")
    return impressions.join(answers, on=["event_id", "candidate_id"])


def errors_of(model, town, context=CONTEXT):
    shop, _, later = town
    judged = predicted(model, later, context)
    chances = judged["probability"].to_numpy()
    return chances, chances - shop.approval_probability(judged)


@pytest.mark.parametrize(("context", "most"), [(CONTEXT, 0.03), (["retailer_id"], 0.05)])
def test_the_probability_is_the_chance_of_approval(learned, town, context, most):
    chances, errors = errors_of(learned, town, context)
    assert np.abs(np.bincount((chances * 10).astype(int), errors)).sum() / len(errors) <= most
    assert chances.std() > 0.2


@pytest.mark.parametrize("left_out", CONTEXT)
def test_each_piece_of_context_helps(learned, town, left_out):
    _, informed = errors_of(learned, town)
    _, uninformed = errors_of(learned, town, [name for name in CONTEXT if name != left_out])
    assert np.mean(informed**2) < 0.995 * np.mean(uninformed**2)


def test_a_probability_stays_when_others_sell_out(learned, town, offered):
    for row in town[2].head(20).to_dicts():
        source, context = row["source_id"], {name: row[name] for name in CONTEXT}
        before = offered(learned, source, **context)
        first, second, *rest = [*before, None, None]
        if second is None:
            continue
        learned.apply([Availability(first, False)])
        after = offered(learned, source, unavailable_ids=[second], **context)
        for product in rest[:-2]:
            assert after[product].probability == pytest.approx(
                before[product].probability, abs=1e-5
            )


def test_live_feedback_counts_at_once(learned, town, offered):
    source, retailer = town[1]["source_id"].mode().min(), town[1]["retailer_id"].mode().min()
    context = {"retailer_id": retailer, "client_id": "newcomer", "limit": 50}
    before = offered(learned, source, **context)
    first, *_, last = list(before)[:4]
    learned.apply(
        [
            ReplacementFeedback(source, product, product == last, retailer, "newcomer")
            for product in [first, last] * 40
        ]
    )
    after = offered(learned, source, explain=True, **context)
    assert after[last].probability > after[first].probability
    assert "you have approved it before" in after[last].reasons
    assert any(reason.endswith("times here") for reason in after[last].reasons)


def test_a_new_product_is_replaced_and_offered(learned, town, offered):
    twin = learned.product(town[1]["source_id"].mode().min())
    learned.apply([UpsertProduct(twin | {"product_id": "new", "gtin": None})])
    assert "new" in offered(learned, twin["product_id"], limit=5)
    assert twin["product_id"] in offered(learned, "new", limit=5)
    events = town[1].filter(source_id=twin["product_id"])["event_id"].n_unique()
    assert learned.replacement.label_counts[learned.catalog.row(twin["product_id"])] == events


def test_approvals_alone_rank_well_but_are_uncalibrated(town, ask):
    shop, earlier, _ = town
    pairs = earlier.filter("approved").select("source_id", "candidate_id", "approved").unique()
    pairs = pairs.sort("source_id", "candidate_id").head(1200)
    config = {"replacement": {"options": {"listwise": {"steps": [60, 60]}}}}
    first, second = (
        recsys.train(shop.products, impressions=pairs, only="replacement", config=config)
        for _ in range(2)
    )
    asked = pairs.select("source_id").unique(maintain_order=True)
    best = first.replace(asked, limit=1)
    assert best.equals(second.replace(asked, limit=1))  # training is reproducible
    assert not ask(first, asked.item(0, 0)).calibrated
    chances = shop.approval_probability(best.rename({"product_id": "candidate_id"}))
    assert chances.mean() > shop.approval_probability(earlier.drop(CONTEXT)).mean() + 0.1


def test_recent_events_count_more(groceries, offered):
    def events(candidate, days_ago, count):
        moment = datetime(2025, 1, 1) - timedelta(days_ago)
        pair = {"source_id": "almond", "candidate_id": candidate, "approved": True}
        return [pair | {"timestamp": moment + timedelta(hours=hour)} for hour in range(count)]

    for old, new in [("milk", "own-milk"), ("own-milk", "milk")]:
        impressions = events(old, 700, 12) + events(new, 0, 6)
        model = recsys.train(groceries, impressions=impressions, only="replacement")
        found = offered(model, "almond", waived_needs=["vegan", "milk"], explain=True)
        assert found[new].probability > found[old].probability
        assert "approved 12 times" in found[old].reasons


@pytest.mark.parametrize(
    "rows",
    [
        [("milk", "own-milk", True)],
        [("milk", "milk", True)],
        [("milk", "big-milk", False)] * 50,
        [("milk", "own-milk", True), ("milk", "lotion", False)] * 200,
    ],
    ids=["one row", "itself", "only refusals", "two pairs"],
)
def test_odd_impressions_still_train(groceries, offered, rows):
    impressions = pl.DataFrame(rows, ["source_id", "candidate_id", "approved"], orient="row")
    model = recsys.train(groceries, impressions=impressions, only="replacement")
    assert "own-milk" in offered(model, "milk", limit=3)
    assert list(offered(model, "almond", limit=1)) == ["rice"]
