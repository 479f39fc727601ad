"""Products that resemble a real catalog's, to measure it at a size that it does not have."""

import numpy as np
import polars as pl

from recsys.errors import RequestError, TableError
from recsys.simulator.draws import Shelves, chance, numbered, pick

_BATCH = 250_000  # bounds the memory that single words take
_OTHER_BRAND = 0.5
_OTHER_WORD = 0.3
_OTHER_NUMBER = 0.7
_TRUE_OF_THE_ORIGINAL_ONLY = ("gtin", "mpn", "description", "size")


def look_alikes(products: pl.DataFrame, count: int, seed: int = 0) -> pl.DataFrame:
    """New products with the same columns, named unlike every real product and each other.

    Each starts as a real product, takes words and often the brand from others in its category,
    and changes the digits of its numbers and model codes.
    """
    if count < 0:
        raise RequestError("count", f"must be 0 or more, not {count}")
    if missing := {"product_id", "name"} - set(products.columns):
        raise TableError(f"products: look-alikes need the column {min(missing)!r}")
    if not count:
        return products.clear()
    named = products.filter(pl.col("name").str.contains(r"\w"))
    if named.is_empty():
        raise TableError("products: look-alikes need at least one product with a name")

    rng = np.random.default_rng(seed)
    words = _Words(named)
    original = rng.integers(named.height, size=count)
    lender = np.where(rng.random(count) < _OTHER_BRAND, words.neighbours(original, rng), original)
    batches = (slice(start, start + _BATCH) for start in range(0, count, _BATCH))
    names = pl.concat([words.recombine(original[rows], lender[rows], rng) for rows in batches])

    made = named[original].with_columns(
        pl.lit(None, named.schema[column]).alias(column)
        for column in _TRUE_OF_THE_ORIGINAL_ONLY
        if column in named.columns
    )
    if "brand" in named.columns:
        made = made.with_columns(named["brand"].gather(lender))
    return made.with_columns(
        product_id=_new_ids(products["product_id"], count),
        name=_set_apart(names, named["name"], rng),
    )


class _Words:
    """Each name as its head (the brand, or else the first word) and the words that follow."""

    def __init__(self, products: pl.DataFrame) -> None:
        def column(name: str) -> pl.Expr:
            return (pl.col(name) if name in products.columns else pl.lit(None)).cast(pl.String)

        name, brand = pl.col("name").str.strip_chars(), column("brand")
        branded = name.str.to_lowercase().str.starts_with(brand.str.to_lowercase() + " ")
        head = (
            pl.when(branded)
            .then(name.str.head(brand.str.len_chars()))
            .otherwise(name.str.extract(r"(\S+)"))
        )
        rest = name.str.strip_prefix(head).str.extract_all(r"\S+")
        parts = products.with_columns(
            words=pl.concat_list(head, rest),
            category=column("category").fill_null("").rank("dense"),
        )
        self._category = parts["category"].to_numpy()
        self._by_category = Shelves(self._category, np.ones(parts.height))
        self._lengths = parts["words"].list.len().to_numpy().astype(np.int64)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._words = parts["words"].explode()
        self._around_digits = self._words.str.extract_groups(
            r"^(?<before>(?:.*[^0-9])?[0-9]*?)(?<digits>[0-9]{1,4})(?<after>[^0-9]*)$"
        ).struct.unnest()
        self._digit_counts = self._around_digits["digits"].str.len_chars().fill_null(0).to_numpy()

    def neighbours(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._by_category.draw(self._category[rows], rng)

    def recombine(
        self, original: np.ndarray, lender: np.ndarray, rng: np.random.Generator
    ) -> pl.Series:
        lengths = self._lengths[original]
        firsts = np.cumsum(lengths) - lengths
        row = np.repeat(np.arange(len(original)), lengths)
        place = np.arange(len(row)) - firsts[row]
        word = self._starts[original][row] + place

        swapped = rng.random(len(row)) < _OTHER_WORD
        swapped[firsts + rng.integers(lengths > 1, lengths)] = True
        donor = self.neighbours(original[row[swapped]], rng)
        # As far through the donor's name, so that a size tends to replace a size.
        progress = place[swapped] / np.maximum(lengths[row[swapped]] - 1, 1)
        donor_place = np.ceil(progress * (self._lengths[donor] - 1) - 0.5).astype(np.int64)
        word[swapped] = self._starts[donor] + donor_place
        word[firsts] = self._starts[lender]

        renumbered = (self._digit_counts[word] > 0) & (rng.random(len(row)) < _OTHER_NUMBER)
        renumbered[firsts] = False
        places = np.flatnonzero(renumbered)
        text = self._words.gather(word).scatter(places, self._renumber(word[places], rng))
        names = pl.DataFrame({"row": row, "text": text}).set_sorted("row")
        return names.group_by("row", maintain_order=True).agg("text")["text"].list.join(" ")

    def _renumber(self, word: np.ndarray, rng: np.random.Generator) -> pl.Series:
        limit = 10 ** self._digit_counts[word].astype(np.int64)
        parts = self._around_digits[word].with_columns(digits=rng.integers(limit // 10, limit))
        return parts.select(pl.concat_str("before", "digits", "after")).to_series()


def _set_apart(names: pl.Series, real: pl.Series, rng: np.random.Generator) -> pl.Series:
    """Add a model code to each name that is already taken, until none is."""
    taken, keys = _keys(real), _keys(names)
    while True:
        repeated = ~pl.concat([taken, keys]).is_first_distinct().tail(len(keys))
        places = repeated.arg_true()
        if not (count := len(places)):
            return names
        letters = pick("ABCDEFGHKLMNPRSTVWXZ", count, rng) + pick("ACDEKMPRSTVX", count, rng)
        digits = pl.Series(rng.integers(10, 10_000, size=count)).cast(pl.String)
        code = (letters + "-").zip_with(chance(0.5, count, rng), letters) + digits
        longer = names.gather(places) + " " + code
        names, keys = names.scatter(places, longer), keys.scatter(places, _keys(longer))


def _keys(names: pl.Series) -> pl.Series:
    """Equal for names that differ only in case, punctuation or the order of words."""
    words = names.str.to_lowercase().str.extract_all(r"\p{L}+|\p{N}+")
    # A sum ignores order without a slow sort; the division keeps it from overflowing.
    return words.list.eval(pl.element().hash() // 4096).list.sum()


def _new_ids(real: pl.Series, count: int) -> pl.Series:
    prefix = "alike-"
    while real.cast(pl.String).str.starts_with(prefix).any():
        prefix = f"x{prefix}"
    return numbered(prefix, count)
