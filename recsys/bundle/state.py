"""Storing the attributes that an object lists in `saved`.

They may be numpy arrays, `Ragged`, polars frames, bytes, JSON values, or objects that have a
`saved` of their own. Such an inner object is restored in place, so its owner makes an empty one.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged
from recsys.errors import BundleError

_INDEX = "state.json"


def save_state(owner: Any, folder: Path) -> None:
    folder.mkdir(parents=True)
    index = {name: _save(getattr(owner, name), folder / name) for name in owner.saved}
    try:
        (folder / _INDEX).write_text(json.dumps(index), encoding="utf-8")
    except TypeError as error:
        raise BundleError(f"{type(owner).__name__} cannot be saved: {error}") from None


def restore_state(owner: Any, folder: Path) -> None:
    index = json.loads((folder / _INDEX).read_text(encoding="utf-8"))
    for name in owner.saved:
        if name not in index:
            problem = f"another version of {type(owner).__name__}, which did not save {name!r}"
            raise BundleError(f"the bundle was trained with {problem}")
        if index[name]["kind"] == "object":
            restore_state(getattr(owner, name), folder / name)
        else:
            setattr(owner, name, _load(index[name], folder / name))
    if hasattr(owner, "restored"):
        owner.restored()


def _save(value: Any, path: Path) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        np.save(f"{path}.npy", value, allow_pickle=False)
        return {"kind": "array"}
    if isinstance(value, Ragged):
        for part, array in value._asdict().items():
            np.save(f"{path}.{part}.npy", array, allow_pickle=False)
        return {"kind": "ragged"}
    if isinstance(value, pl.DataFrame):
        value.write_parquet(f"{path}.parquet")
        return {"kind": "table"}
    if isinstance(value, bytes):
        Path(f"{path}.bin").write_bytes(value)
        return {"kind": "bytes"}
    if hasattr(value, "saved"):
        save_state(value, path)
        return {"kind": "object"}
    return {"kind": "json", "value": value.item() if isinstance(value, np.generic) else value}


def _load(entry: dict[str, Any], path: Path) -> Any:
    # Nothing is memory-mapped: a file overwritten in place must not harm a running process.
    match entry["kind"]:
        case "array":
            return np.load(f"{path}.npy")
        case "ragged":
            return Ragged(*(np.load(f"{path}.{part}.npy") for part in Ragged._fields))
        case "table":
            return pl.read_parquet(f"{path}.parquet", glob=False)
        case "bytes":
            return Path(f"{path}.bin").read_bytes()
    return entry["value"]
