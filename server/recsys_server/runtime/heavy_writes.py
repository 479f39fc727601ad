"""Applying a write of several megabytes without stopping every query for seconds."""

import time
from collections.abc import Sequence

from recsys.changes import Change
from recsys.model import Model
from recsys_server.runtime.capacity import slices

_WHOLE = 600_000  # bytes. A write of 1,000 ordinary changes has fewer, and is seen at once.
_PART = 100_000
_BREATH = 0.002  # seconds, or the lock could be taken again before a waiting query woke


def apply_write(model: Model, changes: Sequence[Change], size: int) -> None:
    """Apply checked changes of `size` bytes. Between the parts of a heavy write, queries run."""
    if size <= _WHOLE:
        model.apply(changes, check=False)
        return
    for part in slices([len(repr(change)) for change in changes], _PART):
        model.apply(changes[part], check=False)
        time.sleep(_BREATH)
