"""Reading bundles of format 1, which had no layers. Plugins migrate their own state, by a hook."""

import json
from pathlib import Path

import numpy as np

from recsys.bundle.manifest import Manifest
from recsys.bundle.state import INDEX, decoded
from recsys.compute.hash_table import MultiMap
from recsys.engine.stored import State
from recsys.matching.absence import Absence

_NAME_SCHEMES = {"matching": "text", "replacement": "blake2b", "selection": "crc32"}


def read(folder: Path, manifest: Manifest) -> dict[str, State]:
    """The states by place, with the tasks' and the manifest brought up to format 2."""
    states = {place: _read_state(folder / place) for place in ("catalog", "stock")}
    states["catalog"]["vocabulary"] = {}
    products = len(states["catalog"]["table"])
    states["catalog"]["added"] = {}
    for tables in manifest.journal_positions.values():  # format 1 gave only the last event
        tables |= {table: [[1, last]] for table, last in tables.items()}  # type: ignore[list-item]
    for name, config in manifest.config.items():
        for plugin in (folder / name / "plugins").iterdir():
            states[f"{name}/plugins/{plugin.name}"] = _read_state(plugin)
        manifest.features[name] = dict.fromkeys(config["scorers"])
        task = states[f"{name}/task"] = _read_state(folder / name / "task")
        task["names"] = State(key=b"", scheme=_NAME_SCHEMES[name])
        task["label_counts"] = task.get("source_events", np.zeros(products, np.int64))
        if name == "matching":
            _matching(task, config, products)
        if name == "selection":
            task["baskets"] = State(best_sellers=task["best_sellers"])
    return states


def _read_state(folder: Path) -> State:
    index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
    state = decoded(index, folder, lambda name: np.load(folder / f"{name}.npy"))
    state |= {name: _read_state(folder / name) for name in index if isinstance(state[name], State)}
    return state


def _matching(task: State, config: dict, products: int) -> None:
    for setting in ("proofs", "vetoes"):  # format 1 skipped those whose scorer was not in use
        config[setting] = {
            name: reason
            for name, reason in config[setting].items()
            if name.partition(".")[0] in config["scorers"]
        }
    proofs = [name for name, reason in config["proofs"].items() if reason]
    decider, verdicts = task["decider"], task["verdicts"]
    decider["worth"] = dict(zip(proofs, decider["worth"].tolist(), strict=True))
    decider["overruled"], decider["absence"] = [[], []], State.of(Absence())
    filed = MultiMap()
    filed.add(verdicts["filed"]["keys"], verdicts["filed"]["values"])
    verdicts["filed"] = State.of(filed)
    verdicts["times"] = np.zeros(len(verdicts["products"]))
    verdicts["from_format_1"] = len(verdicts["products"])
    task["equivalents"] = State(groups=np.zeros(0, np.int32), common=False)
    confirmed = verdicts["products"][verdicts["confirmed"]]
    task["label_counts"] = np.bincount(confirmed[confirmed >= 0], minlength=products)
