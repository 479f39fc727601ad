"""Writes count at once, count once, and outlive the process and the bundle."""

import resource
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import recsys
from benchmarks.endurance import lost_or_repeated
from recsys.tables import read_table
from recsys_api.v1.admin_pb2 import ReloadRequest
from recsys_api.v1.catalog_pb2 import SetAvailabilityRequest
from recsys_api.v1.feedback_pb2 import RecordFeedbackRequest
from recsys_api.v1.feedback_pb2_grpc import FeedbackServiceStub
from recsys_api.v1.matching_pb2 import MatchOffersRequest
from recsys_server.commands.processes import health_status
from tests.server.helpers import approval, command, fails, ids, serving, until


def test_a_product_comes_back_as_it_was_sent(sidecar):
    sent = {"product_id": "007", "name": "=Tea", "price": 0, "tags": ["vegan"], "gtin": "0012"}
    sidecar.upsert(sent | {"attributes": {"Leaf Size": "large"}})
    product = sidecar.product("007")
    assert product == type(product)(**sent, attributes={"leaf_size": "large"})


def test_allergens_come_as_fields_or_as_attributes(sidecar):
    label = {
        "allergens": ["milk", "soy"],
        "traces": ["nuts"],
        "ingredients": "milk, " * 500 + "soy",
    }
    sidecar.upsert({"product_id": "a", "name": "Fudge"} | label)
    sidecar.upsert({"product_id": "b", "name": "Fudge", "attributes": {"Allergens": "milk, soy"}})
    first, second = map(sidecar.product, "ab")
    assert first == type(first)(product_id="a", name="Fudge", **label)
    assert second.allergens == ["milk", "soy"]


def test_an_id_is_cleaned_as_in_a_file(sidecar):
    sidecar.upsert({"product_id": "\ufeffmarked", "name": "First"})
    sidecar.upsert({"product_id": "marked", "name": "Second"})
    assert sidecar.product(" marked").name == "Second"
    with fails("INVALID_ARGUMENT", "products[0].product_id"):
        sidecar.upsert({"product_id": "\u200b", "name": "Blank"})
    with fails("INVALID_ARGUMENT", "products[0].price"):
        sidecar.upsert({"product_id": "dear", "name": "Dear", "price": 1e308})


def test_metrics_say_how_each_bundle_fares(sidecar, popular):
    shown = {"bundle_id": "0123456789abcdef", "rank": 2}
    events = [approval(*popular[2:4], approved=each, **shown) for each in (True, True, True, False)]
    sidecar.record(*events, *events)
    assert sidecar.metric("recsys_approval_rate", bundle_id=shown["bundle_id"]) == 0.75

    served = {"bundle_id": sidecar.status().bundle_id, "pipeline": "replacement"}
    names = ("recsys_lists_total", "recsys_empty_lists_total")
    lists, empty = (sidecar.metric(name, **served) for name in names)
    assert sidecar.replacements(popular[0]).replacements
    assert not sidecar.replacements(popular[0], needs=["lupin-free", "halal", "decaf"]).replacements
    assert sidecar.metric("recsys_empty_list_share", **served) == (empty + 1) / (lists + 2)


def test_a_batch_is_all_or_nothing(sidecar, popular):
    before = sidecar.status().journal_entries
    with fails("INVALID_ARGUMENT", "products[1].name"):
        sidecar.upsert({"product_id": "half", "name": "Half"}, {"product_id": "nameless"})
    with fails("NOT_FOUND", "candidate_id"):
        sidecar.record(approval(*popular[:2], key="half"), approval(popular[0], "unknown"))
    with fails("NOT_FOUND"):
        sidecar.product("half")
    assert sidecar.status().journal_entries == before
    assert sidecar.record(approval(*popular[:2], key="half")).applied_count == 1


def test_a_key_counts_once_even_in_one_batch_or_at_the_same_time(sidecar, popular):
    event = approval(*popular[:2])
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: sidecar.record(event, event), range(4)))
    assert sum(answer.applied_count for answer in answers) == 1
    assert sum(answer.duplicate_count for answer in answers) == 7


A_SET = {"set_id": "s", "product_ids": ["a"]}
A_PAIR = {"source_id": "a", "candidate_id": "b"}


@pytest.mark.parametrize(
    ("event", "field"),
    [
        ({"idempotency_key": "", "set": A_SET}, "idempotency_key"),
        ({}, "kind"),
        ({"replacement": A_PAIR}, "replacement.approved"),
        ({"match": {"offer": {"title": "Tea"}}}, "match.confirmed"),
        ({"match": {"offer": {"title": "Tea"}, "confirmed": False}}, "match.product_id"),
        ({"match": {"confirmed": True}}, "match.offer"),
        ({"match": {"offer": {"title": "\ufeff"}, "confirmed": True}}, "match.offer"),
        ({"set": A_SET | {"set_id": "\ufeff"}}, "set.set_id"),
        ({"set": A_SET | {"kept_ids": ["b"]}}, "set.kept_ids"),
        ({"set": A_SET | {"context": {"Set ID": "b"}}}, "set.context"),
        ({"set": A_SET | {"timestamp": {"seconds": 1_700_000_000_000}}}, "set.timestamp"),
    ],
)
def test_a_bad_event_is_refused(sidecar, event, field):
    request = RecordFeedbackRequest(events=[{"idempotency_key": "bad"} | event])
    with fails("INVALID_ARGUMENT", f"events[0].{field}:"):
        FeedbackServiceStub(sidecar.client.channel).RecordFeedback(request)


