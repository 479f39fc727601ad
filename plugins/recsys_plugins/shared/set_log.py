"""Past sets, found by something that they have: a product, or a client."""

import numpy as np

from recsys.api import Ragged, SetHistory


class SetLog:
    """Every set in order, and the numbers of the latest `depth` under each key."""

    saved = ("sets", "latest", "pace")

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.sets, self.latest, self.pace = Ragged.empty(), Ragged.empty(), 0.0

    def add(self, history: SetHistory, keys: np.ndarray, owners: np.ndarray) -> None:
        """Append some sets. Set `owners[i]` of them is filed under `keys[i]`."""
        first, self.pace = self.sets.size, history.pace
        self.sets = self.sets.put(np.arange(first, first + len(history)), history.items.packed())
        changed, groups = np.unique(keys, return_inverse=True)
        known = changed[changed < self.latest.size]  # sorted, so these come first
        earlier = self.latest.take(known).packed()
        groups = np.concatenate([np.repeat(np.arange(len(known)), earlier.lengths), groups])
        numbers = np.concatenate([earlier.values, (first + owners).astype(np.int32)])
        merged = Ragged.from_groups(groups, numbers, len(changed))
        kept = merged._replace(starts=np.maximum(merged.starts, merged.ends - self.depth))
        self.latest = self.latest.put(changed, kept.packed())
        # Replaced lists stay behind as waste, which live feedback would pile up without end.
        if len(self.latest.values) > 4 * len(self.sets.values) + (1 << 16):
            self.latest = self.latest.packed()
