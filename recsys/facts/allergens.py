"""What a product's declaration, ingredients, tags, name and shelf show of allergens and pork.

Evidence of danger counts from any of them. Only a declaration that was read whole clears anything.
"""

import re
import zlib
from functools import cache, lru_cache
from typing import NamedTuple

import polars as pl

from recsys.facts.claims import spell_out
from recsys.facts.diet_phrases import any_of, plain, plain_words
from recsys.facts.substances import ALLERGENS, ANIMAL, PORK, mentions, substance_mask

GLUTEN, WHEAT, MILK = map(substance_mask, ("gluten", "wheat", "milk"))
_BARLEY, _OATS = map(substance_mask, ("barley", "oats"))
_LANGUAGE_PREFIX = r"(^|\|)\s*[a-zA-Z]{2}:"  # Open Food Facts writes "en:milk"
_SENTENCE_END = r"[.!](\s|$)"
_EMPHASIS = r"_[^_]+_|<(b|strong)>[^<]+|\w*\p{Lu}{3}\w*|\. Contains:? [^.]+"
_SHORTEST_LIST = 6  # words, among which a known language shows itself
_REMEMBERED = 1 << 14


class Label(NamedTuple):
    """A product's texts, made plain. `|` parts tags, terms and sentences."""

    name: str
    tags: str
    category: str
    allergens: str
    traces: str
    ingredients: str
    emphasised: str  # the ingredients that the list marks as allergens
    description: str


def labels_of(products: pl.DataFrame) -> pl.DataFrame:
    """The columns of `Label`. One that the frame lacks is empty."""

    def text(column: str) -> pl.Expr:
        if column not in products.columns:
            return pl.lit(None, pl.String).alias(column)
        if products.schema[column] == pl.List:
            return pl.col(column).cast(pl.List(pl.String)).list.join("|")
        return pl.col(column).cast(pl.String)

    def terms(column: str) -> pl.Expr:
        return text(column).str.replace_all("[,;]", "|").str.replace_all(_LANGUAGE_PREFIX, "$1")

    def sentences(column: str) -> pl.Expr:
        return text(column).str.replace_all(_SENTENCE_END, " | ")

    texts = [text("name"), text("tags"), text("category"), terms("allergens"), terms("traces")]
    marked = text("ingredients").str.extract_all(_EMPHASIS).list.join(", ")
    has_small_letters = text("ingredients").str.contains(r"\p{Ll}{4}")
    emphasised = pl.when(has_small_letters).then(marked).alias("emphasised")
    texts += [sentences("ingredients"), emphasised, sentences("description")]
    return products.select(map(plain, texts))


class Evidence(NamedTuple):
    """Masks of substances."""

    contains: int = 0
    possible: int = 0  # in traces, or named in a way that leaves doubt
    doubted: int = 0  # usual in such a food, though its label leaves it out
    unread: int = 0  # a bit, by its hash, for each declared term that has no known meaning
    slight: int = 0  # those of `contains` that it does not declare, or has very little of
    avoided: int = 0  # those that it is sold as a stand-in for, as oat milk is for milk
    is_declared: bool = False
    has_ingredients: bool = False
    is_legible: bool = False  # it has either, in a language that the vocabulary knows


def evidence_of(label: Label, claimed_absent: int, is_lactose_free: bool) -> Evidence:
    """`claimed_absent` are the substances that its claims rule out, which its name may imitate."""
    declared, traces = _declaration(label.allergens), _declaration(label.traces)
    contains = declared.contains
    possible = declared.possible | traces.contains | traces.possible | _warnings(label.description)
    has_ingredients = bool(label.ingredients) and not _says_unknown(label.ingredients)
    is_legible = declared.is_declared
    if has_ingredients:
        listed = mentions(label.ingredients, is_list=True)
        contains, possible = contains | listed.certain | listed.imitable, possible | listed.possible
        is_legible |= bool(listed.certain | listed.imitable) or _has_a_staple(label.ingredients)

    tagged = _in_tags(label.tags)
    contains, possible, doubted = contains | tagged.contains, possible | tagged.possible, 0
    if is_eaten(label.category):
        named = mentions(spell_out(label.name))
        listed_if_there = -1 if has_ingredients else ALLERGENS if declared.is_declared else 0
        claimed_absent |= WHEAT if claimed_absent & GLUTEN else 0
        imitable, usual = named.imitable & ~claimed_absent, named.usual & ~claimed_absent
        if is_lactose_free:  # only milk needs to say so
            imitable |= named.imitable & MILK & ~named.replaced
        in_doubt = imitable & (listed_if_there | named.replaced)
        contains |= named.certain | imitable & ~in_doubt | usual & ~listed_if_there
        possible |= in_doubt | named.possible & ~listed_if_there & ~claimed_absent
        doubted = (usual | named.possible) & listed_if_there
        if not (contains | named.replaced) & ANIMAL:
            contains |= _of_shelf(label.category) & ~claimed_absent & ~listed_if_there

    contains = _with_gluten(contains, claimed_absent)
    possible = _with_gluten(possible, claimed_absent) & ~contains
    doubted = _with_gluten(doubted, claimed_absent)
    unread = declared.unread | traces.unread
    slight = contains & ALLERGENS & ~_substantial(label, declared)
    avoided = MILK if any_of("labels", "plant_milks").search(label.name) else 0
    shown = (contains, possible, doubted, unread, slight, avoided)
    return Evidence(*shown, declared.is_declared, has_ingredients, is_legible)