def test_bad_catalog_writes_are_refused(sidecar, popular):
    with fails("INVALID_ARGUMENT", "changes[0].available"):
        change = {"product_id": popular[0], "price": 1}
        sidecar.client.set_availability(SetAvailabilityRequest(changes=[change]))
    with fails("INVALID_ARGUMENT", "products[0].attributes"):
        sidecar.upsert({"product_id": "a", "name": "Tea", "attributes": {"Price": "1"}})


def test_a_full_disk_refuses_writes_and_answers_reads(sidecar, popular):
    event, pid, size = approval(*popular[:2]), sidecar.process.pid, resource.RLIMIT_FSIZE
    limits = resource.prlimit(pid, size)
    resource.prlimit(pid, size, (0, limits[1]))  # no file can be written, the log included
    try:
        with fails("RESOURCE_EXHAUSTED", "disk"):
            sidecar.record(event)
        with fails("RESOURCE_EXHAUSTED", "disk"):
            sidecar.upsert({"product_id": "no-room", "name": "Tea"})
        with fails("NOT_FOUND"):
            sidecar.product("no-room")
        assert sidecar.replacements(popular[0]).replacements
        assert command("health", sidecar.address, "--service", "feedback").returncode == 1
    finally:
        resource.prlimit(pid, size, limits)
    assert sidecar.record(event).applied_count == 1
    assert command("health", sidecar.address, "--service", "feedback").returncode == 0


def test_killing_it_loses_and_repeats_nothing(bundle_path, popular, tmp_path):
    acknowledged, faults = lost_or_repeated(bundle_path, tmp_path, popular[:2], kills=2)
    assert acknowledged > 0
    assert faults == 0


def test_reloads_fail_no_request_and_lose_no_write(bundle_path, shop, popular, tmp_path):
    served, other = tmp_path / "current", tmp_path / "other"
    recsys.train(shop.products, only="replacement").save(other)
    served.symlink_to(bundle_path)
    done = threading.Event()

    def ask():
        seen = {}
        while not done.is_set():
            answer = sidecar.replacements(popular[0], unavailable_ids=["unknown"])
            assert seen.setdefault(answer.bundle_id, answer.calibrated) == answer.calibrated
        return seen

    def write():
        written = 0
        while not done.wait(0.02):
            sidecar.upsert({"product_id": f"new{written}", "name": f"Novelty {written}"})
            written += 1
        return written

    with serving(served, tmp_path) as sidecar, ThreadPoolExecutor(2) as pool:
        first = sidecar.status().bundle_id
        asking, writing = pool.submit(ask), pool.submit(write)
        try:
            served.unlink()
            served.symlink_to(other)
            sidecar.process.send_signal(signal.SIGHUP)
            second = until(lambda: sidecar.logged("reloaded"))[0]["bundle_id"]

            (other / "given" / "catalog" / "table.parquet").write_bytes(b"damaged")
            with fails("FAILED_PRECONDITION", "table.parquet"):
                sidecar.client.reload(ReloadRequest())
        finally:
            done.set()
        assert asking.result() == {first: True, second: False}
        assert sidecar.status().bundle_id == second
        written = writing.result()  # first, or the last write may still be on its way
        assert sidecar.status().product_count == len(shop.products) + written
        with fails("FAILED_PRECONDITION", "no matching"):
            sidecar.client.match_offers(MatchOffersRequest(offers=[{"title": "Tea"}]))
        assert command("health", sidecar.address, "--service", "matching").returncode == 1


def test_a_bundle_trained_on_an_export_counts_each_event_once(bundle_path, shop, popular, tmp_path):
    bundle, tables = shutil.copytree(bundle_path, tmp_path / "bundle"), tmp_path / "tables"
    tables.mkdir()
    shop.products.write_parquet(tables / "products.parquet")
    shop.impressions.head(1500).write_parquet(tables / "impressions.parquet")
    given = {kind: tables / f"{kind}.parquet" for kind in ("products", "impressions")}
    flags = [part for kind, path in given.items() for part in (f"--{kind}", path)]

    with serving(bundle, tmp_path, "--journal-limit", 30) as sidecar:
        source, candidate = popular[0], ids(sidecar.replacements(popular[0]).replacements)[1]
        sidecar.upsert({"product_id": "new", "name": "Novelty"})
        events = [approval(source, candidate) for _ in range(30)]
        sidecar.record(*events)
        with fails("RESOURCE_EXHAUSTED", "--journal-limit"):
            sidecar.record(approval(source, candidate))
        sidecar.client.reload(ReloadRequest())
        assert health_status(sidecar.address, "recsys_api.v1.FeedbackService") == "NOT_SERVING"

        for _ in range(2):
            out = ["--out", tables, "--format", "parquet"]
            assert command("export", "--state", sidecar.state, *flags, *out).returncode == 0
        assert len(read_table(given["impressions"], "impressions")) == 1530
        trained = recsys.train(**given, only="replacement")
        trained.save(bundle)
        sidecar.client.reload(ReloadRequest())
        assert health_status(sidecar.address, "recsys_api.v1.FeedbackService") == "SERVING"

        (expected,) = trained.replacement.replace([recsys.ReplacementRequest(source)], explain=True)
        served = sidecar.replacements(source, explain=True).replacements
        assert ids(served) == ids(expected.substitutes)
        place = ids(served).index(candidate)
        assert dict(served[place].features) == pytest.approx(expected.substitutes[place].features)
        assert sidecar.product("new").name == "Novelty"
        assert sidecar.metric("recsys_journal_feedback") == 0
        assert sidecar.record(*events).duplicate_count == 30
        assert sidecar.record(approval(source, candidate)).applied_count == 1
