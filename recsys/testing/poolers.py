"""The checks for a pooler, which is a torch module and never sees a query."""

from collections.abc import Iterable

import numpy as np
import torch

from recsys.compute.networks import Network
from recsys.engine.kinds import Pooler
from recsys.testing.answers import require, require_same, shaped

_WIDTH = 8
_SIZES = (5, 1, 3, 2)


class PoolerChecks:
    """Those of `CHECKS` that apply, on an untrained module and random vectors."""

    def __init__(self, pooler: Pooler) -> None:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._module = pooler.module(_WIDTH).eval()
            self._second = pooler.module(_WIDTH)
            self._vectors = torch.randn(len(_SIZES), max(_SIZES), _WIDTH)
        self._mask = (torch.arange(max(_SIZES)) < torch.tensor(_SIZES)[:, None]).float()

    def empty_batch(self) -> None:
        """No sets, and sets with no items."""
        self._pooled(self._vectors[:0], self._mask[:0])
        self._pooled(self._vectors, torch.zeros_like(self._mask))

    def unknown_item(self) -> None:
        """Anything may lie under the mask, and a new product's vector may be zero."""
        self._pooled(torch.zeros_like(self._vectors), self._mask)
        padded = self._vectors + 10 * (1 - self._mask[..., None])
        self._require_usual(self._pooled(padded, self._mask), "with other padding")

    def order_kept(self) -> None:
        """A set has no order."""
        backwards = self._pooled(self._vectors.flip(0, 1), self._mask.flip(0, 1))
        self._require_usual(backwards[::-1], "with sets and items reversed")

    def batch_equals_one_by_one(self) -> None:
        """Neither the other sets nor the padding may count."""
        sets = zip(self._vectors[:, None], self._mask[:, None], _SIZES, strict=True)
        alone = [self._pooled(vectors[:, :size], mask[:, :size])[0] for vectors, mask, size in sets]
        self._require_usual(alone, "asked alone")

    def save_and_load(self) -> None:
        """It is traced on one shape, and then serves every other."""
        examples = {"vectors": torch.zeros(2, 3, _WIDTH), "mask": torch.ones(2, 3)}
        network = Network.export(self._module, examples, {"vectors": [0, 1], "mask": [0, 1]})
        served = network(vectors=self._vectors.numpy(), mask=self._mask.numpy())
        self._require_usual(served, "exported to ONNX")

    def refit(self) -> None:
        """Each fit of the set network asks for a module, and trains it from the start."""
        shared = set(self._module.parameters()) & set(self._second.parameters())
        require(not shared, "two of its modules share parameters")

    def _pooled(self, vectors: torch.Tensor, mask: torch.Tensor) -> np.ndarray:
        pooled = self._module(vectors, mask).detach().numpy()
        require(np.isfinite(pooled).all(), "its module returned NaN or infinity")
        return shaped(pooled, (len(mask), _WIDTH), "its module")

    def _require_usual(self, pooled: Iterable[np.ndarray], change: str) -> None:
        require_same(self._pooled(self._vectors, self._mask), pooled, change)
