"""The matching task, as the modules that it calls on see it."""

from typing import Any, Protocol

from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.compute.hashing import NameCodes
from recsys.engine.pipeline import Engine
from recsys.matching.decisions import Decided, Decider
from recsys.matching.duplicates import Duplicates, Equivalents
from recsys.matching.queries import OfferColumns, OfferQueries
from recsys.matching.rules import Rules
from recsys.matching.verdicts import Verdicts


class Matcher(Protocol):
    """See `Matching`."""

    settings: Any
    catalog: Catalog
    lock: ReadWriteLock
    engine: Engine
    decider: Decider
    verdicts: Verdicts
    rules: Rules
    names: NameCodes
    duplicates: Duplicates
    equivalents: Equivalents

    def queries(self, offers: OfferColumns) -> OfferQueries:
        """Offers as the engine is asked them."""

    def decide(self, offers: OfferColumns) -> Decided:
        """One batch through every stage. The caller holds the lock."""
