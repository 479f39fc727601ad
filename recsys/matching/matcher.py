"""The matching task, as the modules that it calls on see it."""

from typing import Any, Protocol

from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.engine.pipeline import Engine
from recsys.matching.decisions import Decided, Decider
from recsys.matching.queries import OfferColumns
from recsys.matching.verdicts import Verdicts


class Matcher(Protocol):
    """See `Matching`."""

    settings: Any
    catalog: Catalog
    lock: ReadWriteLock
    engine: Engine
    decider: Decider
    verdicts: Verdicts

    def decide(self, offers: OfferColumns) -> Decided:
        """One batch through every stage. The caller holds the lock."""
