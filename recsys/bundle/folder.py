"""Putting a new bundle in place so that a crash leaves the old one or the new one, whole."""

import ctypes
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys.bundle.manifest import MANIFEST
from recsys.bundle.state import LAYERS
from recsys.engine.config import PIPELINES
from recsys.errors import BundleError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_BUNDLE_ENTRIES = {MANIFEST, *LAYERS, "catalog", "stock", *PIPELINES}  # format 1 had the last ones


def check_target(target: Path) -> None:
    """Refuse a place where saving would destroy something that is not a bundle."""
    if not target.exists():
        return
    if not target.is_dir():
        raise BundleError(f"{target} is a file. A bundle is a folder: choose another name.")
    entries = {entry.name for entry in target.iterdir()}
    if entries and not (MANIFEST in entries and entries & {"given", "catalog"}):
        raise BundleError(f"{target} is not a bundle and not empty. Choose another folder.")
    if foreign := entries - _BUNDLE_ENTRIES:
        raise BundleError(f"replacing {target} would delete {min(foreign)}. Move that out first.")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """An empty folder that takes the target's place if the block succeeds."""
    target = target.resolve()
    check_target(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        draft.mkdir(parents=True)
        yield draft
        for path in [*draft.rglob("*"), draft]:
            flush(path)
        if target.exists():
            _exchange(draft, target)
        else:
            draft.rename(target)
        flush(target.parent)
    except OSError as error:
        raise BundleError(f"cannot write {target}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _exchange(first: Path, second: Path) -> None:
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second))
    if renameat2 is None or renameat2(*paths, _RENAME_EXCHANGE) != 0:
        # Without an atomic swap, a crash between these leaves the old bundle under this name.
        aside = second.rename(first.with_suffix(".previous"))
        first.rename(second)
        aside.rename(first)


def flush(path: Path) -> None:
    """Put a file, or the names in a folder, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
