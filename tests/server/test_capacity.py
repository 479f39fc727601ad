"""Slices and turns, with a stand-in for the call so that nothing depends on a clock."""

import threading
from types import SimpleNamespace

import pytest

from recsys.changes import UpsertProduct
from recsys_api.v1.matching_pb2 import MatchOffersResponse
from recsys_server.errors import DeadlineError
from recsys_server.handlers.wire import Parts
from recsys_server.runtime.capacity import Capacity, Cost
from recsys_server.runtime.heavy_writes import apply_write
from recsys_server.runtime.turns import Turn, Turns
from tests.server.helpers import until


def call(seconds=100):
    return SimpleNamespace(time_remaining=lambda: seconds, is_active=lambda: True)


def test_slices_go_by_cost_and_keep_their_order():
    queries, slices = [200, 1, 60, 39, 1, 500, 1], []
    costs = [Cost(each, explained=1) for each in queries]
    Capacity(4, 1).each(list, queries, costs, call(), slices.append)
    assert slices == [[200], [1, 60, 39], [1], [500], [1]]


def test_only_two_large_answers_are_built_at_once(monkeypatch):
    monkeypatch.setenv("RECSYS_THREADS", "8")
    capacity, large = Capacity(64, 1), Cost(2000, explained=10_000)
    with capacity.turn(call(), large), capacity.turn(call(), large):
        with pytest.raises(DeadlineError, match="waited"):
            capacity.run(list, call(0.01), large)
        assert capacity.run(list, call(), Cost(2000)) == []
    assert capacity.run(list, call(), large) == []


def test_a_batch_cannot_take_its_turn_back_from_a_waiting_call():
    turns, order = Turns(1), []

    def waiter():
        with Turn(turns, call()):
            order.append("waiter")

    with Turn(turns, call()):
        threading.Thread(target=waiter).start()
        until(lambda: turns._waiting)
    with Turn(turns, call()):
        order.append("batch")
    assert order == ["waiter", "batch"]


def test_joined_slices_keep_every_result_and_the_first_fallback():
    parts = Parts()
    for name in ("", "first", "second"):
        parts.add(MatchOffersResponse(results=[{"offer_id": name}], bundle_id="b", fallback=name))
    whole = MatchOffersResponse.FromString(parts.joined())
    assert [each.offer_id for each in whole.results] == ["", "first", "second"]
    assert (whole.bundle_id, whole.fallback) == ("b", "first")


def test_long_work_stops_at_the_first_pause_after_its_deadline():
    left = [100]
    caller = SimpleNamespace(time_remaining=lambda: left[0], is_active=lambda: True)
    with Capacity(4, 1).turn(caller, Cost(100)) as turn:
        turn.pause()
        left[0] = 0
        with pytest.raises(DeadlineError):
            turn.pause()


@pytest.mark.parametrize(("letters", "whole"), [(100, True), (1000, False)])
def test_only_a_heavy_write_is_applied_in_parts(live_model, monkeypatch, letters, whole):
    def counted(changes, check):
        counts.append(len(changes))
        apply(changes, check=check)

    counts, apply, before = [], live_model.apply, len(live_model.catalog)
    monkeypatch.setattr(live_model, "apply", counted)
    fields = {"name": "Belt", "description": "a" * letters}
    changes = [UpsertProduct(fields | {"product_id": f"new-{number}"}) for number in range(1000)]
    apply_write(live_model, live_model.check(changes), len(repr(changes)))
    assert live_model.catalog.ids[before:] == [f"new-{number}" for number in range(1000)]
    assert (counts == [1000]) == whole
