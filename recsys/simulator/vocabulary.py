"""The kinds of product, the themes of sets and the names that the shop is made from."""

import math
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

SEASONS = ("winter", "spring", "summer", "autumn")

_RETAILERS = ("Cornerway", "Thriftly", "Greenbasket", "Marketon", "Dailybay", "Shopwell")
_STARTS = "Al Bel Bra Cor Dal El Fen Gal Har Jun Kel Lum Mar Nor Or Pel Quin Ros Sol Tor Ul Ves Wil"
_MIDDLES = "a e i o u ba de fi go ka le mi no pa re si to va ze an el in or um"
_ENDS = "bury croft dale dora field gate haven lia mont nex rix stead ton vik wick wood za"


@dataclass(frozen=True)
class Kind:
    """A leaf of the category tree. `shop.toml` describes the fields."""

    name: str
    department: str
    aisle: str
    price: float
    sizes: list[str]
    variants: list[str]
    tags: list[list[str]]  # of each variant
    accessories: list[str]
    goes_with: str | None
    season: str | None
    on_request: bool

    @property
    def has_models(self) -> bool:
        """Whether its products have model codes."""
        return self.department == "Electronics"

    @property
    def has_store_brands(self) -> bool:
        """Whether retailers sell it under brands of their own."""
        return self.department not in ("Electronics", "Clothing")

    @property
    def amounts(self) -> np.ndarray:
        """Each size as a multiple of the first. Clothes are a fixed step apart."""
        if self.department == "Clothing":
            return 2.5 ** np.arange(len(self.sizes))
        amounts = np.array([_amount(size) for size in self.sizes])
        return amounts / amounts[0]

    @property
    def prices(self) -> np.ndarray:
        """The usual price of each size."""
        growth = {"Clothing": 0.0, "Electronics": 0.4}.get(self.department, 0.8)
        return self.price * self.amounts**growth


@dataclass(frozen=True)
class Theme:
    """A sort of set, such as a meal or an outfit: the kinds that may fill each slot."""

    weight: float
    mixed: bool
    slots: list[list[str]]


@cache
def _description() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("shop.toml").read_text(encoding="utf-8"))


def all_kinds() -> list[Kind]:
    return [
        _kind(name, department, aisle, fields)
        for department, aisles in _description()["kinds"].items()
        for aisle, kinds in aisles.items()
        for name, fields in kinds.items()
    ]


def all_themes() -> list[Theme]:
    return [
        Theme(
            weight=fields["weight"],
            mixed=fields.get("mixed", False),
            slots=[slot.split("|") for slot in _items(fields["slots"])],
        )
        for fields in _description()["themes"].values()
    ]


def retailer_names(count: int) -> list[str]:
    rounds = (divmod(index, len(_RETAILERS)) for index in range(count))
    return [f"{_RETAILERS[name]}{turn + 1 if turn else ''}" for turn, name in rounds]


def brand_names(count: int, rng: np.random.Generator) -> list[str]:
    """Different invented names, which grow by a syllable as the short ones run out."""
    names: dict[str, None] = {}
    middles = 0
    while len(names) < count:
        syllables = [_STARTS.split(), *[_MIDDLES.split()] * middles, _ENDS.split()]
        shape = [len(options) for options in syllables]
        picks = rng.choice(math.prod(shape), min(count, math.prod(shape)), replace=False)
        for pick in zip(*np.unravel_index(picks, shape), strict=True):
            names["".join(options[i] for options, i in zip(syllables, pick, strict=True))] = None
        middles += 1
    return list(names)[:count]


def _kind(name: str, department: str, aisle: str, fields: dict[str, Any]) -> Kind:
    variants = [variant.split(":") for variant in _items(fields["variants"])]
    return Kind(
        name=name,
        department=department,
        aisle=aisle,
        price=fields["price"],
        sizes=_items(fields["sizes"]),
        variants=[variant[0] for variant in variants],
        tags=[variant[1:] + _items(fields.get("tags", "")) for variant in variants],
        accessories=_items(fields.get("accessories", "")),
        goes_with=fields.get("goes_with"),
        season=fields.get("season"),
        on_request=fields.get("on_request", False),
    )


def _items(text: str) -> list[str]:
    return text.split(", ") if text else []


def _amount(size: str) -> float:
    amount = math.prod(float(number) for number in re.findall(r"[\d.]+", size))
    return amount * 1000 if size.endswith((" l", " kg")) else amount
