"""A forgotten client is in no file and no answer, and nothing brings them back."""

import os

import pytest

import recsys
from recsys.archive.erasures import forget_in_store
from recsys.archive.export import Export
from recsys.archive.publishing import publish
from recsys.changes import ForgetClient, SetFeedback
from recsys.errors import ArchiveError, StoreError
from recsys_server.commands.archive import forget
from recsys_server.commands.erasing import forget_in_state
from recsys_server.journal.files import back_up
from tests.journal.hosts import files_holding, impression, impressions_in, known_of

ANN, BOB = "ann@example.com", "bob@example.com"


def visit(host, products, name):
    for client in (ANN, BOB):
        basket = SetFeedback(f"{name} {client}", products[:2], None, client)
        host.write(impression(products, f"{name} {client[:3]}", client), basket)


def test_no_file_model_or_training_has_them(
    host, tables, products, first_bundle, retrain, tmp_path
):
    visit(host, products, "trained")
    back_up(host.state, tmp_path / "backup")
    exported = Export([host.state], tables).tables
    host.serve(trained := retrain(only=["replacement", "selection"], **exported))
    visit(host, products, "archived")
    host.sync()
    visit(host, products, "recent")
    assert known_of(host.model, ANN, products[0]) == (3, 3)

    host.write(ForgetClient(ANN))
    host.sync()
    assert files_holding(BOB, host.state) and not files_holding(ANN, host.state)
    assert ANN not in Export([host.state], exported).tables["sets"]["client_id"]
    again = retrain(host.state, only=["replacement", "selection"], **exported)
    assert known_of(recsys.load(again), ANN, products[0]) == (0, 0)
    for step in (
        lambda: None,
        host.restart,
        lambda: host.serve(again),
        lambda: host.serve(first_bundle),
        lambda: host.serve(trained),
        lambda: host.restore(tmp_path / "backup"),
    ):
        step()
        assert known_of(host.model, ANN, products[0]) == (0, 0)
        assert known_of(host.model, BOB, products[0]) == (3, 3)
    host.sync()
    assert not files_holding(ANN, host.state)

    visit(host, products, "back")
    host.restart()
    assert known_of(host.model, ANN, products[0]) == (1, 1)


def test_a_host_that_was_cut_off_erases_what_it_had_and_shipped(new_host, products, tmp_path):
    store = tmp_path / "store"
    shipper, holder = new_host("shipper", store=store), new_host("holder", store=store)
    visit(shipper, products, "shipped late")
    visit(holder, products, "held")
    forget_in_store(shipper.store, [ANN])
    shipper.model_host.archiver.ship()
    for host in (holder, shipper, holder):
        host.sync()
    assert not files_holding(ANN, tmp_path)
    assert impressions_in(store) == {"shipped late bob": 1, "held bob": 1}
    assert known_of(holder.model, ANN, products[0]) == (0, 0)


def test_an_erasure_is_finished_when_the_store_is_back(new_host, products, tmp_path):
    host = new_host(store=tmp_path / "store")
    visit(host, products, "shipped")
    host.sync()
    visit(host, products, "waiting")
    (tmp_path / "store").rename(tmp_path / "away")
    host.stop()
    with pytest.raises(StoreError):
        forget_in_state(host.state, [ANN])
    assert not files_holding(ANN, host.state)
    (tmp_path / "away").rename(tmp_path / "store")
    host.start()
    host.sync()
    assert not files_holding(ANN, tmp_path)
    assert impressions_in(tmp_path / "store") == {"shipped bob": 1, "waiting bob": 1}


def test_a_state_and_a_store_are_for_their_owner(new_host, products, tmp_path):
    alone, joined = new_host("alone"), new_host("joined", store=tmp_path / "store")
    for host in (alone, joined):
        visit(host, products, "private")
        host.sync()
    made = [*alone.state.rglob("*"), tmp_path / "store", *(tmp_path / "store").rglob("*")]
    assert [path for path in made if path.stat().st_mode & 0o077] == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's store")
def test_root_leaves_a_store_to_its_owner(new_host, products, first_bundle, tmp_path):
    host = new_host(store=(store := tmp_path / "store"))
    visit(host, products, "shipped")
    host.sync()
    for path in (store, *store.rglob("*")):
        os.chown(path, 1234, 1234)
    forget([ANN], store=str(store))
    publish(first_bundle, host.store)
    assert not files_holding(ANN, store)
    assert {path.stat().st_uid for path in store.rglob("*")} == {1234}


def test_no_client_is_called_forgotten_in_an_empty_store(tmp_path):
    """Which is what a misspelt prefix of a bucket looks like."""
    (tmp_path / "events").mkdir()
    with pytest.raises(ArchiveError, match="no events and no bundle"):
        forget([ANN], store=str(tmp_path))


def test_an_update_leaves_them_out(host, tables, products, first_bundle):
    client = tables["sets"]["client_id"].drop_nulls()[0]
    assert any(known_of(host.model, client, products[0]))
    host.write(ForgetClient(client))
    updated = recsys.update(first_bundle, tables["products"], events=host.state)
    assert known_of(updated, client, products[0]) == (0, 0)
