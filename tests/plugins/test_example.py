"""The example, installed with pip into a folder of its own, then trained and served."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import recsys
from recsys.engine.registry import Registry
from recsys.errors import BundleError
from recsys.testing import Conformance
from recsys_api.v1.feedback_pb2 import RecordFeedbackRequest
from recsys_api.v1.replacement_pb2 import GetReplacementsRequest
from recsys_api.v1.selection_pb2 import CompleteSetRequest
from recsys_client import Client
from recsys_server.commands.processes import running_sidecar

EXAMPLE = Path(__file__).parents[2] / "plugins" / "example"
KINDS = {
    "same-brand": ["retriever"],
    "brand-loyalty": ["scorer"],
    "logistic": ["ensembler"],
    "mean-and-max": ["pooler"],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", folder, EXAMPLE]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


@pytest.fixture(scope="module")
def conformance(site):
    quick = {"options": {"set-network": {"steps": [30, 30]}}}
    config = {"replacement": {"preset": "example"}, "selection": {"preset": "example", **quick}}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        return Conformance.trained(config)


@pytest.fixture(scope="module")
def bundle(conformance, tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "bundle"
    conformance.model.save(path)
    return path


def test_it_adds_four_kinds(installed):
    found = [each for claims in Registry().plugins.values() for each in claims]
    own = [each for each in found if each.distribution == "recsys-example"]
    assert {each.factory.name: each.kinds for each in own} == KINDS


@pytest.mark.parametrize("name", KINDS)
def test_it_conforms(installed, conformance, name):
    conformance.check(name)


def test_its_ensembler_learns_what_is_approved(conformance):
    model, shop = conformance.model, conformance.shop
    ranked = model.replace(shop.products.select(source_id="product_id")).drop_nulls("product_id")
    truth = shop.approval_probability(ranked.rename({"product_id": "candidate_id"}))
    assert truth[ranked["rank"] == 1].mean() > truth[ranked["rank"] == 10].mean() + 0.1


def test_a_sidecar_serves_it(installed, conformance, bundle, tmp_path):
    model = conformance.model
    source = conformance.shop.impressions["source_id"].mode().min()
    (wanted,) = model.replacement.replace([recsys.ReplacementRequest(source)], explain=True)
    (completed,) = model.selection.complete([recsys.SetRequest([source])])
    request = GetReplacementsRequest(source_id=source, explain=True)

    def refusal_rates(answer):
        feature = "brand-loyalty.refusal_rate"
        known = [each for each in answer if feature in each.features]
        return {each.product_id: each.features[feature] for each in known}

    with running_sidecar(bundle, tmp_path) as address, Client(address) as client:
        served = client.get_replacements(request).replacements
        assert [each.probability for each in served] == pytest.approx(
            [each.probability for each in wanted.substitutes], abs=1e-5
        )
        suggestions = client.complete_set(CompleteSetRequest(product_ids=[source])).suggestions
        assert [each.product_id for each in suggestions] == [
            each.product_id for each in completed.suggestions
        ]
        before = refusal_rates(served)
        assert before == pytest.approx(refusal_rates(wanted.substitutes))
        assert 0.5 not in before.values()  # what it says untrained

        refused = {"source_id": source, "candidate_id": min(before), "approved": False}
        event = {"idempotency_key": "1", "replacement": refused}
        client.record_feedback(RecordFeedbackRequest(events=[event]))
        after = refusal_rates(client.get_replacements(request).replacements)
        assert min(after.values()) > max(before.values())


def test_without_it_the_bundle_says_what_to_install(bundle):
    with pytest.raises(BundleError, match=r"of recsys-example 0\.1\.0\. Install it"):
        recsys.load(bundle)
