"""Offers made from the catalog, to learn from where labels are few."""

import random
import re
import string
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import polars as pl

from recsys.catalog.products import Catalog
from recsys.facts.normalise import normalise
from recsys.facts.reader import full_name
from recsys.matching.queries import OFFER_SCHEMA

_SAMPLED_PRODUCTS = 20_000
_MOST_PER_PRODUCT = 200
_SAMPLED_OFFERS = 20_000
# Shares of the offers that are for something the catalog lacks.
_OTHER_MODEL_SHARE = 0.1  # a digit or a code's last letters differ
_OTHER_WORD_SHARE = 0.05  # one word takes another's place
_STRANGER_SHARE = 0.02  # like no product
_DIGITS = re.compile(r"\d+")
_LETTER_BY_DIGIT = re.compile(r"(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)")
_CONVERSIONS = {"g": ("kg", 0.001), "kg": ("g", 1000), "ml": ("l", 0.001), "l": ("ml", 1000)}
_CONVERSIONS |= {"cl": ("ml", 10), "oz": ("g", 28.35), "tb": ("gb", 1000), "cm": ("mm", 10)}
_SIZE = re.compile(rf"\b(\d+(?:\.\d+)?) ?({'|'.join(_CONVERSIONS)})\b")


def synthetic_offers(
    catalog: Catalog, count: int, seed: int, real: pl.DataFrame, cuts: Mapping[str | None, int]
) -> pl.DataFrame:
    """Names as merchants might rewrite them, with each one's `product` (null for none).

    They borrow the merchants and sellers' words of any `real` offers, and the `cuts` of titles.
    """
    draw = random.Random(seed)
    rows = draw.sample(range(len(catalog)), min(len(catalog), _SAMPLED_PRODUCTS))
    products = catalog.table[rows].to_dicts()
    real = real.sample(min(len(real), _SAMPLED_OFFERS), seed=seed)
    merchant = _Merchant(draw, products, real["title"].drop_nulls().to_list())
    merchants = real["merchant_id"].to_list() or [None]
    offers = []
    for number in range(min(count, _MOST_PER_PRODUCT * len(catalog))):
        at, merchant_id = number % len(rows), draw.choice(merchants)
        title, is_other = merchant.title(products[at])
        offer = merchant.details(products[at]) | {"title": title, "offer_id": str(number)}
        if merchant_id in cuts and not is_other:  # a cut could remove what makes it another
            offer |= {"title": title[: cuts[merchant_id]].strip(), "size": products[at]["size"]}
        offer |= {"merchant_id": merchant_id, "source": rows[at]}
        offers.append(offer | {"product": None if is_other else rows[at]})
    return pl.DataFrame(offers, OFFER_SCHEMA | {"product": pl.Int32(), "source": pl.Int32()})


def _sellers_words(titles: list[str], names: list[list[str]]) -> list[str]:
    """Words, each as often as titles have it beyond its share of the names."""
    in_titles = Counter(word for title in titles for word in normalise(title).split())
    in_names, scale = Counter(chain.from_iterable(names)), len(titles) / len(names)
    surplus = {
        word: int(count - 2 - 2 * scale * in_names[word]) for word, count in in_titles.items()
    }
    return list(Counter(surplus).elements())


def _converted(size: re.Match[str]) -> str:
    unit, worth = _CONVERSIONS[size[2]]
    return f"{float(size[1]) * worth:.4g} {unit}"


class _Merchant:
    """Drops, respells, reorders and adds words, by habits that vary from offer to offer."""

    def __init__(
        self, draw: random.Random, products: list[dict[str, Any]], titles: list[str]
    ) -> None:
        self.draw = draw
        sampled = products if titles else products[:2000]
        names = [normalise(product["name"]).split() for product in sampled]
        self.words = [word for name in names for word in name[1:] if word.isalpha()] or ["new"]
        self.sellers_words = _sellers_words(titles, names)

    def title(self, product: dict[str, Any]) -> tuple[str, bool]:
        """A title, and whether it was changed into another product's."""
        name = full_name(product["name"], product["brand"], product["size"], product["color"])
        text = normalise(name)
        if self._chance(0.25):
            text = _SIZE.sub(_converted, text)
        words = text.split()[:40] or ["?"]
        numbered = [at for at, word in enumerate(words) if _DIGITS.search(word)]
        plain = [at for at, word in enumerate(words) if at and word.isalpha() and len(word) > 2]
        if self._chance(_STRANGER_SHARE):
            return " ".join(self._filler(product) for _ in words), True
        added, is_other = self.draw.choice((0, 0, 1, 2, 3, 4, 6, 8)), True
        if numbered and self._chance(_OTHER_MODEL_SHARE):
            at = self.draw.choice(numbered)
            words[at] = self._another_model(words[at])
        elif plain and self._chance(_OTHER_WORD_SHARE):
            words[self.draw.choice(plain)], added = self._another_word(words), 0
        else:
            kept, is_other = self._shortened(words), False
            if len(kept) == len(words) - 1 and added == 1:  # that would teach a swap to be harmless
                added = 0
            words = kept
        words = [self._respelt(word) for word in words]
        for _ in range(added):
            at = len(words) if self._chance(0.75) else self.draw.randrange(len(words))
            words.insert(at, self._filler(product))
        if self._chance(0.25):
            words.insert(
                self.draw.randrange(len(words)), words.pop(self.draw.randrange(len(words)))
            )
        return " ".join(words), is_other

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

    def _another_word(self, words: list[str]) -> str:
        word = self.draw.choice(self.words)
        return self._letters(4, 9) if word in words else word

    def _another_model(self, word: str) -> str:
        if word[-1].isdigit() and self._chance(0.15):
            return word + self._letters(1, 1)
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
        if self.sellers_words and self._chance(0.5):
            return self.draw.choice(self.sellers_words)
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
