"""Max pooling."""

from typing import TYPE_CHECKING

from recsys.api import Pooler

if TYPE_CHECKING:
    import torch


class Max(Pooler):
    """The largest value that any item has, in each dimension."""

    name = "max"

    def module(self, width: int) -> "torch.nn.Module":
        from recsys_plugins.training import pooling

        return pooling.Largest()
