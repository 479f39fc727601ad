"""Holding impressions back from the plugins, so that the ensembler sees honest features."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.replacement.history import ImpressionHistory, with_events

_COLD_SHARE = 0.2  # of the held-back share: products that lose all their rows, as if new


class Holdout(NamedTuple):
    """The impressions that plugins may learn from, and the others."""

    known: pl.DataFrame
    held: pl.DataFrame  # with `event`
    by_pair: bool  # no held pair is known, so a known pair is no evidence either way


def hold_back(history: ImpressionHistory, share: float, random: np.random.Generator) -> Holdout:
    """The latest events; without times, random events of a log, or random pairs of a list."""
    table = with_events(history.table)
    events, sources, candidates = (
        table[name].to_numpy().astype(np.int64) for name in ("event", "source", "candidate")
    )
    by_pair = False
    if history.dated:
        times = table["timestamp"].dt.epoch("us").fill_null(0).to_numpy()[events]
        held = times > np.quantile(times, 1 - share, method="lower")
        if not held.any():  # the last moment has more than the share
            held = times == times.max()
    else:
        products = max(sources.max(), candidates.max()) + 1
        cold = random.random(products) < share * _COLD_SHARE
        by_pair = len(np.unique(sources * products + candidates)) > 0.9 * len(table)
        if by_pair and not history.approved.all():
            units = sources  # few products were judged, so most requests will be for others
        elif by_pair:
            units = np.minimum(sources, candidates) * products + np.maximum(sources, candidates)
        else:
            units = np.where(table["event_id"].is_null().to_numpy(), np.arange(len(table)), events)
        _, units = np.unique(units, return_inverse=True)
        held = random.random(units.max() + 1)[units] < share * (1 - 2 * _COLD_SHARE)
        held |= cold[sources] | cold[candidates]
    return Holdout(history.table.filter(~held), table.filter(held), by_pair)
