"""A pooler. It imports torch only when training asks for its module, since serving has none."""

from typing import TYPE_CHECKING

from recsys.api import Pooler

if TYPE_CHECKING:
    import torch


class MeanAndMax(Pooler):
    """A learned mix of the items' mean and their largest values."""

    name = "mean-and-max"

    def module(self, width: int) -> "torch.nn.Module":
        import torch

        class Mix(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.mix = torch.nn.Linear(2 * width, width)

            def forward(self, vectors: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
                present = vectors * mask[..., None]
                mean = present.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
                return self.mix(torch.cat([mean, present.relu().amax(1)], 1))

        return Mix()
