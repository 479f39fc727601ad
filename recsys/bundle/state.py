"""Storing the attributes that an object lists, each in its layer of the bundle.

They may be numpy arrays, `Ragged`, polars frames, bytes, JSON values, or objects that have a
`saved` of their own. Such an inner object is restored in place, so its owner makes an empty one.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged
from recsys.engine.stored import State
from recsys.errors import BundleError

# Each layer's folder, and the class attribute in which an object lists what it keeps there.
LAYERS = {"given": "given", "learned": "saved", "derived": "derived"}
INDEX = "state.json"
_ARRAYS = "arrays.npz"
_COMPRESSED_BELOW = 16 << 20  # bytes of arrays; more would slow down loading


def save(owner: Any, bundle: Path, place: str) -> None:
    """Write an object's attributes to `place` in each layer that it has any for."""
    for layer, listing in LAYERS.items():
        if names := getattr(owner, listing, ()):
            try:
                _write(State.of(owner, names), bundle / layer / place)
            except (TypeError, ValueError) as error:
                raise BundleError(f"{type(owner).__name__} cannot be saved: {error}") from None


def lasting(owner: Any) -> State:
    """An object's attributes without the derived ones."""
    return State.of(owner, (*getattr(owner, "given", ()), *getattr(owner, "saved", ())))


def read(bundle: Path, place: str, layers: Iterable[str]) -> State:
    """What `save` wrote to some layers."""
    state = State()
    for folder in (bundle / layer / place for layer in layers):
        if folder.is_dir():
            with ExitStack() as files:
                has_arrays = (folder / _ARRAYS).exists()
                arrays = files.enter_context(np.load(folder / _ARRAYS)) if has_arrays else {}
                index = json.loads((folder / INDEX).read_text(encoding="utf-8"))
                state |= decoded(index, folder, arrays.__getitem__)
    return state


def restore(owner: Any, state: State, *, rebuild: bool = False) -> None:
    """Put an object's attributes back. With `rebuild`, it makes the derived ones itself."""
    given, saved, derived = (getattr(owner, listing, ()) for listing in LAYERS.values())
    for name in (*given, *saved, *(() if rebuild else derived)):
        if name not in state and name in given:
            continue  # it was given nothing of the kind
        if name not in state:
            problem = f"another version of {type(owner).__name__}, which did not save {name!r}"
            raise BundleError(f"the bundle was trained with {problem}")
        if isinstance(state[name], State):
            restore(getattr(owner, name), state[name])
        else:
            setattr(owner, name, state[name])
    if rebuild and derived:
        owner.rebuild()
    if hasattr(owner, "restored"):
        owner.restored()


def decoded(
    index: Mapping[str, Any], folder: Path, array: Callable[[str], np.ndarray], prefix: str = ""
) -> State:
    """The attributes that an index lists. `array` reads one by its name."""
    # Nothing is memory-mapped: a file overwritten in place must not harm a running process.
    state = State()
    for name, entry in index.items():
        key = prefix + name
        match entry["kind"]:
            case "array":
                state[name] = array(key)
            case "ragged":
                state[name] = Ragged(*(array(f"{key}.{part}") for part in Ragged._fields))
            case "table":
                state[name] = pl.read_parquet(folder / f"{key}.parquet", glob=False)
            case "bytes":
                state[name] = (folder / f"{key}.bin").read_bytes()
            case "object":
                state[name] = decoded(entry.get("value", {}), folder, array, f"{key}.")
            case _:
                state[name] = entry["value"]
    return state


def _write(state: State, folder: Path) -> None:
    folder.mkdir(parents=True)
    arrays: dict[str, Any] = {}
    index = _encoded(state, folder, arrays)
    (folder / INDEX).write_text(json.dumps(index), encoding="utf-8")
    if arrays:
        small = sum(each.nbytes for each in arrays.values()) < _COMPRESSED_BELOW
        (np.savez_compressed if small else np.savez)(folder / _ARRAYS, allow_pickle=False, **arrays)


def _encoded(state: State, folder: Path, arrays: dict[str, Any], prefix: str = "") -> Any:
    """The index of some attributes. Arrays are added to `arrays`, and other files written."""
    index: dict[str, dict[str, Any]] = {}
    for name, value in state.items():
        key = prefix + name
        match value:
            case np.ndarray():
                index[name], arrays[key] = {"kind": "array"}, value
            case Ragged():
                index[name] = {"kind": "ragged"}
                arrays |= {f"{key}.{part}": array for part, array in value._asdict().items()}
            case pl.DataFrame():
                index[name] = {"kind": "table"}
                value.write_parquet(folder / f"{key}.parquet")
            case bytes():
                index[name] = {"kind": "bytes"}
                (folder / f"{key}.bin").write_bytes(value)
            case State():
                inner = _encoded(value, folder, arrays, f"{key}.")
                index[name] = {"kind": "object", "value": inner}
            case _:
                plain = value.item() if isinstance(value, np.generic) else value
                index[name] = {"kind": "json", "value": plain}
    return index
