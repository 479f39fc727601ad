"""The built-in poolers' modules: vectors (sets, items, width) and a mask (sets, items) go in."""

import torch
from torch import nn


class ScaledSum(nn.Module):
    """The sum, divided by the count to a power."""

    def __init__(self, power: float) -> None:
        super().__init__()
        self.power = power

    def forward(self, vectors: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        weights = mask / mask.sum(1, keepdim=True).clamp(min=1) ** self.power
        return (weights[:, None] @ vectors)[:, 0]


class Largest(nn.Module):
    """The largest value in each dimension."""

    def forward(self, vectors: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return (vectors + (mask[..., None] - 1) * 1e4).amax(1) * mask.amax(1, keepdim=True)


class Attention(nn.Module):
    """Items weigh by their own merit and by their fit with the set's mean. Scaled as root-n is."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean, self.question = ScaledSum(1), nn.Linear(width, width)

    def forward(self, vectors: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        merits = (vectors @ self.question(self.mean(vectors, mask))[..., None])[..., 0]
        weights = (merits + (mask - 1) * 1e4).softmax(1) * mask.sum(1, keepdim=True).sqrt()
        return (weights[:, None] @ vectors)[:, 0]
