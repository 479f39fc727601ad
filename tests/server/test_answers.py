"""Queries over a real channel: the library's answers, its limits, and what is reported."""

import json
import math
from pathlib import Path

import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from recsys import Offer, PrefillRequest, ReplacementRequest, SetRequest
from recsys_api.v1 import matching_pb2, replacement_pb2, selection_pb2
from recsys_api.v1.admin_pb2 import ListPluginsRequest
from recsys_api.v1.matching_pb2_grpc import MatchingServiceStub
from tests.clients.drivers import message
from tests.server.helpers import approval, command, fails, ids, serving


@pytest.fixture(scope="module")
def untouched(bundle_path, tmp_path_factory):
    with serving(bundle_path, tmp_path_factory.mktemp("untouched")) as running:
        yield running


def assert_same(messages, answers):
    assert ids(messages) == ids(answers)
    expected = [each.probability for each in answers]
    assert [each.probability for each in messages] == pytest.approx(expected, abs=1e-5)


def test_matches_are_the_librarys(untouched, model, shop):
    columns = ["offer_id", "title", "brand", "gtin", "mpn", "price", "merchant_id"]
    offers = shop.offers.head(250).select(columns).to_dicts()
    response = untouched.client.match_offers(matching_pb2.MatchOffersRequest(offers=offers))
    expected = model.matching.match([Offer(**offer) for offer in offers])
    assert response.bundle_id == model.manifest.bundle_id
    for result, match in zip(response.results, expected, strict=True):
        assert matching_pb2.Decision.Name(result.decision) == f"DECISION_{match.decision.upper()}"
        assert (result.offer_id, result.product_id) == (match.offer_id, match.product_id or "")
        assert_same(result.candidates, match.candidates)


def test_an_offers_columns_can_stop_its_match(untouched, shop):
    product = shop.products.row(0, named=True)
    offer = {"title": product["name"], "attributes": {"shelf": "top"}}
    stated = [{"condition": "used"}, {"is_bundle": True}, {"multipack": 7}, {"sale_price": 9999}]
    request = matching_pb2.MatchOffersRequest(offers=[offer | each for each in stated])
    results = untouched.client.match_offers(request).results
    assert matching_pb2.DECISION_MATCH not in [result.decision for result in results]
    assert results[0].reason == "uncertain: the condition differs"


def test_replacements_are_the_librarys(untouched, model, shop, popular):
    retailer = shop.assortment["retailer_id"][0]
    asked = [
        {"source_id": source, "retailer_id": retailer, "limit": 4, "cart_ids": popular[:2]}
        for source in popular * 2
    ]
    batch = replacement_pb2.BatchGetReplacementsRequest(requests=asked)
    results = untouched.client.batch_get_replacements(batch).results
    expected = model.replacement.replace([ReplacementRequest(**each) for each in asked])
    assert any(answer.substitutes for answer in expected)
    for result, answer in zip(results, expected, strict=True):
        assert_same(result.response.replacements, answer.substitutes)
    assert_same(untouched.replacements(**asked[0]).replacements, expected[0].substitutes)


def test_a_list_has_a_decision_and_an_item_in_hand_is_judged(sidecar):
    dough = {"category": "Chilled > Dough", "allergens": ["gluten"]}
    sidecar.upsert(
        dough | {"product_id": "plain", "name": "Quibble Dough", "tags": ["halal", "kosher"]},
        {"product_id": "nutty", "name": "Quibble Peanut Dough", "tags": ["halal", "kosher"]},
    )
    asked = {"source_id": "plain", "waived_needs": ["peanuts"], "min_probability": 0}
    empty, waived = sidecar.replacements("plain"), sidecar.replacements(**asked)
    assert empty.decision == replacement_pb2.REPLACEMENT_DECISION_REFUND
    assert "adds peanuts" in empty.reason
    assert (empty.waiver.waived_needs, empty.waiver.product_id) == (["peanuts"], "nutty")
    assert waived.decision == replacement_pb2.REPLACEMENT_DECISION_ASK
    assert "allergens unknown" in waived.replacements[0].changes

    def judged(request, item="nutty"):
        message = replacement_pb2.ScoreReplacementRequest(request=request, candidate_id=item)
        return sidecar.client.score_replacement(message)

    refused = judged({"source_id": "plain"})
    assert (refused.allowed, refused.waived_needs) == (False, ["peanuts"])
    assert judged(asked).allowed
    assert_same([judged(asked).replacement], waived.replacements[:1])
    with fails("NOT_FOUND", "candidate_id"):
        judged(asked, "nothing")


def test_selections_are_the_librarys(untouched, model, popular):
    client, items = untouched.client, popular[:3]
    completed = client.complete_set(selection_pb2.CompleteSetRequest(product_ids=items))
    assert_same(completed.suggestions, model.selection.complete([SetRequest(items)])[0].suggestions)
    filled = client.prefill_set(selection_pb2.PrefillSetRequest(product_ids=items, size=6))
    expected = model.selection.prefill(PrefillRequest(SetRequest(items), size=6))
    assert_same(filled.sets[0].added, expected.sets[0].added)
    scored = client.score_set(selection_pb2.ScoreSetRequest(product_ids=items))
    expected = model.selection.score(SetRequest(items))
    assert scored.log_likelihood == pytest.approx(expected.log_likelihood)


