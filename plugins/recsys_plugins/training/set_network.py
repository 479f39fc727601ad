"""The set network: products as vectors, and a partial set as a question to put to them."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from recsys.api import Ragged
from recsys_plugins.shared.hashed_features import sum_scales

_GAIN = 4.0  # vectors start small, and the hidden layers would be slow to notice them


class Head(nn.Module):
    """From a set's vectors and its context's to one whose dot products are logits.

    A product's last column is its bias, so the result's is 1.
    """

    def __init__(self, pooler: nn.Module, options: Any, longest: int) -> None:
        super().__init__()
        self.pooler, self.longest, self.sized = pooler, longest, options.set_size
        width, hidden = options.width, options.hidden
        last = nn.Linear(hidden, width)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(
            nn.Linear(2 * width + 2 * self.sized, hidden),
            nn.ReLU(),
            nn.Dropout(options.dropout),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            last,
        )
        self.skip = nn.Linear(width, width, bias=False) if options.skip else None

    def forward(
        self, items: torch.Tensor, mask: torch.Tensor, context: torch.Tensor
    ) -> torch.Tensor:
        pooled = self.pooler(items, mask)
        size = mask.sum(1, keepdim=True).clamp(max=self.longest) + 1
        inputs = [_GAIN * pooled, _GAIN * context, *([size.log(), 1 / size] if self.sized else [])]
        question = self.layers(torch.cat(inputs, 1))
        if self.skip:
            question = question + self.skip(pooled) + context
        return functional.pad(question, (0, 1), value=1.0)


class SetModel(nn.Module):
    """A product's vector is its own, if it was chosen at least twice, plus its tokens'."""

    def __init__(
        self,
        head: Head,
        counts: np.ndarray,
        feature_ids: Ragged,
        sizes: tuple[int, int],
        options: Any,
    ) -> None:
        super().__init__()
        tokens, context_values = sizes
        self.head, self.feature_ids, self.id_dropout = head, feature_ids, options.id_dropout
        self.trust = ((counts - 1) / (counts + 4)).clip(0).astype(np.float32)
        self.places = np.cumsum(self.trust > 0) * (self.trust > 0)
        self.own = _table(self.places.max() + 1, options.width + 1)
        self.tokens = _table(tokens + 1, options.width + 1)
        self.contexts = nn.Parameter(torch.zeros(context_values + 1, options.width))

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        """An array on the model's device."""
        return torch.from_numpy(array).to(self.own.device)

    def own_vectors(self, products: np.ndarray) -> torch.Tensor:
        """The part that comes from a product's id."""
        trust = self.tensor(self.trust[products])
        if self.training:  # so that tokens learn to stand alone, as they must for a new product
            trust = trust * (torch.rand_like(trust) >= self.id_dropout)
        return self.own.index_select(0, self.tensor(self.places[products])) * trust[:, None]

    def vectors(self, products: np.ndarray) -> torch.Tensor:
        """With the part that comes from its tokens."""
        feature_ids = self.feature_ids.take(products).packed()
        tokens, starts = self.tensor(feature_ids.values).long(), self.tensor(feature_ids.starts)
        sums = functional.embedding_bag(tokens, self.tokens, starts, mode="sum")
        return self.own_vectors(products) + sums * self.tensor(sum_scales(feature_ids))

    def questions(
        self, vectors: torch.Tensor, members: torch.Tensor, given: torch.Tensor, context: np.ndarray
    ) -> torch.Tensor:
        """`members` are rows of `vectors`, and `context` has rows of `contexts`, or 0 for none."""
        items = vectors[:, :-1].index_select(0, members.flatten()).unflatten(0, members.shape)
        values = functional.embedding(self.tensor(context), self.contexts, padding_idx=0)
        return self.head(items, given.float(), values.sum(1))


def _table(rows: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, width) * 0.1)
