"""Three sidecars that share a store: a folder, or the bucket that .ci/s3 names in S3_STORE."""

import os
import signal
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import grpc
import pytest

from recsys.archive.publishing import publish
from recsys.archive.stores import open_store
from recsys.changes import DeleteProduct
from recsys.errors import BundleError
from recsys_api.v1.admin_pb2 import ForgetClientsRequest
from recsys_api.v1.catalog_pb2 import DeleteProductsRequest
from recsys_server.commands.archive import forget
from recsys_server.runtime.syncing import Syncing
from tests.journal.hosts import files_holding, impression, impressions_in
from tests.server.helpers import approval, fails, serving, until

ANN = "ann@example.com"


@pytest.fixture
def store(tmp_path):
    bucket = os.environ.get("S3_STORE")
    return f"{bucket}/{uuid4().hex}" if bucket else tmp_path / "store"


@contextmanager
def down(store):
    """A bucket's server hangs, and a shared folder leaves an empty mount point."""
    if isinstance(store, str):
        os.kill(int(os.environ["S3_SERVER_PID"]), signal.SIGSTOP)
    else:
        away = store.rename(store.with_name("away"))
        store.mkdir()
    try:
        yield
    finally:
        if isinstance(store, str):
            os.kill(int(os.environ["S3_SERVER_PID"]), signal.SIGCONT)
        else:
            away.replace(store)


def has(sidecar, product_id):
    try:
        return bool(sidecar.product(product_id))
    except grpc.RpcError:
        return False


def approvals_of(sidecar, client_id, source_id):
    answer = sidecar.replacements(source_id, client_id=client_id, explain=True)
    return answer.replacements[0].features["client-approvals.approvals"]


def test_three_sidecars_learn_roll_back_and_forget(
    store, first_bundle, products, retrain, tmp_path
):
    def everywhere(condition):
        until(lambda: all(map(condition, fleet)))

    def roll_out(bundle):
        bundle_id = publish(bundle, open_store(store))
        everywhere(lambda sidecar: sidecar.status().bundle_id == bundle_id)

    with ExitStack() as running:
        flags = ("--store", store, "--sync-seconds", 0.2)
        fleet = [running.enter_context(serving(first_bundle, tmp_path / n, *flags)) for n in "abc"]
        for name, sidecar in zip("abc", fleet, strict=True):
            sidecar.record(approval(*products[:2], event_id=name))
        fleet[0].client.delete_products(DeleteProductsRequest(product_ids=products[5:6]))
        fleet[1].record(approval(*products[:2], event_id="ann's", client_id=ANN))

        with down(store):
            fleet[2].upsert({"product_id": "new", "name": "Written while the store was down"})
            assert str(store) in until(lambda: fleet[2].status().archive_problem)
            assert fleet[2].metric("recsys_archive_up") == 0
            assert fleet[2].status().unarchived_count > 0
            assert fleet[2].replacements(products[0]).replacements
        everywhere(lambda sidecar: has(sidecar, "new") and not sidecar.status().unarchived_count)
        assert impressions_in(store) == {"a": 1, "b": 1, "c": 1, "ann's": 1}

        roll_out(trained := retrain(store))
        everywhere(lambda sidecar: sidecar.metric("recsys_journal_feedback") == 0)
        roll_out(first_bundle)
        for sidecar in fleet:
            assert has(sidecar, "new") and not has(sidecar, products[5])
            assert approvals_of(sidecar, ANN, products[0]) == pytest.approx(0.693, abs=0.01)

        forget([ANN], address=fleet[0].address)
        assert impressions_in(store) == {"a": 1, "b": 1, "c": 1}
        forget(["someone else"], state=fleet[1].state)
        roll_out(trained)
        everywhere(lambda sidecar: not approvals_of(sidecar, ANN, products[0]) > 0)
        until(lambda: not files_holding(ANN, tmp_path))
        with fails("INVALID_ARGUMENT", "client_ids[0]"):
            fleet[0].client.forget_clients(ForgetClientsRequest(client_ids=[" "]))


def test_a_host_brings_its_past_and_a_new_one_catches_up(new_host, products, store):
    old = new_host("old")
    old.write(DeleteProduct(products[5]), impression(products, "before the fleet"))
    old.stop(ship=True)
    old.store = open_store(store)
    old.start()
    assert impressions_in(store) == impressions_in(old.state) == {"before the fleet": 1}
    assert not new_host("new", store=store).has(products[5])


def test_a_bad_publication_stops_no_host(new_host, first_bundle, store):
    host = new_host(store=store)
    good = publish(first_bundle, host.store)
    host.model_host.reload()
    host.link.unlink()
    host.store.write("bundles/bad.tar", b"not a bundle")
    host.store.write("published.json", b'{"bundle_id": "bad", "time": "now"}')
    assert host.model_host.bundles.is_outdated(good)
    with pytest.raises(BundleError, match=r"bad\.tar is damaged"):
        host.model_host.reload()
    assert not host.model_host.bundles.is_outdated(good)
    host.restart()
    assert host.model.manifest.bundle_id == good


def test_a_publication_that_cannot_be_fetched_is_tried_again(new_host, first_bundle, tmp_path):
    host = new_host(store=tmp_path / "store")
    model, syncing = host.model, Syncing(host.model_host, seconds=0.05, drain_seconds=60)
    try:
        host.store.write("published.json", b'{"bundle_id": "bad", "time": "now"}')
        assert "bad.tar is missing" in until(lambda: syncing.problem)
        assert syncing.finish_erasures(timeout=60)
        assert host.model is model
        publish(first_bundle, host.store)
        until(lambda: host.model is not model and not syncing.problem)
    finally:
        syncing.close()


def test_a_host_starts_without_its_store_and_catches_up(new_host, products, retrain, tmp_path):
    host = new_host(store=(store := tmp_path / "store"))
    host.write(impression(products, "trained"))
    host.sync()
    bundle_id = publish(retrain(store), host.store)
    host.model_host.reload()
    with down(store):
        host.restart()
        host.write(impression(products, "waiting"))
        assert host.model.manifest.bundle_id == bundle_id
        assert not list(store.iterdir())
    host.sync()
    assert impressions_in(store) == {"trained": 1, "waiting": 1}
