"""Every built-in passes every check in every pipeline that it serves."""

import pytest

from recsys import api
from recsys.engine.config import PIPELINES
from recsys.engine.registry import Registry
from recsys.simulator import simulate
from recsys.testing import Conformance
from tests.replacement.test_siamese import with_text_model

REGISTRY = Registry()
BUILT_INS = {
    name: found[0].factory
    for name, found in REGISTRY.plugins.items()
    if found[0].distribution == "recsys-sidecar"
}
# For any plugin that has them: train briefly, and keep filters from stepping aside.
OVERRIDES = {"steps": (20, 20), "most_steps": 20, "members": 1, "below_approvals": 10**9}


class Holder(api.Ensembler):
    """Builds and trains every built-in in one model, as if each were in use."""

    name = "holder"

    def setup(self):
        names = [name for name in BUILT_INS if self.context.pipeline in BUILT_INS[name].pipelines]
        self.held = [self.context.plugin(name, api.Plugin) for name in names]
        self.answering = self.context.plugin("listwise", api.Ensembler)

    @property
    def calibrated(self):
        return self.answering.calibrated

    def learn(self, examples):
        ensemblers = [each for each in self.held if isinstance(each, api.Ensembler)]
        return {each: each.learn(examples) for each in ensemblers}[self.answering]

    def predict(self, candidates, features):
        return self.answering.predict(candidates, features)


class Hooks:
    @api.hookimpl
    def recsys_ensemblers(self):
        return [Holder]


def everything(pipeline):
    """The default preset, with the scorers of the others and any options that only they give."""
    named = REGISTRY.presets[pipeline]
    presets = [named["default"], *named.values()]
    scorers = list(dict.fromkeys(name for preset in presets for name in preset["scorers"]))
    given = {name: own for each in presets[::-1] for name, own in each.get("options", {}).items()}
    serving = {name: each for name, each in BUILT_INS.items() if pipeline in each.pipelines}
    encoder = next(name for name, each in serving.items() if issubclass(each, api.Encoder))
    required = {"encoder": encoder, "weights": {"lexical.cosine": 1.0}}
    for name, factory in serving.items():
        fields = factory.Options.model_fields
        needed = {key: required.get(key) for key in fields if fields[key].is_required()}
        overrides = {key: value for key, value in OVERRIDES.items() if key in fields}
        given[name] = needed | given.get(name, {}) | overrides
    # A catalog this small would be searched exactly, which the plugin `exact` covers.
    given["hnsw"] |= {"exact_below": 0}
    return {"scorers": scorers, "ensembler": "holder", "options": given}


@pytest.fixture(scope="module")
def conformance(tmp_path_factory):
    shop = simulate(products=200, offers=600, events=1500, sets=1000, clients=60)
    config = {pipeline: everything(pipeline) for pipeline in PIPELINES}
    options = config["replacement"]["options"]
    tiny = with_text_model(tmp_path_factory.mktemp("bert"), shop.products["name"])
    options["bert-sentence"] |= tiny["replacement"]["options"]["bert-sentence"]
    return Conformance.trained(config, plugins=[Hooks()], shop=shop)


@pytest.mark.parametrize("name", sorted(BUILT_INS))
def test_a_built_in_conforms(conformance, name):
    conformance.check(name)
