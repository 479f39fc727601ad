"""Weights between products that are chosen together. Both kinds are sparse."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from recsys.api import Ragged, SetHistory, track
from recsys_plugins.shared.sparse_scores import strongest

_NEIGHBOURS = 16  # of each product, when products are sorted into blocks


def co_counts(
    history: SetHistory, products: int, half_life: float | None, size_discount: float
) -> sparse.csr_array:
    """The weight of the sets that hold each pair of products; on the diagonal, each product."""
    sets, origins = history.short_sets
    weights = history.weights(half_life)[origins] * sets.lengths**-size_discount
    roots = np.sqrt(weights / np.average(weights, weights=sets.lengths)).astype(np.float32)
    offsets = np.append(0, sets.ends)
    members = sparse.csr_array(
        (np.repeat(roots, sets.lengths), sets.values, offsets), shape=(sets.size, products)
    )
    return (members.T @ members).tocsr()


def confidences(counts: sparse.csr_array, smoothing: float, keep: int) -> tuple[Ragged, np.ndarray]:
    """The share of each product's sets that hold another, with `smoothing` empty sets added."""
    own = counts.diagonal()
    shares = (sparse.diags_array(1 / (own + smoothing)) @ _off_diagonal(counts)).tocsr()
    return strongest(shares.indptr, shares.indices, shares.data, keep)


def ease(
    counts: sparse.csr_array, penalty: float, block: int, keep: int
) -> tuple[Ragged, np.ndarray]:
    """EASE: a ridge regression of each product on all the others, whose weights may be negative.

    Each product's is solved within a block of related products, so the cost is linear in the
    catalog. A catalog that fits one block gets the exact solution, less its smallest weights.
    """
    own = counts.diagonal()
    active = np.flatnonzero(np.diff(counts.indptr) > 1)
    blocks = (
        [(active, len(active))] if len(active) <= block else _blocks(counts, active, block // 2)
    )
    sources, targets, weights = [], [], []
    for members, core in track(blocks, "Solving item-to-item weights"):
        if not core:
            continue
        gram = counts[members][:, members].toarray()
        # The part that grows with the count is what dropping some of a set's items would add.
        gram[np.diag_indices_from(gram)] += penalty + 0.5 * own[members]
        inverse = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
        rows = inverse[:core] / -inverse.diagonal()[None, :]
        rows[np.arange(core), np.arange(core)] = 0
        offsets = np.arange(core + 1) * len(members)
        links, values = strongest(offsets, np.tile(members, core), rows.ravel(), keep)
        sources.append(np.repeat(members[:core], links.lengths))
        targets.append(links.values)
        weights.append(values)
    if not sources:
        return Ragged.empty(len(own)), np.zeros(0, np.float32)
    owners = np.concatenate(sources)
    links = Ragged.from_groups(owners, np.concatenate(targets), len(own))
    return links, Ragged.from_groups(owners, np.concatenate(weights), len(own)).values


def _blocks(
    counts: sparse.csr_array, active: np.ndarray, size: int
) -> list[tuple[np.ndarray, int]]:
    """Each block: the products to solve for, then their closest others; and how many solve."""
    scale = sparse.diags_array((counts.diagonal()[active] + 1) ** -0.5)
    cosines = (scale @ _off_diagonal(counts[active][:, active]) @ scale).tocsr()
    links, weights = strongest(cosines.indptr, cosines.indices, cosines.data, _NEIGHBOURS)
    distances = sparse.csr_array(
        (2 - weights, links.values, np.append(0, links.ends)), cosines.shape
    )
    # A far root joins the parts of the graph, so that one walk of its tree passes every product.
    root = sparse.csr_array(np.full((1, len(active)), 3.0))
    joined = sparse.block_array([[distances, root.T], [root, None]], format="csr")
    joined.indices, joined.indptr = joined.indices.astype(np.int32), joined.indptr.astype(np.int32)
    tree = csgraph.minimum_spanning_tree(joined)
    order = csgraph.depth_first_order(tree, len(active), False, return_predecessors=False)[1:]
    blocks = []
    for core in np.array_split(order, -(-len(order) // (size // 2))):
        closeness = cosines[core].sum(axis=0)
        closeness[core] = -1
        others = np.argpartition(-closeness, size - len(core))[: size - len(core)]
        blocks.append((active[np.concatenate([core, others])], len(core)))
    return blocks


def _off_diagonal(counts: sparse.csr_array) -> sparse.csr_array:
    return counts - sparse.diags_array(counts.diagonal())
