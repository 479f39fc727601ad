"""Live changes count in all three pipelines on the next request."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from recsys import Offer, ReplacementRequest, SetRequest
from recsys.catalog.lock import ReadWriteLock
from recsys.changes import (
    Availability,
    DeleteProduct,
    ForgetClient,
    MatchFeedback,
    ReplacementFeedback,
    UpsertProduct,
)
from recsys.errors import RequestError, UnknownIdError
from recsys.requests import PrefillRequest


@pytest.fixture
def source(shop):
    counts = shop.impressions.group_by("source_id").len()
    return counts.sort("len", "source_id")["source_id"][-1]


def substitutes(model, source, retailer=None):
    (answer,) = model.replacement.replace([ReplacementRequest(source, retailer, limit=1000)])
    return {each.product_id: each for each in answer.substitutes}


def suggested(model, source, retailer=None):
    (answer,) = model.selection.complete([SetRequest([source], retailer_id=retailer, limit=1000)])
    return [each.product_id for each in answer.suggestions]


def matched(model, title):
    return model.matching.match([Offer(title)])[0]


def twin(model, source, product_id="new"):
    fields = model.product(source) | {"product_id": product_id, "gtin": None, "mpn": None}
    return UpsertProduct(fields | {"name": f"Zephyrine {fields['name']}"})


def test_a_product_is_offered_from_when_it_is_added_until_it_is_deleted(live_model, source):
    def offered():
        return [
            matched(live_model, added.fields["name"]).candidate_id == "new",
            "new" in substitutes(live_model, source),
            "new" in suggested(live_model, source),
        ]

    added = twin(live_model, source)
    live_model.apply([added])
    assert offered() == [True, True, True]
    live_model.apply([DeleteProduct("new")])
    assert offered() == [False, False, False]
    live_model.apply([added])
    assert offered() == [True, True, True]


def test_a_retailer_offers_a_product_only_while_it_stocks_it(live_model, source):
    here, there = live_model.stock.retailer_ids[:2]

    def offered(retailer):
        found = (substitutes(live_model, source, retailer), suggested(live_model, source, retailer))
        return ["new" in each for each in found]

    live_model.apply([twin(live_model, source)])
    assert offered(here) == [False, False]
    live_model.apply([Availability("new", True, here)])
    assert (offered(here), offered(there)) == ([True, True], [False, False])
    live_model.apply([Availability("new", False)])
    assert offered(here) == [False, False]
    live_model.apply([Availability("new", True)])
    assert (offered(here), offered(there)) == ([True, True], [False, False])


def test_an_edit_replaces_the_old_text(live_model, source):
    old = live_model.product(source)["name"]
    live_model.apply([UpsertProduct({"product_id": source, "name": "Quixotic garden gnome"})])
    assert matched(live_model, "Quixotic garden gnome").product_id == source
    assert matched(live_model, old).product_id != source


def test_approvals_move_a_substitute(live_model, source):
    before = substitutes(live_model, source)
    best, *_, worst = list(before)[:5]
    verdicts = [ReplacementFeedback(source, worst, True), ReplacementFeedback(source, best, False)]
    live_model.apply(verdicts * 200)
    after = substitutes(live_model, source)
    assert after[worst].probability > before[worst].probability
    assert after[best].probability < before[best].probability


def test_reviews_of_matches_are_remembered(live_model, source):
    title = "the usual, please"
    live_model.apply([MatchFeedback(Offer(title), source, confirmed=True)])
    assert matched(live_model, title).product_id == source
    live_model.apply([MatchFeedback(Offer(title), source, confirmed=False)])
    assert matched(live_model, title).product_id != source


def test_a_bad_batch_changes_nothing(live_model, source):
    with pytest.raises(UnknownIdError):
        live_model.apply([DeleteProduct(source), DeleteProduct("unknown")])
    with pytest.raises(RequestError, match="price"):
        live_model.apply([DeleteProduct(source), Availability(source, True, price=-1)])
    assert live_model.product(source)


def test_additions_are_found_while_they_pile_up_and_fold_in(live_model, source):
    def is_found(number):
        # The title is not the name, so only the text indexes can find it.
        offer = Offer(f"gnome GX{number} new")
        [match] = live_model.matching.match([offer], limit=100, explain=True)
        nearest = max(match.candidates, key=lambda each: each.features["lexical.cosine"])
        return nearest.product_id == f"n{number}"

    def add():
        for start in range(0, 1500, 100):
            numbers = range(start, start + 100)
            rows = [{"product_id": f"n{n}", "name": f"Gnome model GX{n}"} for n in numbers]
            live_model.apply([UpsertProduct(row) for row in rows])
            assert is_found(start)

    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(add)
        while not adding.done():
            assert substitutes(live_model, source)
            assert suggested(live_model, source)
        adding.result()
    for number in range(0, 1500, 97):
        assert is_found(number)


def test_readers_never_see_half_of_a_write():
    lock, pair, done = ReadWriteLock(), [0, 0], threading.Event()

    def read():
        while not done.is_set():
            with lock:
                first = pair[0]
                done.wait(0.0001)
                assert pair[1] == first

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        for number in range(200):
            with lock.writing():
                pair[0] = number
                done.wait(0.0001)
                pair[1] = number
            done.wait(0.0001)
        done.set()
        for reader in readers:
            reader.result()


def test_only_stocking_a_product_opens_a_retailer(live_model, source):
    with pytest.raises(UnknownIdError, match="tpyo"):
        live_model.apply([Availability(source, False, "tpyo")])
    assert "tpyo" not in live_model.stock.retailer_ids
    live_model.apply([Availability(source, True, "new"), Availability(source, False, "new")])
    live_model.apply([Availability(source, False, "new")])
    assert "new" in live_model.stock.retailer_ids


def test_a_change_that_comes_as_folding_ends_is_folded(live_model, source, monkeypatch):
    lock, folds, folded_twice = threading.Lock(), [], threading.Event()

    def release():
        if len(folds) == 1:
            live_model.apply([Availability(source, True)])
        lock.release()

    def fold():
        folds.append(None)
        if len(folds) == 2:
            folded_twice.set()

    live_model._live._folding = SimpleNamespace(acquire=lock.acquire, release=release)
    monkeypatch.setattr(live_model.replacement.engine.ensembler, "fold", fold)
    live_model.apply([Availability(source, False)])
    assert folded_twice.wait(30)


def write_after_first_read(model, monkeypatch, changes):
    """Make changes when the lock is first given up after a ranking."""
    pending, ranked = [changes], []
    model.selection.engine.on_stage = lambda stage, _: ranked.append(stage)
    leave = ReadWriteLock.__exit__

    def leave_and_write(lock, *error):
        leave(lock, *error)
        if ranked and pending and threading.current_thread() is threading.main_thread():
            model.apply(pending.pop())

    monkeypatch.setattr(ReadWriteLock, "__exit__", leave_and_write)


def test_a_write_comes_between_the_sets_of_a_prefill(live_model, source, monkeypatch):
    request = PrefillRequest(SetRequest([source]), 3, count=2, budget=1e6, max_per_category=2)
    before = live_model.selection.prefill(request).sets
    gone = before[1].added[0].product_id
    grown = UpsertProduct({"product_id": "new", "name": "Novelty"})
    write_after_first_read(live_model, monkeypatch, [grown, DeleteProduct(gone)])
    first, second = live_model.selection.prefill(request).sets
    assert first == before[0]
    assert gone not in [each.product_id for each in second.added]


def test_a_write_comes_between_the_slices_of_a_batch(live_model, source, monkeypatch):
    best = suggested(live_model, source)[0]
    write_after_first_read(live_model, monkeypatch, [DeleteProduct(best)])
    first, *_, last = live_model.selection.complete([SetRequest([source])] * 129)
    assert best in [each.product_id for each in first.suggestions]
    assert best not in [each.product_id for each in last.suggestions]


def test_approvals_raise_the_chance_of_any_substitute(live_model):
    for source in live_model.catalog.ids[::40]:
        before = substitutes(live_model, source)
        for candidate in list(before)[4:5]:
            live_model.apply([ReplacementFeedback(source, candidate, True)] * 5)
            after = substitutes(live_model, source)
            assert after[candidate].probability > before[candidate].probability


def test_a_forgotten_client_is_answered_as_a_stranger(live_model, shop, source):
    client, other = shop.sets["client_id"].mode()[0], shop.sets["client_id"][-1]

    def answers(client_id):
        replacement = ReplacementRequest(source, client_id=client_id)
        completion = SetRequest([source], client_id)
        return (
            live_model.replacement.replace([replacement], explain=True),
            live_model.selection.complete([completion], explain=True),
        )

    live_model.apply([ReplacementFeedback(source, live_model.catalog.ids[-1], True, None, client)])
    stranger, others = answers("never seen"), answers(other)
    assert client != other
    assert all(own != theirs for own, theirs in zip(answers(client), stranger, strict=True))
    live_model.apply([ForgetClient(client)])
    assert (answers(client), answers(other)) == (stranger, others)
