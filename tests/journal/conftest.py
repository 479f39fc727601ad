from contextlib import ExitStack

import pytest

from recsys.simulator import simulate
from tests.journal.hosts import Host, train


@pytest.fixture(scope="session")
def tables():
    """Of a shop that is quick to train on."""
    small = simulate(products=60, offers=120, events=120, sets=80, retailers=2, clients=10)
    kinds = ("products", "offers", "impressions", "assortment", "sets")
    return {kind: getattr(small, kind) for kind in kinds}


@pytest.fixture(scope="session")
def first_bundle(tables, tmp_path_factory):
    return train(tmp_path_factory.mktemp("small") / "bundle", **tables)


@pytest.fixture(scope="session")
def products(tables):
    return tables["products"]["product_id"].to_list()


@pytest.fixture
def retrain(tables, tmp_path):
    def again(*sources, only="replacement", **others):
        path = tmp_path / f"trained-{len(list(tmp_path.glob('trained-*')))}"
        given = {"products": tables["products"]} | others
        return train(path, **given, events=sources, only=only)

    return again


@pytest.fixture
def new_host(first_bundle, tmp_path):
    with ExitStack() as running:

        def start(name="host", **options):
            host = Host(tmp_path / name, first_bundle, **options)
            running.callback(host.stop)
            return host

        yield start


@pytest.fixture
def host(new_host):
    return new_host()