def with_unnamed_cereal(shown: int) -> int:
    """Gluten from a cereal that is not named is most likely wheat's."""
    return shown | WHEAT if shown & GLUTEN and not shown & (_BARLEY | _OATS) else shown


@lru_cache(_REMEMBERED)
def is_eaten(category: str) -> bool:
    """Whether people eat what a shelf holds. Its deepest level that says anything decides."""
    if any_of("shelves", "pets").search(any_of("shelves", "not_pets").sub("", category)):
        return False
    for level in reversed(category.split(" > ")):
        rest, goods = any_of("shelves", "not_eaten").subn("", level)
        if any_of("shelves", "eaten").search(rest):
            return True
        if goods:
            return False
    return True


def are_eaten(categories: pl.Series) -> list[bool]:
    """`is_eaten` for each of a column of categories, as they are written."""
    return list(map(is_eaten, pl.select(plain(pl.lit(categories))).to_series()))


def _substantial(label: Label, declared: Evidence) -> int:
    """What a label declares, or else emphasises, or else has more than a little of."""
    if declared.is_declared:
        shown = declared.contains
    elif not label.ingredients:
        return ALLERGENS
    elif not (shown := _listed(label.emphasised)):
        main = any_of("ingredients", "slight_after").split(label.ingredients)[0]
        main = any_of("ingredients", "slight").sub(",", main)
        return ALLERGENS & ~(_listed(label.ingredients) & ~_listed(main))
    shown = _with_gluten(shown, 0)
    return shown | WHEAT if shown & GLUTEN else shown


def _listed(text: str) -> int:
    found = mentions(text, is_list=True)
    return _with_gluten(found.certain | found.imitable, 0)


def _has_a_staple(ingredients: str) -> bool:
    is_short = ingredients.isascii() and len(ingredients.split()) < _SHORTEST_LIST
    return is_short or bool(any_of("ingredients", "staples").search(ingredients))


def _with_gluten(shown: int, claimed_absent: int) -> int:
    """Oats count as a cereal with gluten, unless they are sold as free of it."""
    cereals = WHEAT | _BARLEY | (0 if claimed_absent & GLUTEN else _OATS)
    return shown | GLUTEN if shown & cereals else shown


def _says_unknown(text: str) -> bool:
    return text in plain_words("declarations", "unknown") or not any(map(str.isalpha, text))


@lru_cache(_REMEMBERED)
def _declaration(text: str) -> Evidence:
    contains = possible = unread = 0
    is_declared = is_warned = False
    for term in filter(None, map(str.strip, text.split("|"))):
        if _says_unknown(term):
            continue
        is_declared = True
        if term in plain_words("declarations", "none"):
            continue
        found = mentions(spell_out(term), is_list=True)
        shown = found.certain | found.imitable | found.usual
        # "May contain nuts, milk" was parted at its comma.
        is_warned = is_warned or bool(any_of("grammar", "warnings").search(term))
        if is_warned:
            possible |= shown
        else:
            contains |= shown
        possible |= found.possible
        if not found.is_understood:
            unread |= 1 << zlib.crc32(term.encode()) % 64
    return Evidence(contains, possible, unread=unread, is_declared=is_declared)


@cache
def denied_tag() -> re.Pattern[str]:
    """A tag such as "vegan: no". The first group is what it denies."""
    return re.compile(rf"(.+?) {any_of('grammar', 'denials').pattern}")


@lru_cache(_REMEMBERED)
def _in_tags(tags: str) -> Evidence:
    contains = possible = 0
    for tag in filter(None, map(str.strip, tags.split("|"))):
        if denied_tag().fullmatch(tag):
            continue
        is_statement = bool(any_of("grammar", "contains").search(tag))
        found = mentions(spell_out(tag), is_list=is_statement)
        is_bare = len(tag.removeprefix("en ").split()) == 1  # "milk", but not "milk alternative"
        contains |= found.certain | (found.imitable if is_statement or is_bare else 0)
        possible |= found.possible
    return Evidence(contains, possible)


def _warnings(description: str) -> int:
    """A description also names what goes well with a product, so only its warnings count."""
    shown = 0
    for sentence in description.split("|") if description else ():
        marks = (any_of("grammar", key).search(sentence) for key in ("warnings", "contains"))
        if starts := [mark.start() for mark in marks if mark]:
            found = mentions(spell_out(sentence)[max(min(starts) - 9, 0) :], is_list=True)
            shown |= found.certain | found.imitable | found.possible
    return shown


@lru_cache(_REMEMBERED)
def _of_shelf(category: str) -> int:
    """A shelf that is called nothing but "Pork" or "Fresh Fish" holds that."""
    leaf = category.rpartition(" > ")[2]
    if len(leaf.split()) > 2 or not leaf:
        return 0
    first, last = mentions(leaf).certain, mentions(leaf.split()[-1]).certain
    return first & last & (PORK | substance_mask("fish", "crustaceans", "molluscs"))
