import pytest

from recsys import ReplacementRequest, SetRequest
from recsys.compute.threads import cores
from recsys.errors import ConfigError


@pytest.mark.parametrize(
    "wrong", [{"limit": 3.0}, {"limit": 0}, {"limit": 1001}, {"client_id": "a" * 2001}]
)
def test_pipelines_refuse_a_field_in_the_same_words(model, wrong):
    product = model.catalog.ids[0]
    (replaced,) = model.replacement.replace([ReplacementRequest(product, **wrong)])
    (completed,) = model.selection.complete([SetRequest([product], **wrong)])
    assert replaced.error.field in wrong
    assert str(replaced.error) == str(completed.error)


def test_the_thread_count_must_be_a_number(monkeypatch):
    monkeypatch.setenv("RECSYS_THREADS", "3")
    assert cores() == 3
    monkeypatch.setenv("RECSYS_THREADS", "auto")
    with pytest.raises(ConfigError, match=r"RECSYS_THREADS.*'auto'"):
        cores()
