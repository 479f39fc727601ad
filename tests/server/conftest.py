import pytest

from tests.server.helpers import serving


@pytest.fixture(scope="session")
def sidecar(bundle_path, tmp_path_factory):
    """Shared, so undo any change to the shop's own products."""
    with serving(bundle_path, tmp_path_factory.mktemp("shared")) as running:
        yield running


@pytest.fixture(scope="session")
def popular(shop):
    """The products that are most often replaced."""
    counts = shop.impressions.group_by("source_id").len()
    return counts.sort("len", "source_id", descending=True)["source_id"].head(20).to_list()
