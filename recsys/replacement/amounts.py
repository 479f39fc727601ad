"""How much of a substitute makes up an order, and what that costs."""

import numpy as np

from recsys.compute.kernels import kernel
from recsys.facts.quantities import AMOUNT, COUNT, DIMENSION
from recsys.facts.units import PACK

_MOST_FOR_ONE = 12  # a wider gap is more likely a misread size than a wish for so many


@kernel
def size_ratio(sizes: np.ndarray, source: int, item: int) -> float:
    """What one `item` holds over what one `source` does; NaN if they cannot be compared.

    A gram counts as a millilitre, because labels write "oz" for both. "1 piece" is no size.
    """
    first, second = sizes[source, DIMENSION], sizes[item, DIMENSION]
    if first == 0 or second == 0 or (first == PACK) != (second == PACK):
        return np.nan
    if first == PACK and sizes[source, COUNT] == sizes[item, COUNT] == 1:
        return np.nan
    held = sizes[item, AMOUNT] * sizes[item, COUNT]
    return held / (sizes[source, AMOUNT] * sizes[source, COUNT])


@kernel
def units_for(sizes: np.ndarray, source: int, item: int, ordered: int) -> int:
    """The units of `item` that come nearest to the ordered amount. A tie goes to the fewer."""
    ratio = size_ratio(sizes, source, item)
    most = max(_MOST_FOR_ONE, sizes[source, COUNT])
    if not 1 / (most + 0.5) < ratio < np.inf or 0.8 < ratio < 1.25:
        return ordered
    return max(1, int(ordered / ratio + 0.49))


@kernel
def terms_of_sale(
    sizes: np.ndarray,
    prices: np.ndarray,
    sources: np.ndarray,
    ordered: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    marked_ratio: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each substitute's price difference, whether it costs markedly more, and its units."""
    differences, costs_more = np.empty(len(items)), np.empty(len(items), np.bool_)
    units = np.empty(len(items), np.int64)
    for query in range(len(sources)):
        source = sources[query]
        marked = marked_ratio * prices[source] * ordered[query] + 1e-9
        for at in range(offsets[query], offsets[query + 1]):
            units[at] = units_for(sizes, source, items[at], ordered[query])
            differences[at] = np.rint((prices[items[at]] - prices[source]) * 1e6) / 1e6
            costs_more[at] = units[at] * prices[items[at]] > marked
    return differences, costs_more, units
