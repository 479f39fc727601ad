"""Sum pooling."""

from typing import TYPE_CHECKING

from recsys.api import Pooler

if TYPE_CHECKING:
    import torch


class Sum(Pooler):
    """The sum of the items' vectors, which grows with the set."""

    name = "sum"

    def module(self, width: int) -> "torch.nn.Module":
        from recsys_plugins.training import pooling

        return pooling.ScaledSum(0)
