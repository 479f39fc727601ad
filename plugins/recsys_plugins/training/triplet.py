"""Training term embeddings with the batch-hard triplet loss (Hermans, Beyer and Leibe, 2017)."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from recsys.api import Ragged
from recsys_plugins.training.loop import constant, minimise


def train_triplet(
    feature_ids: Ragged, groups: Ragged, weights: np.ndarray, options: Any, seed: int
) -> np.ndarray:
    """An embedding per bucket, times its weight. Each of `groups` lists one product's texts.

    Random embeddings already give the cosine of the weighted terms, so training starts from that.
    """
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    table = torch.nn.EmbeddingBag(len(weights), options.width, mode="sum", sparse=True)
    optimiser = torch.optim.SparseAdam(table.parameters(), lr=options.learning_rate)
    products, offers = min(options.products, groups.size), options.offers
    owners = torch.arange(products).repeat_interleave(offers)
    same = owners[:, None] == owners
    steps = min(options.most_steps, options.epochs * groups.size // products)

    def loss() -> torch.Tensor:
        chosen = groups.take(_neighbours(random, groups.size, products))
        picks = random.integers(chosen.lengths[:, None], size=(products, offers))
        batch = feature_ids.take(chosen.values[(chosen.starts[:, None] + picks).ravel()]).packed()
        kept = random.random(len(batch.values)) >= options.dropout
        sums = table(
            torch.from_numpy(batch.values).long(),
            torch.from_numpy(batch.starts),
            torch.from_numpy(weights[batch.values] * kept),
        )
        vectors = functional.normalize(sums)
        cosines = vectors @ vectors.T
        hardest_same = cosines.masked_fill(~same, 2).amin(1)
        hardest_other = cosines.masked_fill(same, -2).amax(1)
        return (hardest_other - hardest_same + options.margin).relu().mean()

    if products > 1:
        minimise(iter(loss, None), optimiser, steps, constant, "Training the triplet encoder")
    return table.weight.detach().numpy() * weights[:, None]


def _neighbours(random: np.random.Generator, size: int, count: int) -> np.ndarray:
    """Distinct groups, in runs of neighbours, since look-alikes are the negatives that teach."""
    run = min(8, size)
    starts = random.integers(size - run + 1, size=count)
    drawn = np.r_[(starts[:, None] + np.arange(run)).ravel(), np.arange(count)]
    return drawn[np.sort(np.unique(drawn, return_index=True)[1])][:count]
