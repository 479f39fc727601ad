import subprocess
import sys

import polars as pl
import pytest

from recsys_api.v1.matching_pb2 import MatchOffersRequest
from recsys_client import Client
from recsys_server.commands.processes import running_sidecar


def test_the_library_the_command_and_grpc_agree(run, model, bundle_path, shop, tmp_path):
    offers = shop.offers.head(300).select("offer_id", pl.col("title") + " new", "price")
    offers.write_csv("offers.csv")
    expected = model.match(offers.to_pandas())
    assert run("match", bundle_path, "offers.csv", "--out", "out.parquet")[0] == 0
    assert pl.read_parquet("out.parquet").equals(expected)
    with running_sidecar(bundle_path, tmp_path) as address, Client(address) as client:
        results = client.match_offers(MatchOffersRequest(offers=offers.to_dicts())).results
    assert [each.candidate_id or None for each in results] == expected["candidate_id"].to_list()
    assert [each.reason for each in results] == expected["reason"].to_list()
    assert [each.probability for each in results] == pytest.approx(
        expected["probability"].to_list()
    )


@pytest.mark.parametrize(
    ("products", "offers", "message"),
    [
        ("product_id,price\n1,2\n", None, "name"),
        ("", None, "empty"),
        ("product_id,name\n1,Tea\n", "offer_id,title,product_id\no,Tea,77\n", "'77'"),
        ("product_id,name\n1,Tea\n", "offer_id,title\no,Tea\n", "product_id"),
    ],
)
def test_a_mistake_gets_a_message_and_no_bundle(run, tmp_path, products, offers, message):
    (tmp_path / "products.csv").write_text(products)
    (tmp_path / "offers.csv").write_text(offers or "")
    labels = ["--offers", "offers.csv"] if offers else []
    code, output = run("train", "--products", "products.csv", *labels, "--out", "bundle")
    assert code == 1
    assert output.startswith("Error: ")
    assert message in output
    assert not (tmp_path / "bundle").exists()


def test_an_unknown_source_does_not_stop_the_file(run, bundle_path, shop, tmp_path):
    (tmp_path / "asked.csv").write_text(f"source_id\nnope\n{shop.products['product_id'][0]}\n")
    code, output = run("replace", bundle_path, "asked.csv", "--limit", 2, "--out", "out.csv")
    assert (code, pl.read_csv("out.csv")["product_id"].is_null().to_list()) == (
        0,
        [True, False, False],
    )
    assert "nope" in output


def test_a_printed_mapping_and_an_encoding_can_be_given(run, tmp_path):
    (tmp_path / "own.toml").write_text(run("mappings", "magento")[1])
    (tmp_path / "products.csv").write_bytes("sku,name\nł,Masło\n".encode("cp1250"))
    (tmp_path / "sets.csv").write_bytes("set_id,product_id\n1,ł\n".encode())
    tables = ["validate", "--products", "products.csv", "--sets", "sets.csv"]
    encodings = ["--encoding", "sets=utf-8", "--encoding", "cp1250"]
    assert run(*tables, *encodings, "--mapping", "products=own.toml") == (0, "No problems found.\n")
    assert "must start with its table" in run(*tables, "--mapping", "own.toml")[1]


def test_the_demo_leaves_a_folder_of_other_files_alone(run, tmp_path):
    (tmp_path / "products.csv").write_text("mine")
    assert run("demo", "--out", ".")[0] == 1
    assert (tmp_path / "products.csv").read_text() == "mine"


def test_help_needs_no_numeric_library():
    script = "import sys, recsys.cli; print({'numpy', 'polars', 'grpc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
