"""How each bundle's answers fare: the lists that were empty, and what people approved."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from recsys.changes import Change, MatchFeedback, ReplacementFeedback, SetFeedback

_MOST_BUNDLES = 100  # callers name them, so there is no end to them otherwise
_BUNDLE_ID = re.compile("[0-9a-f]{16}")
_LABELS = ["bundle_id", "pipeline"]


class Share(Collector):
    """Counts of a whole and of a part of it, with their ratio, by bundle and pipeline."""

    def __init__(self, whole: tuple[str, str], part: tuple[str, str], ratio: tuple[str, str]):
        """Each is a metric's name and its description."""
        self._metrics = whole, part, ratio
        self._wholes: Counter[tuple[str, str]] = Counter()
        self._parts: Counter[tuple[str, str]] = Counter()
        self._bundles: set[str] = set()
        self._lock = threading.Lock()
        REGISTRY.register(self)

    def add(self, bundle_id: str | None, pipeline: str, part: int, whole: int = 1) -> None:
        """Count for a bundle, or under `unknown`."""
        with self._lock:
            if bundle_id not in self._bundles:
                has_room = len(self._bundles) < _MOST_BUNDLES
                if bundle_id and has_room and _BUNDLE_ID.fullmatch(bundle_id):
                    self._bundles.add(bundle_id)
                else:
                    bundle_id = None
            labels = (bundle_id or "unknown", pipeline)
            self._wholes[labels] += whole
            self._parts[labels] += part

    def collect(self) -> Iterator[Metric]:
        """The three metrics as they are now."""
        whole, part = (CounterMetricFamily(*each, labels=_LABELS) for each in self._metrics[:2])
        ratio = GaugeMetricFamily(*self._metrics[2], labels=_LABELS)
        with self._lock:
            for labels, count in (+self._wholes).items():
                whole.add_metric(labels, count)
                part.add_metric(labels, self._parts[labels])
                ratio.add_metric(labels, self._parts[labels] / count)
        yield from (whole, part, ratio)


EMPTY_LISTS = Share(
    ("recsys_lists", "Lists of substitutes or suggestions that were given."),
    ("recsys_empty_lists", "Those that had no product."),
    ("recsys_empty_list_share", "The share of lists that were empty, since the start."),
)
APPROVALS = Share(
    ("recsys_judged", "Substitutes, matches and items of sets that people judged."),
    ("recsys_approved", "Those that were approved, confirmed or kept."),
    ("recsys_approval_rate", "The share of judged products that were approved, since the start."),
)


def count_feedback(changes: Iterable[Change]) -> None:
    """Credit each verdict to the bundle whose answer was shown."""
    for each in changes:
        if isinstance(each, ReplacementFeedback):
            APPROVALS.add(each.bundle_id, "replacement", each.approved)
        elif isinstance(each, MatchFeedback) and each.product_id:
            APPROVALS.add(each.bundle_id, "matching", each.confirmed)
        elif isinstance(each, SetFeedback) and each.kept_ids is not None:
            APPROVALS.add(each.bundle_id, "selection", len(each.kept_ids), len(each.product_ids))
