"""The dietary needs that a product states and meets, and the allergens that it shows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache, reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.errors import ConfigError, choices
from recsys.facts import diet_words
from recsys.facts.alcohol import Alcohol, Shelf, alcohol_in, says_zero_alcohol, shelf_of
from recsys.facts.allergens import (
    GLUTEN,
    WHEAT,
    Evidence,
    Label,
    denied_tag,
    evidence_of,
    labels_of,
    with_unnamed_cereal,
)
from recsys.facts.claims import ClaimReader, Claims, spellings_of
from recsys.facts.diet_phrases import any_of, plain_texts
from recsys.facts.substances import ALLERGENS, ANIMAL, FLESH, PORK, mentions, substance_mask

DEFAULT_NEEDS = (
    *("gluten-free", "nut-free", "peanut-free", "dairy-free", "lactose-free", "sugar-free"),
    *("alcohol-free", "decaf", "vegan", "vegetarian", "halal", "kosher"),
)
DEFAULT_IMPLICATIONS: Mapping[str, Sequence[str]] = {
    "vegan": ("vegetarian", "dairy-free", "lactose-free"),
    "dairy-free": ("lactose-free",),
}
# Needs whatever the config says, each with what it keeps out. Even traces break them.
ALLERGEN_NEEDS = {
    "gluten-free": substance_mask("gluten"),
    "nut-free": substance_mask("tree-nuts", "peanuts"),
    "peanut-free": substance_mask("peanuts"),
    "dairy-free": substance_mask("milk"),
    "tree-nut-free": substance_mask("tree-nuts"),
    "wheat-free": substance_mask("wheat"),
    "egg-free": substance_mask("eggs"),
    "soy-free": substance_mask("soy"),
    "sesame-free": substance_mask("sesame"),
    "fish-free": substance_mask("fish"),
    "shellfish-free": substance_mask("crustaceans", "molluscs"),
    "crustacean-free": substance_mask("crustaceans"),
    "mollusc-free": substance_mask("molluscs"),
    "celery-free": substance_mask("celery"),
    "mustard-free": substance_mask("mustard"),
    "lupin-free": substance_mask("lupin"),
    "sulphite-free": substance_mask("sulphites"),
    "pork-free": PORK,
}
_DIETS = {"vegan": ANIMAL, "vegetarian": FLESH, "halal": PORK, "kosher": PORK}  # traces may stay
# "Nut free" is said of tree nuts, and often of them alone.
_CLEARS = ALLERGEN_NEEDS | {"nut-free": substance_mask("tree-nuts")}

MAX_NEEDS = 64
_NEED_BITS = (1 << MAX_NEEDS) - 1
# Read along with the needs, whichever of those are configured.
_ORGANIC, _NO_ALCOHOL, _NO_LACTOSE = (bit << MAX_NEEDS for bit in (1, 2, 4))
_PICKLE_STYLE = re.compile(r"\bkosher(?=(?: \w+){0,2} (?:dills?|pickles?)\b)")
_DIET_DRINK = re.compile(r"\bdiet\b|\bzero\b(?! caffeine)")


class NeedError(ConfigError, ValueError):
    """A dietary need is unknown, or the list of them is wrong."""


class DietFacts(NamedTuple):
    """One uint64 per product in each field."""

    # Masks of needs: bit `i` stands for `Diets.names[i]`.
    stated: np.ndarray  # those that it claims, which a substitute must satisfy
    satisfied: np.ndarray  # those that its claims and its declaration meet
    verified: np.ndarray  # the satisfied ones that need no second look
    # Masks of `substances`.
    contains: np.ndarray
    possible: np.ndarray  # in traces, or in doubt
    slight: np.ndarray  # these three are as in `Evidence`
    unread: np.ndarray
    avoided: np.ndarray
    is_listed: np.ndarray  # it has a declaration or a list of ingredients
    is_legible: np.ndarray
    alcohol: np.ndarray  # an `Alcohol`
    organic: np.ndarray


class Diets:
    """A list of dietary needs, then the allergen needs that it lacks.

    A need's name is always one of its spellings, beside those of the vocabulary.
    """

    def __init__(
        self,
        needs: Mapping[str, Sequence[str]] | None = None,
        implications: Mapping[str, Sequence[str]] = DEFAULT_IMPLICATIONS,
    ) -> None:
        needs = dict.fromkeys(DEFAULT_NEEDS, ()) if needs is None else needs
        self.configured = tuple(needs)
        self.names = tuple(dict.fromkeys([*needs, *ALLERGEN_NEEDS]))
        if len(self.names) > MAX_NEEDS:
            raise NeedError(
                f"There are {len(self.names)} dietary needs, with the {len(ALLERGEN_NEEDS)} about"
                f" allergens and pork; the most is {MAX_NEEDS}."
            )
        self._bit = {name: 1 << place for place, name in enumerate(self.names)}
        spellings = {
            bit: [name, *spellings_of(name), *needs.get(name, ())]
            for name, bit in self._bit.items()
        }
        spellings[_ORGANIC] = diet_words.words("labels", "organic")
        spellings[_NO_ALCOHOL] = spellings_of("alcohol-free")
        spellings[_NO_LACTOSE] = spellings_of("lactose-free")
        self._claims = ClaimReader(spellings, self._bit)
        self._implications = [
            (self._known([need]), self._known(implied)) for need, implied in implications.items()
        ]
        self._implications += [(self._known(_DIETS), self._bit["pork-free"])]
        self._about_allergens = self._known(ALLERGEN_NEEDS) & ~self._bit["pork-free"]
        self._judged = lru_cache(1 << 14)(self._judge)

    def bits(self, names: Iterable[str]) -> int:
        """The mask of these needs, in any of their spellings."""
        return reduce(or_, (self._bit.get(name) or self._spelt(name) for name in names), 0)

    def waived_bits(self, names: Iterable[str]) -> int:
        """As `bits`, but an allergen may also go by its own name, such as "peanuts"."""
        return reduce(or_, map(self._waived, names), 0)

    def named(self, bits: int) -> list[str]:
        """The needs in a mask."""
        return [name for name, bit in self._bit.items() if bits & bit]

    def tolerated(self, waived: int) -> int:
        """The substances that a substitute may add, once these needs are waived."""
        substances = self._substances(waived, ALLERGEN_NEEDS)
        return substances | WHEAT if substances & GLUTEN else substances

    def read(self, products: pl.DataFrame) -> DietFacts:
        """Read `name`, and those other columns of `Label` that the frame has."""
        # Products share their tags and categories, so each of those is read once.
        in_tags, in_category = cache(self._in_tags), cache(self._in_category)
        absent = cache(lambda claims: self._substances(claims, ALLERGEN_NEEDS | _DIETS))
        rows = []
        for label in map(Label._make, labels_of(products).iter_rows()):
            shelf = shelf_of(label.category)
            own = self._in_name(label.name, label.category, shelf) | in_tags(label.tags)
            shelved = in_category(label.category) & ~own.denied
            claimed = (own.made | shelved) & ~own.denied
            is_dairy = own.made & _NO_LACTOSE and not absent(own.made) & substance_mask("milk")
            evidence = evidence_of(label, absent(claimed), bool(is_dairy))
            alcohol = alcohol_in(label.name, label.tags, shelf, bool(claimed & _NO_ALCOHOL))
            rows.append(self._judged(own, shelved, evidence, alcohol))
        return DietFacts(*np.array(rows, np.uint64).reshape(-1, len(DietFacts._fields)).T.copy())

    def _judge(
        self, own: Claims, shelved: int, evidence: Evidence, alcohol: Alcohol
    ) -> tuple[int, ...]:
        """The fields of `DietFacts` for one product."""
        contains = evidence.contains
        possible = (evidence.possible | self._substances(own.denied, _CLEARS)) & ~contains
        shown = with_unnamed_cereal(contains) | with_unnamed_cereal(possible)
        refuted = own.denied | self._broken(contains, _DIETS | ALLERGEN_NEEDS)
        if alcohol is Alcohol.SURELY:
            refuted |= self._bit.get("alcohol-free", 0)
        broken = refuted | self._broken(shown, ALLERGEN_NEEDS)

        # Its own claim is what the shopper chose it for, even if it is false. Its shelf's is not.
        stated = (own.made & ~own.denied | shelved & ~refuted) & _NEED_BITS
        if alcohol is Alcohol.SURELY:
            stated &= ~self._bit.get("alcohol-free", 0)
        is_cleared = evidence.is_declared and not evidence.unread
        cleared = ALLERGENS | PORK if is_cleared else 0
        met = stated | self._met_without(cleared | self._substances(stated, _CLEARS))
        satisfied = self._implied(met & ~broken) & ~broken

        # Nobody declares pork, and neither "vegan" nor a shelf is a statement about an allergen.
        surely_absent = cleared & ALLERGENS & ~with_unnamed_cereal(evidence.doubted)
        surely_absent |= self._substances(own.verified, _CLEARS)
        sure = (own.verified | stated & ~self._about_allergens) & ~broken
        sure |= self._met_without(surely_absent) & ~broken
        verified = satisfied & (sure | self._implied(sure) & ~self._about_allergens)
        is_listed = evidence.is_declared or evidence.has_ingredients
        is_organic = bool((own.made | shelved) & ~own.denied & _ORGANIC)
        needs = (stated, satisfied, verified)
        substances = (contains, possible, evidence.slight, evidence.unread, evidence.avoided)
        return (*needs, *substances, is_listed, evidence.is_legible, alcohol, is_organic)

    def _substances(self, needs: int, kept_out: Mapping[str, int]) -> int:
        masks = (mask for name, mask in kept_out.items() if needs & self._bit.get(name, 0))
        return reduce(or_, masks, 0)

    def _broken(self, shown: int, kept_out: Mapping[str, int]) -> int:
        return sum(self._bit.get(name, 0) for name, mask in kept_out.items() if shown & mask)

    def _met_without(self, absent: int) -> int:
        return sum(self._bit[name] for name, mask in ALLERGEN_NEEDS.items() if not mask & ~absent)

    def _implied(self, needs: int) -> int:
        wider = reduce(or_, (more for need, more in self._implications if needs & need), needs)
        return needs if wider == needs else self._implied(wider)

    def _spelt(self, name: str) -> int:
        if bits := self._claims.spelt(name[:200]) & _NEED_BITS:
            return bits
        raise NeedError(f"Unknown dietary need {name[:80]!r}. {choices(name[:80], self.names)}")

    def _waived(self, name: str) -> int:
        if bits := self._bit.get(name) or self._claims.spelt(name[:200]) & _NEED_BITS:
            return bits
        found = mentions(plain_texts([name[:200].rpartition(":")[2]])[0], is_list=True)
        substances = (found.certain | found.imitable) & (ALLERGENS | PORK)
        if substances and found.is_understood:
            return self._met_without(substances)
        return self._spelt(name)

    def _known(self, names: Iterable[str]) -> int:
        """The default implications still hold for a list that leaves out some default needs."""
        return self.bits(name for name in names if name in self.names or name not in DEFAULT_NEEDS)

    def _in_name(self, name: str, category: str, shelf: Shelf) -> Claims:
        name = _PICKLE_STYLE.sub("", name)
        if shelf is Shelf.GOODS:
            name = _without_codes(name)
        elif says_zero_alcohol(name, shelf):
            name += " , alcohol free"
        elif ("diet" in name or "zero" in name) and _is_diet_soda(name, category, shelf):
            name += " , sugar free"
        return self._claims.read(name)

    def _in_tags(self, tags: str) -> Claims:
        claims = Claims()
        for tag in map(str.strip, tags.split("|")):
            if refusal := denied_tag().fullmatch(tag):
                claims |= Claims(denied=self._claims.read(refusal[1]).made)
            else:
                is_zero = says_zero_alcohol(tag, Shelf.UNKNOWN)
                claims |= self._claims.read("alcohol free" if is_zero else tag)
        return claims

    def _in_category(self, category: str) -> int:
        if shelf_of(category) is Shelf.GOODS:
            category = _without_codes(category)
        return reduce(or_, map(self._in_level, category.split(">")))

    def _in_level(self, level: str) -> int:
        """A shelf of several kinds ("Vegan & Vegetarian") claims only what is true of them all."""
        joined = any_of("grammar", "and").sub(",", level)
        parts = [part.split() for part in joined.split(",") if part.strip()]
        find = self._claims.phrases.find
        first = find(parts[0]) if parts else []
        describes_a_noun = bool(first) and first[-1].end < len(parts[0])  # Vegan Pies & Pasties
        if not describes_a_noun and not all(map(find, parts)):
            return 0
        made = self._claims.read(level).made
        kinds = [bit for bit in self._bit.values() if made & bit]
        return made & (reduce(and_, map(self._implied, kinds), _NEED_BITS) | ~_NEED_BITS)


def _is_diet_soda(name: str, category: str, shelf: Shelf) -> bool:
    """On a fizzy drink, "diet" and "zero" are how sugar-free is spelt."""
    if shelf not in (Shelf.SOFT_DRINK, Shelf.UNKNOWN):
        return False
    return bool(_DIET_DRINK.search(name) and any_of("drinks", "fizzy").search(f"{name} {category}"))


def _without_codes(text: str) -> str:
    """On a camera or a detergent, "GF" and "bio" say nothing of diet."""
    return re.sub(r"\b(?:gf|bio)\b", "", text)
