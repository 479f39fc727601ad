import pytest

from recsys.simulator import simulate


@pytest.fixture(scope="session")
def later():
    """The catalog and market of `shop`, with other offers, impressions and sets."""
    return simulate(seed=0, offers=400, events=300, sets=300)
