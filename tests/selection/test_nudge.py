import pytest

from benchmarks.selection import nudged_outfits
from recsys.changes import SetFeedback
from recsys.requests import SetRequest


def chances(model, **options):
    [answer] = model.selection.complete([SetRequest(model.catalog.ids[:1], limit=1000, **options)])
    return {each.product_id: each.probability for each in answer.suggestions}


def test_the_nudge_raises_the_true_keep_rate_without_pushing_winter_shorts(model, shop):
    plain, nudged = (nudged_outfits(model, shop, nudge, 150) for nudge in (0, 4))
    assert nudged.keep_rate > plain.keep_rate + 0.03
    assert nudged.winter_shorts < 0.3


def test_the_callers_own_chances_tilt_and_the_tilt_is_bounded(model):
    plain = chances(model)
    liked, *others = plain
    keep = {liked: 1.0} | dict.fromkeys(others, 0.0)
    tilted = chances(model, nudge=1000, keep_probabilities=keep)
    gain = tilted[liked] / plain[liked] / (tilted[others[0]] / plain[others[0]])
    assert gain == pytest.approx(model.selection.settings.max_tilt**2, rel=1e-3)
    assert sum(tilted.values()) == pytest.approx(sum(plain.values()), rel=1e-3)
    assert chances(model, keep_probabilities=keep) == plain


def test_returns_reported_later_turn_the_nudge_against_a_product(live_model):
    def tilt():
        nudged, plain = (chances(live_model, client_id="fussy", nudge=each) for each in (1, 0))
        return nudged[product] / plain[product]

    product = next(iter(chances(live_model)))
    live_model.apply([SetFeedback(f"s{n}", [product], None, "fussy") for n in range(8)])
    before = tilt()
    live_model.apply([SetFeedback(f"s{n}", [product], [], "fussy") for n in range(8)])
    assert tilt() < 0.8 * before
