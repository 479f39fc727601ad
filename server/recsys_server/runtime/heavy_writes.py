"""Applying a write of several megabytes without stopping every query for seconds."""

import time
from collections.abc import Sequence

from recsys.changes import Change
from recsys.model import Model
from recsys_server.runtime.capacity import slices

_WHOLE = 500_000  # characters. A write of 1,000 ordinary changes has fewer, and is seen at once.
_PART = 100_000
_BREATH = 0.002  # seconds, or the lock could be taken again before a waiting query woke


def apply_write(model: Model, changes: Sequence[Change]) -> None:
    """Apply checked changes. Between the parts of a heavy write, queries are answered."""
    sizes = [len(repr(change)) for change in changes]
    if sum(sizes) <= _WHOLE:
        model.apply(changes, check=False)
        return
    for part in slices(sizes, _PART):
        model.apply(changes[part], check=False)
        time.sleep(_BREATH)
