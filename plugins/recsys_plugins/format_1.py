"""Bringing what the built-in plugins stored in a bundle of format 1 up to date.

Only learned state needs it: whatever is derived is rebuilt.
"""

import tomllib
from importlib.resources import files

import numpy as np

from recsys.api import HashTable, NameCodes, State, StoredPipeline, key_of

_BASELINES = {"matching": ["lexical"], "replacement": ["lexical", "taxonomy"]}
_SUMS = {"engagement": "pairs", "approval-rate": "pairs"}
_SUMS |= {"client-approvals": "tastes", "retailer-taste": "tastes"}


def migrate(stored: StoredPipeline) -> None:
    """Name the ensembler's inputs, and convert each plugin's options and state."""
    options = stored.config["options"]
    features = tomllib.loads(files(__package__).joinpath("format_1.toml").read_text("utf-8"))
    for label in stored.features:
        stored.features[label] = features.get(options[label]["plugin"], stored.features[label])
    stored.config.setdefault("baselines", _BASELINES.get(stored.name))
    if stored.name == "matching":
        _add_vetoes(stored)
    if stored.name == "replacement":
        _add_safety_rules(stored.config)
    for label in stored.labels("listwise"):
        options[label]["margins"] = options[label].pop("leads")
        stored.plugins[label]["tempering"] = [1.0, 0.0]
    for plugin, table in _SUMS.items():
        for label in stored.labels(plugin):
            stored.plugins[label][table]["rows"] = stored.plugins[label][table]["sums"]
    for label in stored.labels("client-history"):
        _hash_clients(stored.plugins[label], stored.task["names"])
    for label in stored.labels("likeness"):
        _recover_appeal(stored.plugins[label])
    for label in stored.labels("popularity"):
        stored.task["label_counts"] = stored.plugins[label]["counts"][:, 0].astype(np.int64)


def _add_vetoes(stored: StoredPipeline) -> None:
    """The default's later vetoes, and their scorers, whose features have no weight."""
    preset = files(__package__).joinpath("presets/matching/default.toml").read_text("utf-8")
    config = stored.config
    for name in ("facts", "swaps"):
        config["scorers"].append(name)
        config["options"][name] = {"plugin": name}
    config["options"].setdefault("identifiers", {"plugin": "identifiers"})
    stored.plugins["swaps"] = State(seen=State.of(HashTable(1, np.int32)))
    vetoes = tomllib.loads(preset)["vetoes"].items()
    in_use = {name: why for name, why in vetoes if name.partition(".")[0] in config["scorers"]}
    config["vetoes"] = in_use | config["vetoes"]


def _add_safety_rules(config: dict) -> None:
    config["safety_filters"] = ["dietary", "must-stay"]
    if config["implications"].get("nut-free") == ["peanut-free"]:  # a default that was wrong
        del config["implications"]["nut-free"]


def _hash_clients(state: State, names: State) -> None:
    codes, table = NameCodes(), HashTable(1, np.int32)
    codes.scheme = names["scheme"]
    codes.restored()
    keys = np.array([key_of(code, 0) for code in codes.codes(state["clients"])], np.int64)
    slots = table.claim(keys)
    table.rows[slots, 0] = np.array(list(state["clients"].values()), np.int32) + 1
    state["clients"] = State.of(table)


def _recover_appeal(state: State) -> None:
    """Each listed product's weight was its norm times its appeal. The others had less."""
    listed, norms = state["holders"].values, state["norms"]
    appeal = state["weights"] / norms[listed]
    state["appeal"] = np.full(len(norms), appeal.min(initial=1), np.float32)
    state["appeal"][listed] = appeal
