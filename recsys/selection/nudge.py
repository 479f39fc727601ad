"""Tilting what a stylist would choose towards what the client will keep."""

import numpy as np

from recsys.compute.kernels import kernel


@kernel
def tilted(
    offsets: np.ndarray,
    probabilities: np.ndarray,
    keep: np.ndarray,
    strengths: np.ndarray,
    max_tilt: float,
) -> np.ndarray:
    """Weigh each candidate by (its chance of being kept / the usual chance) ** strength.

    The chance of being kept is known only for what stylists do send, so no weight goes beyond
    `max_tilt` or below its inverse. An unknown chance weighs 1. Each query keeps its total.
    """
    result = probabilities.copy()
    for query in range(len(offsets) - 1):
        own = range(offsets[query], offsets[query + 1])
        kept = judged = before = after = 0.0
        for at in own:
            if not np.isnan(keep[at]):
                kept += probabilities[at] * keep[at]
                judged += probabilities[at]
        if strengths[query] == 0 or kept == 0:
            continue
        for at in own:
            if not np.isnan(keep[at]):
                weight = (keep[at] * judged / kept) ** strengths[query]
                result[at] *= min(max(weight, 1 / max_tilt), max_tilt)
            before += probabilities[at]
            after += result[at]
        for at in own:
            result[at] = min(result[at] * before / after, 1.0)
    return result
