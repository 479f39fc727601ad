"""The figures are those of the answers that a caller gets."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import recsys
from recsys.changes import UpsertProduct
from recsys.errors import ConfigError, NotTrainedError, TableError
from recsys.evaluation import parts


@pytest.fixture(scope="module")
def held_out_sets(later):
    sets = later.sets.unique(["set_id", "product_id"], maintain_order=True)
    sets = sets.filter(pl.len().over("set_id") > 1)
    return sets.with_columns(held_out=pl.col("set_id").is_last_distinct())


@pytest.fixture(scope="module")
def evaluation(model, later, held_out_sets):
    tables = {"offers": later.offers, "impressions": later.impressions, "sets": held_out_sets}
    return recsys.evaluate(model, **tables)


def assert_has(figures, expected, tolerance=1e-6):
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def test_matching_figures_are_those_of_the_decisions(model, later, evaluation):
    answers, truth = model.match(later.offers.drop("product_id")), later.offers["product_id"]
    right = (answers["candidate_id"] == truth).fill_null(False)
    matched = answers["decision"] == "match"
    expected = {
        "top1": right.sum() / truth.count(),
        "precision": right.filter(matched).mean(),
        "recall": (right & matched).sum() / truth.count(),
        "false_match_rate": matched.filter(truth.is_null()).mean(),
    }
    result = evaluation["matching"]
    assert_has(result.figures, expected)
    assert 0.3 < result.baselines["lexical"]["f1"] < result.figures["f1"]
    assert result.figures["top1"] <= result.figures["candidate_recall"]


def test_matching_slices_count_the_offers_with_no_product(live_model, later):
    """Labels that deny a third of the products make false matches in every slice."""
    truth = later.offers["product_id"].set(pl.Series(np.arange(len(later.offers)) % 3 == 0), None)
    moved = later.products[:200].with_columns(category=pl.lit("Bargains > Odd lots"))
    live_model.apply([UpsertProduct(each) for each in moved.to_dicts()])
    departments = pl.concat([moved, later.products[200:]]).select(
        subject="product_id", category=pl.col("category").str.split(" > ").list.first()
    )
    answers = live_model.match(later.offers.drop("product_id")).with_columns(truth=truth)
    answers = answers.select(
        *("truth", "candidate_id", "decision"),
        subject=pl.coalesce("truth", "candidate_id"),
        merchant="merchant_id",
    ).join(departments, "subject", "left")
    matched = pl.col("decision") == "match"
    right = pl.col("candidate_id").eq_missing(pl.col("truth"))
    offers = later.offers.with_columns(product_id=truth)
    result = recsys.evaluate(live_model, offers=offers)["matching"]
    for by in ("merchant", "category"):
        grouped = answers.group_by(pl.col(by).fill_null(""))
        expected = grouped.agg(pl.len(), precision=right.filter(matched).mean())
        assert len(expected) == len(result.slices_by[by]) > 2
        for name, cases, precision in expected.iter_rows():
            found = result.slices_by[by][name]
            assert (found.cases, found.figures.get("precision")) == (
                cases,
                pytest.approx(precision),
            )
    precisions = [result.slices[name].figures["precision"] for name in ("head", "tail")]
    assert max(precisions) < 0.8
    assert result.figures["precision"] < 0.8


def test_categories_are_cut_where_they_first_differ(live_model, later):
    one, two = later.products[:2].to_dicts()
    paths = ["Shop > Food > Tea", "Shop > Home > Cups"]
    pairs = zip((one, two), paths, strict=True)
    live_model.apply([UpsertProduct(each | {"category": path}) for each, path in pairs])
    offers = later.products[:2].select("product_id", offer_id="product_id", title="name")
    result = recsys.evaluate(live_model, offers=offers)["matching"]
    assert {by: set(slices) for by, slices in result.slices_by.items()} == {
        "category": {"Shop > Food", "Shop > Home"}
    }


def test_the_settings_name_the_baselines(live_model, later, tmp_path):
    names = ["item-to-item", "likeness", "hnsw", "client-history"]
    live_model.selection.settings.baselines = names
    found = recsys.evaluate(live_model, sets=later.sets[:200])
    assert list(found["selection"].baselines) == names
    assert found["selection"].baselines["item-to-item"]["hit_at_10"] > 0.2
    found.write_report(tmp_path / "report.html")


def test_replacement_figures_are_those_of_the_lists(model, later, evaluation):
    ranks = []
    for event in later.impressions.filter("approved").partition_by("event_id"):
        asked = event.row(0, named=True)
        request = recsys.ReplacementRequest(
            asked["source_id"], asked["retailer_id"], asked["client_id"], 20
        )
        request.cart_ids = asked["cart_ids"] or ()
        listed = [each.product_id for each in model.replacement.replace([request])[0].substitutes]
        approved = set(event["candidate_id"])
        for wanted in approved:
            rivals = [each for each in listed if each == wanted or each not in approved]
            ranks.append(rivals.index(wanted) + 1 if wanted in rivals else np.inf)
    ranks, result = np.array(ranks), evaluation["replacement"]
    expected = {"hit_at_5": np.mean(ranks <= 5), "mrr_at_10": np.mean((ranks <= 10) / ranks)}
    assert_has(result.figures, expected, tolerance=0.01)  # a longer list may search further
    assert set(result.baselines) == {"lexical", "taxonomy"}
    assert sum(each.cases for each in result.slices.values()) == len(later.impressions)


def test_auc_lies_between_the_baseline_and_the_truth(later, evaluation):
    impressions, result = later.impressions, evaluation["replacement"]
    best = roc_auc_score(impressions["approved"], later.approval_probability(impressions))
    assert result.baselines["lexical"]["auc"] < result.figures["auc"] < best + 0.02


def test_selection_figures_are_those_of_the_suggestions(model, held_out_sets, evaluation):
    answers = model.complete(held_out_sets.filter(~pl.col("held_out")).drop("held_out"))
    wanted = held_out_sets.filter("held_out").join(answers, ["set_id", "product_id"], "left")
    ranks, result = wanted["rank"].cast(float).fill_null(np.inf).to_numpy(), evaluation["selection"]
    expected = {
        "hit_at_10": np.mean(ranks <= 10),
        "mrr_at_10": np.mean(1 / ranks),
        "coverage": answers["product_id"].n_unique() / len(model.catalog),
    }
    assert_has(result.figures, expected)
    assert result.baselines["popularity"]["hit_at_10"] < result.baselines["rules"]["hit_at_10"]
    assert result.baselines["popularity"]["log_likelihood"] < result.figures["log_likelihood"] < 0


def test_percentiles_span_the_whole_catalog(model):
    """With every other product held out in turn, any ranking has a mean of one half."""
    first, *others = model.catalog.ids
    sets = [
        {"set_id": other, "product_id": product, "held_out": product == other}
        for other in others
        for product in (first, other)
    ]
    result = recsys.evaluate(model, sets=sets)["selection"]
    for figures in (result.figures, *result.baselines.values()):
        assert figures["mean_percentile_rank"] == pytest.approx(0.5, abs=1e-3)
    assert result.figures["hit_at_10"] == pytest.approx(10 / len(others))
    for outcomes in (result.measurement.outcomes, result.measurement.baselines["popularity"]):
        assert np.exp(outcomes["log_likelihood"]).sum() == pytest.approx(1, abs=1e-3)


def test_figures_do_not_depend_on_parts_or_row_order(model, later, monkeypatch):
    tables = {"offers": later.offers, "impressions": later.impressions, "sets": later.sets}
    whole = recsys.evaluate(model, **tables)
    monkeypatch.setattr(parts, "PART_ROWS", 300)
    shuffled = {kind: t.sample(fraction=1, shuffle=True, seed=0) for kind, t in tables.items()}
    for pipeline, result in recsys.evaluate(model, **shuffled).items():
        assert result.cases == whole[pipeline].cases
        assert result.figures == pytest.approx(whole[pipeline].figures, abs=1e-4)


def test_the_seed_picks_the_held_out_items(model, later):
    runs = [recsys.evaluate(model, sets=later.sets, seed=seed).as_dict() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_a_repeated_row_does_not_give_the_held_out_item_away(model, held_out_sets, evaluation):
    again = held_out_sets.filter("held_out").with_columns(held_out=False)
    result = recsys.evaluate(model, sets=pl.concat([held_out_sets, again]))["selection"]
    assert result.figures == evaluation["selection"].figures


def test_training_data_is_called_out(model, shop, evaluation):
    found = recsys.evaluate(model, offers=shop.offers[:200], impressions=shop.impressions)
    assert "200 of 200 offers overlap the training data" in found["matching"].notes[0]
    assert "look like the training impressions" in found["replacement"].notes[0]
    assert (
        "look like the training sets"
        in recsys.evaluate(model, sets=shop.sets)["selection"].notes[0]
    )
    assert evaluation["replacement"].notes == evaluation["selection"].notes == []


def test_unseen_offers_have_a_slice_of_their_own(model, shop, later):
    new = later.offers[:100].with_columns(merchant_id=pl.lit("a new merchant"))
    mixed = recsys.evaluate(model, offers=pl.concat([shop.offers[:50], new]))["matching"]
    alone = recsys.evaluate(model, offers=new)["matching"]
    assert (alone.notes, mixed.slices["unseen"].cases) == ([], 100)
    assert mixed.slices["unseen"].figures == pytest.approx(alone.figures, abs=1e-5)


@pytest.mark.parametrize("approved", [True, False])
def test_one_outcome_gives_no_auc_and_no_nan(model, later, approved):
    found = recsys.evaluate(model, impressions=later.impressions.filter(approved=approved))
    json.dumps(found.as_dict(), allow_nan=False)
    assert "auc" not in found["replacement"].figures
    assert ("mrr_at_10" in found["replacement"].figures) == approved


@pytest.mark.parametrize(
    ("kind", "column"),
    [
        ("offers", "product_id"),
        ("impressions", "source_id"),
        ("impressions", "candidate_id"),
        ("impressions", "retailer_id"),
    ],
)
def test_rows_with_unknown_ids_are_left_out_and_counted(model, later, kind, column):
    table = getattr(later, kind)[:50]
    spoilt = table[:3].with_columns(pl.lit("stranger").alias(column))
    (result,) = recsys.evaluate(model, **{kind: pl.concat([spoilt, table])}).values()
    assert result.cases == 50
    assert "Left out 3 of 53" in result.notes[-1]
    assert "'stranger'" in result.notes[-1]
    with pytest.raises(TableError, match=r"no row can be evaluated.*'stranger'"):
        recsys.evaluate(model, **{kind: spoilt})


def test_sets_that_cannot_be_asked_are_left_out_and_counted(model):
    one, two, three = model.catalog.ids[:3]
    rows = [
        *[("two held", one, "no"), ("two held", two, "yes"), ("two held", three, "yes")],
        *[("alone", one, "yes"), ("none held", one, ""), ("none held", two, "no")],
        *[("unknown", one, "no"), ("unknown", "stranger", "yes")],
    ]
    sets = pl.DataFrame(rows, ["set_id", "product_id", "Held Out"], orient="row")
    result = recsys.evaluate(model, sets=sets)["selection"]
    assert result.cases == 2
    assert "Left out 3 of 5" in result.notes[-1]


def test_mistakes_of_use_name_their_cause(model, live_model, later):
    with pytest.raises(ConfigError, match="name a labelled table"):
        recsys.evaluate(model)
    with pytest.raises(TableError, match="needs the column 'product_id'"):
        recsys.evaluate(model, offers=later.offers.drop("product_id"))
    for kind in ("offers", "impressions", "sets"):
        with pytest.raises(TableError, match="has no rows"):
            recsys.evaluate(model, **{kind: getattr(later, kind).clear()})
    with pytest.raises(TableError, match="'held_out': 'perhaps' is not yes or no"):
        recsys.evaluate(model, sets=later.sets.with_columns(held_out=pl.lit("perhaps")))
    del live_model.tasks["selection"]
    with pytest.raises(NotTrainedError, match="the other bundle has no selection"):
        recsys.evaluate(model, sets=later.sets, compare=live_model)
