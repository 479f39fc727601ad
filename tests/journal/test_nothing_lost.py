"""Each way in which an operator's ordinary day could lose or change an acknowledged write."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import recsys
from recsys.archive.export import Export
from recsys.archive.journal_file import FILE
from recsys.changes import (
    Availability,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.errors import JournalError, RequestError, TableError
from recsys.tables import read_table, write_table
from recsys_server.journal.files import back_up
from tests.journal.hosts import impression, impressions_in


def test_the_same_export_a_week_later_has_both_weeks(host, tables, products, retrain, tmp_path):
    earlier = {kind: tables[kind] for kind in ("products", "impressions")}
    host.write(impression(products, "week 1"), DeleteProduct(products[5]))
    host.write(Availability(products[0], True, "opened"), SetFeedback("s", products[:2]))
    files = Export([host.state], earlier).write(tmp_path / "tables", "csv")
    host.serve(retrain(**{kind: files[kind] for kind in earlier}))
    assert host.journal.feedback == 1  # the set

    host.write(impression(products, "week 2"))
    Export([host.state], earlier).write(tmp_path / "tables", "csv")
    weeks = read_table(files["impressions"], "impressions").slice(len(earlier["impressions"]))
    assert weeks["event_id"].to_list() == ["week 1", "week 2"]
    assert products[5] not in read_table(files["products"], "products")["product_id"]
    assert {path.stat().st_mode & 0o777 for path in files.values()} == {0o600}


def test_an_export_replaces_no_file_that_holds_more(new_host, products, tmp_path):
    first, second = new_host("first"), new_host("second")
    first.write(impression(products, "first"))
    second.write(impression(products, "second"))
    (file,) = Export([first.state]).write(tmp_path, "csv").values()
    with pytest.raises(TableError, match="--impressions"):
        Export([second.state]).write(tmp_path, "csv")
    Export([second.state], {"impressions": file}).write(tmp_path, "csv")
    assert read_table(file, "impressions")["event_id"].to_list() == ["first", "second"]


def test_writes_after_a_restore_are_kept_and_so_are_those_before(host, products, retrain, tmp_path):
    host.write(impression(products, "backed up"))
    back_up(host.state, tmp_path / "backup")
    host.write(impression(products, "trained"), DeleteProduct(products[5]))
    host.serve(retrain(host.state))
    host.restore(tmp_path / "backup")
    host.write(impression(products, "new"), DeleteProduct(products[6]))
    host.model_host.reload()
    assert impressions_in(host.state) == {"backed up": 1, "trained": 1, "new": 1}
    assert host.journal.feedback == 1
    assert not host.has(products[5]) and not host.has(products[6])


def test_a_host_seeded_with_a_copy_has_events_of_its_own(host, new_host, products, tmp_path):
    host.write(impression(products, "copied"))
    host.stop()
    shutil.copytree(host.state, tmp_path / "second" / "state")
    host.start()
    second = new_host("second")
    host.write(impression(products, "first"))
    second.write(impression(products, "second"))
    chained = Export([second.state], Export([host.state]).tables).tables["impressions"]
    assert chained["event_id"].to_list() == ["copied", "first", "second"]
    assert impressions_in(second.state, host.state) == {"copied": 1, "first": 1, "second": 1}


def test_a_rollback_undoes_no_write(host, products, first_bundle, retrain):
    gone, empty, mislabelled = products[5:8]
    product, offer = host.model.product(mislabelled), recsys.Offer("the usual")
    host.write(UpsertProduct(product | {"tags": ["gluten-free"]}))
    host.serve(wrong := retrain(host.state))
    host.write(DeleteProduct(gone), Availability(empty, False))
    host.write(UpsertProduct(product | {"tags": None}), MatchFeedback(offer, products[0], True))
    host.serve(retrain(host.state, only="matching"))
    assert host.journal.feedback == 0
    for older in (wrong, first_bundle):
        host.write(Availability(empty, False))  # which is still to be shipped
        host.serve(older)
        assert not host.has(gone) and not host.offers(empty)
        assert host.model.product(mislabelled)["tags"] is None
        assert host.journal.feedback == 1
    assert host.match(offer).product_id == products[0]


def test_verdicts_mean_the_same_after_a_reload_and_after_training(host, products, retrain):
    early = recsys.Offer("Garden gnome", gtin="4006381333931")
    late = recsys.Offer("Garden gnome", "late", gtin="4006381333931", sku="7", merchant_id="m")
    gnome = {"product_id": "gnome", "name": "Garden gnome", "gtin": "4006381333931"}
    one, other = (recsys.Offer("the usual", name, merchant_id="m") for name in ("one", "other"))
    host.write(MatchFeedback(early, None, True))
    host.write(UpsertProduct(gnome))
    host.write(MatchFeedback(late, None, True), UpsertProduct(gnome | {"price": 9.0}))
    host.write(MatchFeedback(one, products[0], True), MatchFeedback(other, products[0], False))

    def answers():
        return [host.match(offer).product_id for offer in (early, late, one, other)]

    assert answers() == ["gnome", None, products[0], None]
    host.model_host.reload()
    assert answers() == ["gnome", None, products[0], None]
    host.serve(retrain(host.state, only="matching"))
    assert answers() == ["gnome", None, products[0], None]


def test_text_is_cleaned_as_in_a_file(host, products, tmp_path):
    first, second = products[:2]
    host.write(UpsertProduct({"product_id": f"\ufeff{first}", "name": "Marked"}))
    host.write(UpsertProduct({"product_id": first, "name": "Plain"}))
    host.write(MatchFeedback(recsys.Offer("Tea", " ", sku="\u200b9 "), f" {first}", True))
    host.write(ReplacementFeedback(f"{first}\t", second, True, " ", "\ufeffann", " ", None, [" "]))
    for blank in (
        UpsertProduct({"product_id": "\ufeff", "name": "Tea"}),
        Availability(first, False, " "),
        MatchFeedback(recsys.Offer("Tea"), " ", True),
    ):
        with pytest.raises(RequestError):
            host.write(blank)
    host.restart()
    assert host.model.product(first)["name"] == "Plain"
    assert host.match(recsys.Offer("Tea", sku=" 9")).product_id == first
    read = {}
    for kind, table in Export([host.state]).tables.items():
        write_table(table, tmp_path / f"{kind}.csv")
        read[kind] = read_table(tmp_path / f"{kind}.csv", kind)
    assert read["offers"]["sku", "product_id"].rows() == [("9", first)]
    assert read["impressions"]["client_id", "retailer_id"].rows() == [("ann", None)]


def cut_to_nothing(file):
    file.write_bytes(b"")


def cut_in_half(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def overwritten(file):
    file.write_text("not a database" * 100)


def with_one_letter_changed(file):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        (body,) = db.execute("SELECT body FROM catalog").fetchone()
        db.execute("UPDATE catalog SET body = ?", [body[:-4] + b"?" + body[-3:]])  # of the id


def running(statement):
    def with_a_damaged_row(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            assert db.execute(statement).rowcount

    return with_a_damaged_row


DAMAGES = [
    cut_to_nothing,
    cut_in_half,
    overwritten,
    with_one_letter_changed,
    running("UPDATE catalog SET body = substr(body, 1, 30)"),
    running("UPDATE writers SET id = 'another'"),
    running("INSERT INTO outbox VALUES ('w', NULL, 1, x'')"),
]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_journal_is_named_and_rebuilt_from_the_archive(host, products, damage):
    host.write(DeleteProduct(products[5]))
    host.stop(ship=True)
    damage(host.state / FILE)
    for use in (host.start, lambda: Export([host.state])):
        with pytest.raises(JournalError, match=f"{FILE} is damaged.*move {FILE}"):
            use()
    (host.state / FILE).unlink()
    host.start()
    assert not host.has(products[5])


def test_no_product_says_nothing_of_one_that_an_update_adds(host, tables, first_bundle, tmp_path):
    offer = recsys.Offer("Garden gnome", gtin="4006381333931")
    gnome = {"product_id": "gnome", "name": offer.title, "gtin": offer.gtin}
    host.write(MatchFeedback(offer, None, True))
    recsys.update(first_bundle, [*tables["products"].to_dicts(), gnome]).save(tmp_path / "updated")
    host.serve(tmp_path / "updated")
    assert host.match(offer).product_id == "gnome"
    host.write(MatchFeedback(offer, None, True))
    assert host.match(offer).product_id is None


def test_an_offers_attributes_cannot_spoil_an_export(host, products, tmp_path):
    names = ["Title", "Offer ID", "g:price", "Journal Also", "Reason Code", "", "Fabric", "fabric "]
    for name in names:
        offer = recsys.Offer(f"Tea {name}", attributes={name: "w1:5"})
        host.write(MatchFeedback(offer, products[0], True))
    (file,) = Export([host.state]).write(tmp_path / "tables", "csv").values()
    offers = read_table(file, "offers")
    assert offers["title"].to_list() == [f"Tea {name}".strip() for name in names]
    assert [column.name for column in offers if "w1:5" in column.to_list()] == ["fabric"]
    assert offers["fabric"].count() == 2
