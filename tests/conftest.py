import sys

import pytest

import recsys
from recsys.cli import main
from recsys.simulator import simulate


@pytest.fixture(scope="session")
def shop():
    return simulate(seed=0)


@pytest.fixture(scope="session")
def bundle_path(shop, tmp_path_factory):
    """All three default pipelines, trained on the simulated shop. Do not change its files."""
    path = tmp_path_factory.mktemp("trained") / "bundle"
    labels = {"offers": shop.offers, "impressions": shop.impressions, "sets": shop.sets}
    recsys.train(shop.products, assortment=shop.assortment, **labels).save(path)
    return path


@pytest.fixture(scope="session")
def model(bundle_path):
    """Shared by every test, so apply no live change to it."""
    return recsys.load(bundle_path)


@pytest.fixture
def live_model(bundle_path):
    return recsys.load(bundle_path)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["recsys", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capsys.readouterr())

    return run
