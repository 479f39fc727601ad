"""Each check fails on a plugin of each kind that breaks it, and passes once that is mended."""

import copy
import time

import numpy as np
import pytest
import torch

from recsys import api
from recsys.errors import ConfigError
from recsys.testing import CHECKS, Conformance


class Faulty(api.Plugin):
    """Knows a number from 0 to 1 for each product, and uses it wrongly as its option says."""

    class Options(api.Options):
        fault: str = ""

    def setup(self):
        self.fault, self.checking = self.options.fault, False
        self.worth = np.zeros(len(self.catalog))
        self.saved = () if self.fault == "save_and_load" else ("worth",)

    def index(self, rows, products):
        if self.fault != "unknown_item":
            self.worth = api.grown(self.worth, len(self.catalog))

    def fit(self, history):
        learned = np.random.default_rng(len(history.table)).random(len(self.catalog))
        self.worth = (learned + self.worth * (self.fault == "refit")) / 2

    def observe(self, history):
        if self.fault == "observe":  # in place of what it learned
            self.fit(history)

    def worth_of(self, rows):
        worth = self.worth[rows]
        if self.fault == "concurrent_queries":
            self.latest = worth
            time.sleep(0.002)  # lets another thread in, as a kernel would
            return self.latest
        if self.fault == "empty_batch":
            return worth + 0 * worth.max()
        if self.fault == "order_kept":
            return np.sort(worth)
        if self.fault == "batch_equals_one_by_one" and len(rows):
            return worth * (len(rows) > 20)
        return worth


class Retriever(Faulty, api.Retriever):
    name = "retriever"

    def retrieve(self, queries, count):
        rows = (self.worth_of(queries.sources) * 150).astype(np.int32)
        return api.Candidates.from_padded(rows[:, None])


class Scorer(Faulty, api.Scorer):
    name = "scorer"
    features = ("worth",)

    def score(self, queries, candidates):
        return self.worth_of(candidates.items)[:, None]

    def explain(self, queries, query, item, features):
        reason = f"worth {features['worth']}"
        return reason if self.fault == "explain" else [reason]


class Filter(Faulty, api.Filter):
    name = "filter"

    def keep(self, queries, candidates):
        return self.worth_of(candidates.items) > 0.3


class Ensembler(Faulty, api.Ensembler):
    name = "ensembler"

    def predict(self, candidates, features):
        return self.worth_of(candidates.items)


class Encoder(Faulty, api.Encoder):
    name = "encoder"

    @property
    def vectors(self):
        return self.worth[:, None].astype(np.float32)

    def encode(self, queries):
        return self.worth_of(queries.sources)[:, None].astype(np.float32)


class Pooler(Faulty, api.Pooler):
    name = "pooler"
    pipelines = ("replacement",)
    scale = torch.nn.Parameter(torch.ones(()))

    def module(self, width):
        pooling = Pooling(self.fault)
        pooling.scale = self.scale if self.fault == "refit" else copy.deepcopy(self.scale)
        return pooling


class Pooling(torch.nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def forward(self, vectors, mask):
        total = (vectors * mask[..., None]).sum(1)
        match self.fault:
            case "empty_batch":
                return total / mask.sum(1, keepdim=True)
            case "unknown_item":
                return vectors.sum(1) + 0 * total
            case "order_kept":
                return total + vectors[:, 0] * mask[:, :1]
            case "batch_equals_one_by_one":
                return total - total.mean(0)
            case "save_and_load":  # tracing fixes the number
                return total * float(mask.sum() > 6)
        return total


KINDS = (Retriever, Scorer, Filter, Ensembler, Encoder, Pooler)
NOT_CHECKED = {(kind.name, "explain") for kind in KINDS if kind is not Scorer}
NOT_CHECKED |= {("ensembler", "refit"), ("pooler", "observe"), ("pooler", "concurrent_queries")}
FAULTS = sorted({(kind.name, check) for kind in KINDS for check in CHECKS} - NOT_CHECKED)
OPTIONS = {
    f"{kind}-{fault}": {"plugin": kind, "fault": fault}
    for kind, fault in [*FAULTS, *((kind.name, "none") for kind in KINDS)]
}


class Holder(api.Ensembler):
    """Has the faulty plugins trained, and keeps them out of the answers."""

    name = "holder"

    def setup(self):
        for label in OPTIONS:
            self.context.plugin(label, api.Plugin)

    def predict(self, candidates, features):
        return np.zeros(len(candidates.items))


class Hooks:
    recsys_retrievers = api.hookimpl(lambda self: [Retriever])
    recsys_scorers = api.hookimpl(lambda self: [Scorer])
    recsys_filters = api.hookimpl(lambda self: [Filter])
    recsys_ensemblers = api.hookimpl(lambda self: [Ensembler, Holder])
    recsys_encoders = api.hookimpl(lambda self: [Encoder])
    recsys_poolers = api.hookimpl(lambda self: [Pooler])

    @api.hookimpl
    def recsys_presets(self):
        stages = {"retrievers": ["taxonomy"], "scorers": ["attributes"], "ensembler": "holder"}
        return {"replacement": {"faulty": stages | {"candidates": 20, "options": OPTIONS}}}


@pytest.fixture(scope="module")
def conformance():
    return Conformance.trained({"replacement": {"preset": "faulty"}}, plugins=[Hooks()])


@pytest.mark.parametrize("kind", [each.name for each in KINDS])
def test_a_sound_plugin_passes(conformance, kind):
    conformance.check(f"{kind}-none")


@pytest.mark.parametrize(("kind", "check"), FAULTS)
def test_a_check_catches_its_fault(conformance, kind, check):
    label = f"{kind}-{check}"
    with pytest.raises(AssertionError, match=f"the replacement {kind} '{label}' fails {check}"):
        conformance.check(label, [check])


def test_a_wrong_name_does_not_pass_for_want_of_anything_to_check(conformance):
    with pytest.raises(ConfigError, match="does not use 'lexical'"):
        conformance.check("lexical")
    with pytest.raises(ConfigError, match="Did you mean 'order_kept'"):
        conformance.check("scorer-none", ["order"])
