"""Overload, deadlines, faulty plugins and shutdown. A plugin that hangs stands in for load."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

import pytest

import recsys
from recsys_api.v1.matching_pb2 import MatchOffersRequest
from recsys_api.v1.replacement_pb2 import (
    BatchGetReplacementsRequest,
    GetReplacementsRequest,
    StreamGetReplacementsRequest,
)
from recsys_api.v1.replacement_pb2_grpc import ReplacementServiceStub
from tests.server import faulty
from tests.server.helpers import command, fails, serving, until


@pytest.fixture(scope="module")
def folder(shop, tmp_path_factory):
    """A bundle that uses the faulty plugins, which are installed for the sidecars started here."""
    folder = tmp_path_factory.mktemp("faulty")
    stages = {"scorers": ["...", "moody", "spare"], "filters": ["...", "gate"]}
    stages["optional"] = ["spare", "gate"]
    config = {"matching": stages, "replacement": stages}
    recsys.train(shop.products, config=config, plugins=[faulty]).save(folder / "bundle")
    shutil.copy(faulty.__file__, folder)
    (installed := folder / "faulty-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[recsys]\nfaulty = faulty\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder))
        patch.setenv("FAULTS", str(folder))
        patch.setenv("RECSYS_THREADS", "1")  # so that a batch's slices run one after another
        yield folder


@pytest.fixture(scope="module")
def sidecar(folder):
    with serving(folder / "bundle", folder, "--max-requests", 4, "--max-streams", 2) as running:
        yield running


@pytest.fixture
def fault(folder):
    @contextmanager
    def during(name):
        (folder / name).touch()
        try:
            yield
        finally:
            (folder / name).unlink()

    return during


def in_progress(sidecar, sort, count):
    until(lambda: sidecar.metric("recsys_in_progress", sort=sort) == count)


def open_stream(sidecar, source_id):
    requests = SimpleQueue()
    outcomes = sidecar.client.stream_get_replacements(iter(requests.get, None))
    requests.put(StreamGetReplacementsRequest(request={"source_id": source_id}))
    return requests, outcomes


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("moody-raises", "raised ValueError"),
        ("moody-miscounts", "returned shape"),
        ("gate-raises", "raised ValueError"),
    ],
)
def test_a_faulty_plugin_is_named_and_not_quoted(sidecar, fault, popular, name, said):
    with fault(name), fails("INTERNAL", said) as caught:
        sidecar.replacements(popular[0])
    assert f"plugin {name.partition('-')[0]!r}" in caught.value.details()
    assert "private words" not in caught.value.details() + sidecar.log_text()
    assert said in sidecar.logged("call")[-1]["cause"]
    assert sidecar.replacements(popular[0]).replacements


def test_an_optional_stage_degrades_and_says_so(sidecar, fault, popular):
    with fault("spare-raises"):
        answer = sidecar.replacements(popular[0])
    assert answer.replacements
    assert "spare" in answer.fallback


def test_a_write_that_breaks_a_plugin_is_taken_back(sidecar, popular):
    sidecar.upsert({"product_id": popular[1], "name": "Renamed"})
    with fails("INTERNAL", "plugin 'moody'"):
        sidecar.upsert({"product_id": popular[1], "name": "Poison"}, key="once")
    until(lambda: sidecar.logged("reloaded"))
    assert sidecar.product(popular[1]).name == "Renamed"
    assert sidecar.upsert({"product_id": "cure", "name": "Cure"}, key="once").applied_count == 1


def test_overload_is_shed_while_health_answers(sidecar, fault, popular):
    with ThreadPoolExecutor(4) as pool, fault("replacement-hangs"):
        admitted = [pool.submit(sidecar.replacements, popular[0]) for _ in range(4)]
        in_progress(sidecar, "queries", 4)
        with fails("RESOURCE_EXHAUSTED", "overloaded"):
            sidecar.replacements(popular[0])
        assert command("health", sidecar.address).returncode == 0
        assert sidecar.status().bundle_id
    assert all(each.result().replacements for each in admitted)


def test_bulk_work_leaves_room_for_shoppers_and_stops_at_its_deadline(sidecar, fault, popular):
    bulk = MatchOffersRequest(offers=[{"title": "milk for cats"}] * 1000)
    with ThreadPoolExecutor(1) as pool, fault("matching-hangs"):
        abandoned = pool.submit(sidecar.client.match_offers, bulk, timeout=1)
        in_progress(sidecar, "large batches", 1)
        with fails("RESOURCE_EXHAUSTED", "large batches"):
            sidecar.client.match_offers(bulk)
        assert sidecar.replacements(popular[0]).replacements
        with fails("DEADLINE_EXCEEDED"):
            abandoned.result()
    until(lambda: sidecar.metric("recsys_request_seconds_count", code="DEADLINE_EXCEEDED"))


@pytest.mark.parametrize("count", [1, 2])
def test_a_few_costly_requests_are_bulk_work(sidecar, fault, popular, count):
    costly = [{"source_id": popular[0], "limit": 1000}] * count
    request = BatchGetReplacementsRequest(requests=costly, explain=True)
    with ThreadPoolExecutor(1) as pool, fault("replacement-hangs"):
        answer = pool.submit(sidecar.client.batch_get_replacements, request)
        in_progress(sidecar, "large batches", 1)
        assert sidecar.metric("recsys_in_progress", sort="queries") == 0
        with fails("RESOURCE_EXHAUSTED", "large batches"):
            sidecar.replacements(popular[0], limit=1000, explain=True)
    alone = sidecar.replacements(popular[0], limit=1000, explain=True)
    assert [each.response for each in answer.result().results] == [alone] * count


def test_too_large_an_answer_is_refused_before_any_work(sidecar, fault, popular):
    costly = [{"source_id": popular[0], "limit": 1000}] * 11
    ask = ReplacementServiceStub(sidecar.client.channel).BatchGetReplacements
    with fault("replacement-hangs"), fails("INVALID_ARGUMENT", "requests: their limits may add"):
        ask(BatchGetReplacementsRequest(requests=costly, explain=True), timeout=120)


def test_streams_are_limited_and_starve_nothing(sidecar, popular):
    streams = [open_stream(sidecar, popular[0]) for _ in range(2)]
    assert all(next(outcomes).response.replacements for _, outcomes in streams)
    refused, outcomes = open_stream(sidecar, popular[0])
    with fails("RESOURCE_EXHAUSTED", "streams"):
        next(outcomes)
    assert sidecar.replacements(popular[0]).replacements
    streams[0][1].cancel()
    for requests in (refused, streams[0][0], streams[1][0]):
        requests.put(None)
    in_progress(sidecar, "streams", 0)


def test_sigterm_stops_it_during_a_reload(folder, tmp_path):
    with serving(folder / "bundle", tmp_path) as sidecar:
        # Signals that are pending together are handed to different threads.
        for number in (signal.SIGSTOP, signal.SIGHUP, signal.SIGTERM, signal.SIGCONT):
            sidecar.process.send_signal(number)
        assert sidecar.process.wait(timeout=120) == 0


def test_sigterm_finishes_calls_and_closes_idle_streams(folder, fault, popular, tmp_path):
    flags = ["--drain-seconds", 600]
    with serving(folder / "bundle", tmp_path, *flags) as sidecar, ThreadPoolExecutor(1) as pool:
        requests, outcomes = open_stream(sidecar, popular[0])
        next(outcomes)
        with fault("replacement-hangs"):
            unfinished = pool.submit(sidecar.replacements, popular[0])
            in_progress(sidecar, "queries", 1)
            sidecar.process.terminate()
            until(lambda: sidecar.logged("draining"))
            assert command("health", sidecar.address).returncode == 1
            with fails("UNAVAILABLE", "shutting down"):
                sidecar.client.get_replacements(GetReplacementsRequest(source_id=popular[0]))
        assert unfinished.result().replacements
        with fails("UNAVAILABLE"):
            next(outcomes)
        requests.put(None)
        assert sidecar.process.wait(timeout=120) == 0
