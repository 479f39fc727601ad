"""Offers made from the catalog, to learn from where labels are few."""

import random
import re
import string
from typing import Any

import polars as pl

from recsys.catalog.products import Catalog
from recsys.facts.normalise import normalise
from recsys.facts.reader import full_name
from recsys.matching.queries import OFFER_SCHEMA

_SAMPLED_PRODUCTS = 20_000
_MOST_PER_PRODUCT = 200
_SIBLING_SHARE = 0.1  # of offers, which are for a model or size that the catalog lacks
_STRANGER_SHARE = 0.02  # of offers, which are like no product
_DIGITS = re.compile(r"\d+")
_LETTER_BY_DIGIT = re.compile(r"(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)")
_CONVERSIONS = {"g": ("kg", 0.001), "kg": ("g", 1000), "ml": ("l", 0.001), "l": ("ml", 1000)}
_CONVERSIONS |= {"cl": ("ml", 10), "oz": ("g", 28.35), "tb": ("gb", 1000), "cm": ("mm", 10)}
_SIZE = re.compile(rf"\b(\d+(?:\.\d+)?) ?({'|'.join(_CONVERSIONS)})\b")


def synthetic_offers(catalog: Catalog, count: int, seed: int) -> pl.DataFrame:
    """Names as merchants might rewrite them, with each one's `product` (null for none)."""
    draw = random.Random(seed)
    rows = draw.sample(range(len(catalog)), min(len(catalog), _SAMPLED_PRODUCTS))
    products = catalog.table[rows].to_dicts()
    merchant = _Merchant(draw, products)
    offers = []
    for number in range(min(count, _MOST_PER_PRODUCT * len(catalog))):
        at = number % len(rows)
        title, is_sibling = merchant.title(products[at])
        offer = merchant.details(products[at]) | {"title": title, "offer_id": str(number)}
        offers.append(offer | {"product": None if is_sibling else rows[at], "source": rows[at]})
    return pl.DataFrame(offers, OFFER_SCHEMA | {"product": pl.Int32(), "source": pl.Int32()})


def _converted(size: re.Match[str]) -> str:
    unit, worth = _CONVERSIONS[size[2]]
    return f"{float(size[1]) * worth:.4g} {unit}"


class _Merchant:
    """Drops, respells, reorders and adds words, by habits that vary from offer to offer."""

    def __init__(self, draw: random.Random, products: list[dict[str, Any]]) -> None:
        self.draw = draw
        names = (normalise(product["name"]).split()[1:] for product in products[:2000])
        self.words = [word for name in names for word in name if word.isalpha()] or ["new"]

    def title(self, product: dict[str, Any]) -> tuple[str, bool]:
        """A title, and whether it was changed into another product's."""
        name = full_name(product["name"], product["brand"], product["size"], product["color"])
        text = normalise(name)
        if self._chance(0.25):
            text = _SIZE.sub(_converted, text)
        words = text.split()[:40] or ["?"]
        numbered = [at for at, word in enumerate(words) if _DIGITS.search(word)]
        is_sibling = bool(numbered) and self._chance(_SIBLING_SHARE)
        if self._chance(_STRANGER_SHARE):
            return " ".join(self._filler(product) for _ in words), True
        if is_sibling:
            at = self.draw.choice(numbered)
            words[at] = self._another_model(words[at])
        else:
            words = self._shortened(words)
        words = [self._respelt(word) for word in words]
        for _ in range(self.draw.choice((0, 0, 1, 2, 3, 4, 6, 8))):
            at = len(words) if self._chance(0.75) else self.draw.randrange(len(words))
            words.insert(at, self._filler(product))
        if self._chance(0.25):
            words.insert(
                self.draw.randrange(len(words)), words.pop(self.draw.randrange(len(words)))
            )
        return " ".join(words), is_sibling

    def details(self, product: dict[str, Any]) -> dict[str, Any]:
        details = {"brand": product["brand"] if self._chance(0.4) else None}
        if product["price"] and self._chance(0.7):
            spread = self.draw.choice((0.1, 0.3, 1.0))
            details["price"] = product["price"] * self.draw.lognormvariate(0, spread)
            details["currency"] = product["currency"]
        return details

    def _chance(self, probability: float) -> bool:
        return self.draw.random() < probability

    def _shortened(self, words: list[str]) -> list[str]:
        carelessness = self.draw.choice((0, 0.1, 0.25, 0.5))
        kept = []
        for at, word in enumerate(words):
            importance = 4 if _DIGITS.search(word) else 2 if at < 2 else 1
            if not self._chance(carelessness / importance):
                kept.append(word)
        return kept or words

    def _another_model(self, word: str) -> str:
        at = self.draw.choice([at for at, each in enumerate(word) if each.isdigit()])
        digit = self.draw.choice(string.digits.replace(word[at], ""))
        return word[:at] + digit + word[at + 1 :]

    def _respelt(self, word: str) -> str:
        if not (word.isalpha() or _DIGITS.fullmatch(word)):
            if self._chance(0.15):
                return _LETTER_BY_DIGIT.sub(" ", word, count=1)
            if len(word) > 5 and self._chance(0.15):
                return word + self._letters(1, 3)  # a code for a region or a colour
        elif len(word) > 4 and word.isalpha() and self._chance(0.06):
            at = self.draw.randrange(3, len(word))
            return self.draw.choice((word[:at], word[:at] + word[at + 1 :], word + "s"))
        return word

    def _filler(self, product: dict[str, Any]) -> str:
        kind = self.draw.random()
        about = f"{product['category'] or ''} {(product['description'] or '')[:200]}".split()
        if kind < 0.3 and about:
            return self.draw.choice(about)
        if kind < 0.45:
            return self.draw.choice(self.words)
        if kind < 0.58:
            return f"{int(10 ** self.draw.uniform(0, 3.3))}{self._letters(0, 2)}"
        if kind < 0.62:
            return f"{self._letters(0, 3)}{self.draw.randrange(10**4, 10**8)}"  # a stock number
        return self._letters(3, 9)

    def _letters(self, least: int, most: int) -> str:
        return "".join(self.draw.choices(string.ascii_lowercase, k=self.draw.randint(least, most)))
