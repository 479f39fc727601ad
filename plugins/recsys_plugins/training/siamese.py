"""The pointwise Siamese network, and how it is trained."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn
from torch.nn import functional

from recsys.api import Network
from recsys_plugins.training.loop import hold_and_decay, minimise

_PRETRAINED_WIDTH = 64
_CODE_WIDTH = 24
_AS_IF_NEW = 0.3  # how often training hides a pre-trained embedding, which new products lack


class SiameseTower(nn.Module):
    """From a product's inputs to a vector of unit length."""

    def __init__(self, inputs: Mapping[str, torch.Tensor], buckets: int, options: Any) -> None:
        super().__init__()
        self.codes = nn.Embedding(buckets, _CODE_WIDTH, padding_idx=0)
        nn.init.zeros_(self.codes.weight)  # so that a brand that was never seen adds nothing
        width = inputs["measures"].shape[1] + inputs["pretrained"].shape[1] + 2 * _CODE_WIDTH
        self.layers = nn.Sequential(
            nn.Linear(width, options.hidden), nn.ReLU(), nn.Linear(options.hidden, options.width)
        )

    def forward(
        self, measures: torch.Tensor, codes: torch.Tensor, pretrained: torch.Tensor
    ) -> torch.Tensor:
        embedded = 4 * self.codes(codes)
        parts = [measures, embedded[:, 0], embedded[:, 1:].sum(1), 4 * pretrained]
        return functional.normalize(self.layers(torch.cat(parts, 1)))


def approval_embeddings(pairs: np.ndarray, products: int, seed: int) -> np.ndarray:
    """A random vector for each product, smoothed over the approval graph. Zero without links."""
    links = sparse.coo_array((np.ones(len(pairs), np.float32), pairs.T), (products, products))
    links = (links + links.T).tocsr()
    vectors = np.random.default_rng(seed).normal(size=(products, _PRETRAINED_WIDTH))
    for _ in range(4):
        vectors = links @ vectors
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return vectors.astype(np.float32)


def train_siamese(
    arrays: Mapping[str, np.ndarray],
    buckets: int,
    pairs: np.ndarray,
    approved: np.ndarray,
    options: Any,
    seed: int,
) -> tuple[Network, float, float]:
    """The tower, and the slope and intercept that turn its cosine into a logit."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    inputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
    tower = SiameseTower(inputs, buckets, options)
    line = torch.tensor([1.0, -0.6], requires_grad=True)  # in tens
    optimiser = torch.optim.AdamW(
        [*tower.parameters(), line], options.learning_rate, weight_decay=0.0, fused=True
    )
    batch, products = options.batch, len(arrays["codes"])
    steps = int(np.clip(options.epochs * len(pairs) / batch, *options.steps))

    def loss() -> torch.Tensor:
        chosen = random.integers(len(pairs), size=batch)
        rows = np.concatenate([*pairs[chosen].T, random.integers(products, size=batch)])
        given = {name: each[rows] for name, each in inputs.items()}
        given["pretrained"] *= torch.rand(len(rows), 1) > _AS_IF_NEW
        sources, candidates, strangers = tower(**given).split(batch)
        labels = torch.from_numpy(approved[chosen]).float()
        shown = 10 * (line[0] * (sources * candidates).sum(1) + line[1])
        # Each approval's random negatives are a sample of this step's strangers.
        sampled = torch.rand(batch, batch) < options.random_negatives / batch * labels[:, None]
        unrelated = 10 * (line[0] * sources @ strangers.T + line[1])
        judged = functional.binary_cross_entropy_with_logits(shown, labels, reduction="sum")
        return judged + (functional.softplus(unrelated) * sampled).sum()

    minimise(iter(loss, None), optimiser, steps, hold_and_decay, "Training the Siamese network")
    slope, intercept = (10 * line).tolist()
    examples = {name: each[:2] for name, each in inputs.items()}
    return Network.export(tower, examples), slope, intercept
