import json
import shutil
import signal
import subprocess
import sys

import pytest

import recsys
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


def test_a_missing_pipeline_is_named():
    with pytest.raises(NotTrainedError, match="no selection"):
        recsys.train(PRODUCTS, only="replacement").complete([{"set_id": "s", "product_id": "1"}])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": {"matching": {"scorers": ["lexicle"]}}}, "Did you mean 'lexical'"),
        ({"config": {"matching": {"options": {"lexical": {"gram": 1}}}}}, "Did you mean 'grams'"),
        ({"config": {"matching": {"precision": 95}}}, r"matching\.precision"),
        ({"config": {"matchng": {}}}, "Did you mean 'matching'"),
        ({"preset": "triplets"}, "Did you mean 'triplet'"),
        ({"only": "selection"}, "needs a table of sets"),
    ],
)
def test_a_wrong_config_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        recsys.train(PRODUCTS, **arguments)
