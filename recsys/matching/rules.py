"""Merchants' own rules, from the config."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from recsys.catalog.products import Catalog
from recsys.errors import ConfigError
from recsys.limits import MAX_TEXT_LENGTH
from recsys.matching.patterns import Search, UnsupportedPatternError, linear, searcher
from recsys.matching.queries import OfferColumns
from recsys.matching.settings import Rule
from recsys.matching.verdicts import NO_PRODUCT


class Rules:
    """An SKU's rule comes before a pattern's, and a merchant's own before those for all."""

    def __init__(self, rules: Sequence[Rule], catalog: Catalog) -> None:
        self.rules, self.catalog = rules, catalog
        self._by_sku: dict[tuple[str | None, str], str] = {}
        self._patterns: dict[str | None, list[tuple[Search, str]]] = defaultdict(list)
        for rule in rules:
            if rule.sku:
                self._by_sku.setdefault((rule.merchant_id or None, rule.sku), rule.product_id)
            else:
                search = searcher(rule.pattern or "")
                self._patterns[rule.merchant_id or None].append((search, rule.product_id))

    def check(self) -> None:
        """Refuse rules that a new bundle may not have."""
        for number, rule in enumerate(self.rules):
            if rule.product_id and self.catalog.find(rule.product_id) is None:
                problem = f"the catalog has no product {rule.product_id!r}"
                raise ConfigError(f"matching.rules.{number}: {problem}")
            try:
                linear(rule.pattern or "")
            except UnsupportedPatternError as error:
                problem = f"{error}. Patterns must run in linear time, so write it another way."
                raise ConfigError(f"matching.rules.{number}.pattern: {problem}") from None

    def applied(self, offers: OfferColumns) -> Iterator[tuple[int, int | None]]:
        """The position of each offer that has a rule, and its product's row or NO_PRODUCT.

        The row is None if a pattern took too long to say whether it applies.
        """
        if not self.rules:
            return
        listings = zip(offers["merchant_id"], offers["sku"], offers["title"], strict=True)
        for position, (merchant, sku, title) in enumerate(listings):
            try:
                for product_id in self._products(merchant or None, sku, title or ""):
                    row = self.catalog.find(product_id) if product_id else NO_PRODUCT
                    if row is not None:  # a rule lapses when its product is deleted
                        yield position, row
                        break
            except TimeoutError:
                yield position, None

    def _products(self, merchant: str | None, sku: str, title: str) -> Iterator[str]:
        for owner in (merchant, None):
            if (owner, sku) in self._by_sku:
                yield self._by_sku[owner, sku]
        for owner in (merchant, None) if merchant else (None,):
            for search, product_id in self._patterns.get(owner, ()):
                if search(title[:MAX_TEXT_LENGTH]):
                    yield product_id
