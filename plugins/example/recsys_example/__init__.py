"""The module that the entry point names. Its hooks hand over the classes and the presets."""

from typing import Any

from recsys.api import Ensembler, Pooler, Retriever, Scorer, hookimpl
from recsys_example.brand_loyalty import BrandLoyalty
from recsys_example.logistic import Logistic
from recsys_example.mean_and_max import MeanAndMax
from recsys_example.same_brand import SameBrand


@hookimpl
def recsys_retrievers() -> list[type[Retriever]]:
    return [SameBrand]


@hookimpl
def recsys_scorers() -> list[type[Scorer]]:
    return [BrandLoyalty]


@hookimpl
def recsys_ensemblers() -> list[type[Ensembler]]:
    return [Logistic]


@hookimpl
def recsys_poolers() -> list[type[Pooler]]:
    return [MeanAndMax]


@hookimpl
def recsys_presets() -> dict[str, dict[str, Any]]:
    """`--preset example` chooses both."""
    replacement = {
        "retrievers": ["same-brand", "taxonomy", "lexical"],
        "filters": ["dietary", "price-cap"],
        "scorers": ["brand-loyalty", "attributes", "lexical"],
        "ensembler": "logistic",
        "candidates": 50,
    }
    selection = {
        "retrievers": ["exact"],
        "scorers": ["set-softmax"],
        "ensembler": "weighted-sum",
        "likelihood": "set-network",
        "candidates": 100,
        "options": {
            "exact": {"encoder": "set-network"},
            "set-network": {"pooler": "mean-and-max"},
            "weighted-sum": {"weights": {"set-softmax.probability": 1.0}, "link": "clip"},
        },
    }
    return {"replacement": {"example": replacement}, "selection": {"example": selection}}
