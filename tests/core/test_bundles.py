import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import recsys
from recsys import api
from recsys.errors import BundleError, ConfigError, NotTrainedError

PRODUCTS = [{"product_id": "1", "name": "Green tea"}, {"product_id": "2", "name": "Black tea"}]


@pytest.fixture
def bundle(bundle_path, tmp_path):
    return shutil.copytree(bundle_path, tmp_path / "bundle")


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_damage_is_named(bundle, damage):
    file = bundle / "derived" / "catalog" / "arrays.npz"
    whole = file.read_bytes()
    file.unlink()
    if damage != "remove":
        file.write_bytes(whole[:-1] + (bytes([whole[-1] ^ 1]) if damage == "flip" else b""))
    with pytest.raises(BundleError, match=r"catalog/arrays\.npz"):
        recsys.load(bundle)


def test_a_newer_format_is_refused(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(BundleError, match="99"):
        recsys.load(bundle)


def test_a_folder_of_other_files_is_not_replaced(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BundleError):
        model.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_kill_while_saving_leaves_the_earlier_bundle_whole(bundle, model):
    script = (
        "import os, sys, numpy, recsys; model = recsys.load(sys.argv[1]); "
        "numpy.savez_compressed = lambda *_, **__: os.kill(os.getpid(), 9); model.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, bundle]).returncode == -signal.SIGKILL
    assert recsys.load(bundle).manifest.bundle_id == model.manifest.bundle_id


def test_the_demo_is_small_and_names_no_client(bundle_path, shop):
    files = [file for file in bundle_path.rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) < 5e6
    client = f'"{shop.sets["client_id"][0]}"'.encode()
    assert not any(client in file.read_bytes() for file in files)


def test_another_release_rebuilds_what_is_derived(bundle, model, shop, monkeypatch):
    def answers(model):
        sources = shop.impressions.head(50).select("source_id", "retailer_id", "client_id")
        offers, sets = shop.offers.head(50).drop("gtin", "offer_id"), shop.sets.head(50)
        offers = offers.with_row_index("offer_id")
        return model.match(offers), model.replace(sources), model.complete(sets)

    monkeypatch.setattr("recsys.bundle.contents.code_digest", lambda *_: "another")
    for rebuilt, stored in zip(answers(recsys.load(bundle)), answers(model), strict=True):
        assert_frame_equal(rebuilt, stored)


def test_weights_follow_their_features_into_a_later_release(tmp_path):
    def hooks(values):
        class Constant(api.Scorer):
            name, features = "constant", tuple(values)

            def score(self, queries, candidates):
                return np.tile(list(values.values()), (len(candidates.items), 1))

        class Hooks:
            @api.hookimpl
            def recsys_scorers(self):
                return [Constant]

        return Hooks()

    weights = {"constant.gone": 0.5, "constant.kept": 0.25}
    config = {"scorers": ["constant"], "ensembler": "weighted-sum", "least_unlabelled_score": 0}
    config["options"] = {"weighted-sum": {"weights": weights, "link": "clip"}}
    first = [hooks({"gone": 1.0, "kept": 1.0})]
    model = recsys.train(
        PRODUCTS, only="replacement", config={"replacement": config}, plugins=first
    )
    model.save(tmp_path / "bundle")
    later = recsys.load(tmp_path / "bundle", plugins=[hooks({"kept": 1.0, "new": 9.0})])
    asked = [{"source_id": "1"}]
    assert model.replace(asked)["probability"].to_list() == [0.75]
    assert later.replace(asked)["probability"].to_list() == [0.25]


def test_a_missing_pipeline_is_named():
    with pytest.raises(NotTrainedError, match="no selection"):
        recsys.train(PRODUCTS, only="replacement").complete([{"set_id": "s", "product_id": "1"}])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": {"matching": {"scorers": ["lexicle"]}}}, "Did you mean 'lexical'"),
        ({"config": {"matching": {"options": {"lexical": {"gram": 1}}}}}, "Did you mean 'grams'"),
        ({"config": {"matching": {"precision": 95}}}, r"matching\.precision"),
        ({"config": {"matching": {"scorers": ["lexical"]}}}, "needs the scorer 'identifiers'"),
        ({"config": {"replacement": {"options": {"cart": {"baskets": "matching"}}}}}, "selection"),
        ({"config": {"matchng": {}}}, "Did you mean 'matching'"),
        ({"preset": "triplets"}, "Did you mean 'triplet'"),
        ({"only": "selection"}, "needs a table of sets"),
    ],
)
def test_a_wrong_config_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        recsys.train(PRODUCTS, **arguments)
