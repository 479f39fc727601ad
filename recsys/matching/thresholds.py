"""The least probability for a match by text, from any number of labels."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from recsys.compute.statistics import wilson_bound
from recsys.matching.settings import MatchingSettings

NEVER = 2.0  # a threshold that no probability reaches
_LEAST = 0.5
_PRIOR_ERRORS = 6  # before any labels, the model is trusted as if it had foretold so many
_PRIOR_MATCHES = 40  # the threshold for no labels weighs as much as so many labelled matches
_PLENTY = 10_000  # labelled matches, with which half of the confidence is asked at any level
# The least likely match may risk so many times the allowed error, since most are far surer.
_UNTESTED_RISK, _USUAL_RISK = 1.6, 2.0  # with no labels, and with probabilities fitted to some


class Matches(NamedTuple):
    """Labelled offers that would be matched."""

    probabilities: np.ndarray
    right: np.ndarray
    products: np.ndarray  # that they would be matched with

    def where(self, keep: np.ndarray) -> "Matches":
        """Some of them."""
        return Matches(self.probabilities[keep], self.right[keep], self.products[keep])


def untested_threshold(settings: MatchingSettings) -> float:
    """For a model that has no labels."""
    return max(1 - _UNTESTED_RISK * (1 - settings.precision), _LEAST)


class Threshold(NamedTuple):
    """The least probability, and whether labels show with confidence that it is enough."""

    level: float
    verified: bool


def threshold_for(
    by_text: Matches, by_name: Matches, by_identifier: Matches, settings: MatchingSettings
) -> Threshold:
    """The lowest at which all matches reach the precision, with and without identifiers' help.

    Too few labels for confidence must not stop matches that no labels would allow. So the level
    goes above the usual one only as far as labels make it likelier than not that it has to. With
    more labels the doubt goes the other way, up to the full confidence.
    """
    by_text = by_text.where(np.argsort(-by_text.probabilities, kind="stable"))
    by_text = by_text.where(by_text.probabilities >= _LEAST)

    def lowest(confidence: float) -> float:
        reached = np.diff(by_text.probabilities, append=0) != 0  # equals go together
        for others in ([by_name], [by_name, by_identifier]):
            reached &= _reached(by_text, others, confidence, settings.precision)
        return float(by_text.probabilities[reached].min(initial=NEVER))

    risk, sure = 1 - settings.precision, lowest(settings.confidence)
    plenty = len(by_text.right) / (len(by_text.right) + _PLENTY)
    usual, likely = 1 - _USUAL_RISK * risk, lowest(0.5 + plenty * (settings.confidence - 0.5))
    must_rise = ((usual <= by_text.probabilities) & (by_text.probabilities < likely)).any()
    level = min(sure, likely if must_rise else usual)
    if level == NEVER:
        level = 1 - risk / 2
        if _is_refuted(by_text.where(by_text.probabilities >= level), settings):
            return Threshold(NEVER, verified=False)
    if is_enough(len(by_text.right) // 2, settings):
        return Threshold(level, verified=level == sure)
    trust = len(by_text.right) ** 2 / (len(by_text.right) ** 2 + _PRIOR_MATCHES**2)
    return Threshold(trust * level + (1 - trust) * untested_threshold(settings), verified=False)


def is_enough(matches: int, settings: MatchingSettings) -> bool:
    """Whether so many labelled matches could show the precision by themselves."""
    count = float(matches)
    return count > 0 and wilson_bound(count, count, _z(settings)) >= settings.precision


def _reached(
    by_text: Matches, others: list[Matches], confidence: float, precision: float
) -> np.ndarray:
    """Whether each head of the list, with the other matches, is precise enough.

    The probabilities foretell a number of errors, and the labels show by what factor they are off.
    With many labels this is the upper bound on the errors seen. With few, one error more or less
    does not decide everything.
    """
    from scipy.special import gammaincinv

    def totals(each: np.ndarray, rest: list[np.ndarray]) -> np.ndarray:
        return np.cumsum(each, dtype=float) + sum(part.sum() for part in rest)

    foretold = totals(1 - by_text.probabilities, [1 - each.probabilities for each in others])
    seen = totals(~by_text.right, [~each.right for each in others])
    matches = np.arange(1.0, len(seen) + 1) + sum(len(each.right) for each in others)
    # One look-alike misleads all the offers of a product, so errors come in clusters.
    sizes = np.bincount(by_text.products[~by_text.right])
    cluster = max(sizes @ sizes / max(sizes.sum(), 1), 1)
    foretold, seen, matches = foretold / cluster, seen / cluster, matches / cluster
    # A model that foretells hardly any errors must answer for those seen all the same.
    scale = np.maximum(foretold / (foretold + _PRIOR_ERRORS), seen / (seen + 2 * _PRIOR_ERRORS))
    return gammaincinv(seen + _PRIOR_ERRORS, confidence) * scale <= (1 - precision) * matches


def _is_refuted(matches: Matches, settings: MatchingSettings) -> bool:
    right, count = float(matches.right.sum()), float(len(matches.right))
    return count > 0 and wilson_bound(right, count, -_z(settings)) < settings.precision


def _z(settings: MatchingSettings) -> float:
    return NormalDist().inv_cdf(settings.confidence)
