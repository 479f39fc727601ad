"""Product matching, out-of-stock replacement and basket completion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys.errors import RecsysError
from recsys.requests import Offer, PrefillRequest, ReplacementRequest, SetRequest

if TYPE_CHECKING:
    from recsys.curation.duplicates import duplicates
    from recsys.curation.grouping import group
    from recsys.curation.proposals import proposals
    from recsys.curation.reviewing import review
    from recsys.curation.sheet import write_sheet
    from recsys.curation.updating import update
    from recsys.evaluation.run import evaluate
    from recsys.model import Model, load
    from recsys.training import train

__all__ = [
    "Model",
    "Offer",
    "PrefillRequest",
    "RecsysError",
    "ReplacementRequest",
    "SetRequest",
    "duplicates",
    "evaluate",
    "group",
    "load",
    "proposals",
    "review",
    "train",
    "update",
    "write_sheet",
]

# Imported on first use, so that `recsys --help` does not wait for the numeric libraries.
_MODULES = {
    "Model": "model",
    "load": "model",
    "train": "training",
    "evaluate": "evaluation.run",
    "update": "curation.updating",
    "review": "curation.reviewing",
    "write_sheet": "curation.sheet",
    "group": "curation.grouping",
    "proposals": "curation.proposals",
    "duplicates": "curation.duplicates",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recsys' has no attribute {name!r}")
    return getattr(import_module(f"recsys.{_MODULES[name]}"), name)
