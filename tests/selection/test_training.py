import random

import numpy as np
import polars as pl
import pytest
import torch

import recsys
from recsys.api import Pooler, hookimpl
from recsys.engine.registry import Registry
from recsys.errors import TableError
from recsys.requests import PrefillRequest, SetRequest

PRODUCTS = [{"product_id": str(number), "name": "thing"} for number in range(40)]
QUICK = {"set-network": {"width": 32, "hidden": 64, "steps": [150, 150], "batch_sets": 64}}


def rows_of(sets, **columns):
    return [
        {"set_id": at, "product_id": str(item), **{key: columns[key][at] for key in columns}}
        for at, items in enumerate(sets)
        for item in items
    ]


def trained(rows, options=QUICK, settings=(), **arguments):
    config = {"selection": {"options": options, **dict(settings)}}
    return recsys.train(PRODUCTS, sets=rows, only="selection", config=config, **arguments)


def best(model, *arguments, **options):
    [answer] = model.selection.complete([SetRequest(*arguments, **options)])
    return answer.suggestions[0].product_id


def pairs(count=400):
    return [[2 * (at % 20), 2 * (at % 20) + 1] for at in range(count)]


@pytest.mark.parametrize("sets", [[[1], [2], [3, 3]], [[1, "unknown"]]])
def test_sets_of_one_item_get_a_plain_message(sets):
    with pytest.raises(TableError, match="no set has two different known products"):
        trained(rows_of(sets))


def test_a_return_is_no_purchase():
    bought = rows_of([[1, 2]] * 3, quantity=[1, 0.5, None])
    returned = [{"set_id": n, "product_id": "3", "quantity": q} for n in range(3) for q in (1, -1)]
    returned += [{"set_id": "credit", "product_id": item, "quantity": 0} for item in "13"]
    model = trained(bought + returned)
    assert model.selection.label_counts[:4].tolist() == [0, 3, 3, 0]
    assert "selection: left out 8 of 14 rows as returns, by their quantity" in model.manifest.notes
    assert model.complete(bought[:1] + returned).equals(model.complete(bought[:1]))


def test_one_set_is_enough_to_answer_and_to_say_that_nothing_can_be_nudged(tmp_path):
    trained(rows_of([[1, 2]])).save(tmp_path / "bundle")
    model = recsys.load(tmp_path / "bundle")
    model.warm_up()
    assert best(model, ["1"]) == "2"
    answer = model.selection.prefill(PrefillRequest(SetRequest(["1"], nudge=1), 5))
    assert len(answer.sets[0].added) == 4
    assert answer.fallback.startswith("not nudged")


def test_context_is_kept_only_where_it_helps():
    rng = random.Random(0)
    weather = [rng.choice(["Wet", "Dry"]) for _ in range(1000)]
    sets = [[rng.randrange(2, 40), int(each == "Wet")] for each in weather]
    rows = rows_of(sets, Weather=weather, till=[rng.choice("abc") for _ in sets])
    model = trained([row | {"line": at} for at, row in enumerate(rows)], preset="pooled-set")
    assert best(model, ["7"], context={"WEATHER": "wet "}) == "1"
    assert best(model, ["7"], context={"weather": "dry"}) == "0"
    assert model.manifest.notes == [
        "selection: 'line' varies within sets, so it is not context",
        "selection: context that the set network does without: till",
    ]


def test_the_seed_decides_everything_and_the_order_of_rows_nothing():
    rows = rows_of(pairs(200))
    first, second = (trained(each).complete(rows[:1]) for each in (rows, rows[::-1]))
    assert first.equals(second)
    assert not first.equals(trained(rows, settings={"seed": 1}).complete(rows[:1]))


def test_validation_is_on_later_sets_that_nothing_has_seen():
    later = [[number, (number + 20) % 40] for number in range(20)] * 5
    days = [1_700_000_000 + 3600 * at for at in range(500)]
    model = trained(rows_of(pairs() + later, timestamp=days), settings={"candidates": 2})
    assert model.manifest.validation["selection"]["candidate_recall"] < 0.25


@pytest.mark.parametrize("block", [4096, 32])
def test_item_to_item_learns_partners_and_rivals_in_one_block_or_many(block):
    sets = [[4 * (at % 10), 4 * (at % 10) + 1 + at // 10 % 2] for at in range(600)]
    model = trained(rows_of(sets), QUICK | {"item-to-item": {"block": block, "penalty": 1}})
    for hub in range(0, 40, 4):
        [answer] = model.selection.complete([SetRequest([str(hub + 1)], limit=40)], explain=True)
        weights = {
            each.product_id: each.features["item-to-item.sum"] for each in answer.suggestions
        }
        assert weights[str(hub)] > 0 > weights[str(hub + 2)]


@pytest.mark.parametrize("name", ["sum", "mean", "root-n", "max", "attention"])
def test_a_pooler_ignores_order_and_padding_and_trains(name):
    torch.manual_seed(0)
    module = Registry().find(name, Pooler, "selection").factory.module(None, 8)
    vectors, mask = torch.randn(2, 5, 8), torch.tensor([[1.0, 1, 1, 0, 0], [0] * 5])
    pooled = module(vectors, mask).detach().numpy()
    turned = module(vectors[:, [2, 0, 1]], mask[:, :3]).detach().numpy()
    np.testing.assert_allclose(pooled, turned, atol=1e-5)
    assert not pooled[1].any()
    options = {"set-network": QUICK["set-network"] | {"pooler": name}}
    assert best(trained(rows_of(pairs()), options, preset="pooled-set"), ["6"]) == "7"


def test_a_third_partys_pooler_is_one_module():
    class Squashing(torch.nn.Module):
        def forward(self, vectors, mask):
            return (vectors * mask[..., None]).sum(1).tanh()

    class Squashed(Pooler):
        name = "squashed"

        def module(self, width):
            return Squashing()

    class Hooks:
        @hookimpl
        def recsys_poolers(self):
            return [Squashed]

    options = {"set-network": QUICK["set-network"] | {"pooler": "squashed"}}
    model = trained(rows_of(pairs()), options, preset="pooled-set", plugins=[Hooks()])
    assert best(model, ["6"]) == "7"


def test_the_sampled_softmax_learns_too():
    options = {"set-network": QUICK["set-network"] | {"negatives": 4, "batch_sets": 24}}
    options["set-network"]["steps"] = [300, 300]
    model = trained(pl.DataFrame(rows_of(pairs())), options, preset="pooled-set")
    assert sum(best(model, [str(item)]) == str(item + 1) for item in range(0, 40, 2)) >= 18
