"""Attention pooling."""

from typing import TYPE_CHECKING

from recsys.api import Pooler

if TYPE_CHECKING:
    import torch


class Attention(Pooler):
    """A weighted sum, whose weights are learned from each item and the rest of its set."""

    name = "attention"

    def module(self, width: int) -> "torch.nn.Module":
        from recsys_plugins.training import pooling

        return pooling.Attention(width)
