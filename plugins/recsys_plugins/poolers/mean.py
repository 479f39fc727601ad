"""Mean pooling."""

from typing import TYPE_CHECKING

from recsys.api import Pooler

if TYPE_CHECKING:
    import torch


class Mean(Pooler):
    """The mean of the items' vectors."""

    name = "mean"

    def module(self, width: int) -> "torch.nn.Module":
        from recsys_plugins.training import pooling

        return pooling.ScaledSum(1)