def test_only_those_in_a_batch_that_ask_are_explained(untouched, popular):
    asked = [{"source_id": popular[0], "explain": True}, {"limit": -1}, {"source_id": popular[0]}]
    batch = replacement_pb2.BatchGetReplacementsRequest(requests=asked)
    explained, refused, plain = untouched.client.batch_get_replacements(batch).results
    assert explained.response.replacements[0].features
    assert refused.error.field == "limit"
    assert not plain.response.replacements[0].features


REFUSED = [
    ("GetReplacements", {}, "source_id"),
    ("GetReplacements", {"source_id": "a", "limit": 1001}, "limit"),
    ("GetReplacements", {"source_id": "a", "max_price_ratio": "Infinity"}, "max_price_ratio"),
    ("GetReplacements", {"source_id": "a", "quantity": -1}, "quantity"),
    ("CompleteSet", {"product_ids": ["a"] * 5001}, "product_ids"),
    ("CompleteSet", {"keep_probabilities": {"a": -0.5}}, "keep_probabilities"),
    ("CompleteSet", {"context": {"season": "x" * 2001}}, "context"),
    ("PrefillSet", {}, "size"),
    ("PrefillSet", {"size": 101}, "size"),
    ("PrefillSet", {"size": 3, "limit": 21}, "limit"),
    ("PrefillSet", {"size": 3, "budget": "NaN"}, "budget"),
]


@pytest.mark.parametrize(("method", "fields", "field"), REFUSED)
def test_a_bad_field_is_named(untouched, method, fields, field):
    name = "".join(f"_{c.lower()}" if c.isupper() else c for c in method)[1:]
    with fails("INVALID_ARGUMENT", f"{field}:") as caught:
        getattr(untouched.client, name)(message(f"{method}Request", fields))
    assert field.encode() in rpc_status.from_call(caught.value).details[0].value


def test_an_invalid_offer_gets_its_own_error(untouched):
    offers = [{"title": "x" * 2001}, {"title": "tea", "price": "NaN"}, {"title": "tea"}]
    results = untouched.client.match_offers(
        message("MatchOffersRequest", {"offers": offers})
    ).results
    assert [each.error.field for each in results] == ["title", "price", ""]
    assert [each.reason_code == "invalid" for each in results] == [True, True, False]


def test_a_batch_over_the_limit_is_refused(untouched):
    request = matching_pb2.MatchOffersRequest(offers=[{"title": "tea"}] * 1001)
    with fails("INVALID_ARGUMENT", "offers: may have at most 1,000"):
        MatchingServiceStub(untouched.client.channel).MatchOffers(request)


def test_reflection_lists_the_services(untouched):
    database = ProtoReflectionDescriptorDatabase(untouched.client.channel)
    assert {"recsys_api.v1.MatchingService", "grpc.health.v1.Health"} <= {*database.get_services()}


def test_plugins_come_with_their_options(untouched):
    plugins = untouched.client.list_plugins(ListPluginsRequest()).plugins
    options = [option for plugin in plugins for option in plugin.options if option.default_value]
    assert {"int", "float"} <= {option.type for option in options}
    for option in options:
        json.loads(option.default_value)


def test_metrics_count_what_happened(sidecar, popular):
    def counts():
        return [
            sidecar.metric("recsys_request_seconds_count", method="MatchOffers", code="OK"),
            sidecar.metric("recsys_decisions_total", decision="unusable"),
            sidecar.metric("recsys_stage_seconds_count", pipeline="replacement", stage="score"),
            sidecar.metric("recsys_fallbacks_total", pipeline="selection"),
            sidecar.metric("recsys_journal_entries"),
        ]

    before = counts()
    sidecar.client.match_offers(matching_pb2.MatchOffersRequest(offers=[{}]))
    sidecar.replacements(popular[0])
    sidecar.client.complete_set(selection_pb2.CompleteSetRequest())
    sidecar.record(approval(*popular[:2]))
    assert counts() == [count + 1 for count in before]
    assert 0 < sidecar.metric("recsys_journal_bytes") < math.inf


def test_logs_have_request_ids_and_no_client_id(sidecar, popular):
    request = replacement_pb2.GetReplacementsRequest(source_id=popular[0], client_id="mrs-grey")
    sidecar.client.get_replacements(request, request_id='order "7"')
    with fails("NOT_FOUND") as caught:
        sidecar.replacements("mrs-grey", client_id="mrs-grey")
    sidecar.record(approval(*popular[:2], client_id="mrs-grey"))
    codes = {line["request_id"]: line["code"] for line in sidecar.logged("call")}
    assert codes['order "7"'] == "OK"
    assert codes[dict(caught.value.trailing_metadata())["x-request-id"]] == "NOT_FOUND"
    assert "mrs-grey" not in sidecar.log_text()


def test_the_health_command(untouched, tmp_path):
    assert command("health", untouched.address, "--service", "selection").stdout == "SERVING\n"
    absent = command("health", f"unix:{tmp_path}/none")
    assert absent.returncode == 1
    assert "is not serving" in absent.stderr


def test_serving_loads_no_torch(untouched, popular):
    untouched.replacements(popular[0], explain=True)
    libraries = Path(f"/proc/{untouched.process.pid}/maps").read_text()
    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries
