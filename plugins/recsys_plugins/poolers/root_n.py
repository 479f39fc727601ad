"""Root-n pooling."""

from typing import TYPE_CHECKING

from recsys.api import Pooler

if TYPE_CHECKING:
    import torch


class RootN(Pooler):
    """The sum over the root of the count, which keeps unrelated items at one scale."""

    name = "root-n"

    def module(self, width: int) -> "torch.nn.Module":
        from recsys_plugins.training import pooling

        return pooling.ScaledSum(0.5)
