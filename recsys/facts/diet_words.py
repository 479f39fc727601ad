"""The words of food labels, from a file for each language in `vocabularies/food`.

Each value is a list of phrases with commas between. Case, accents, hyphens and spaces do not
count. `*` stands for the rest of a word, as in `*weizen*`. Every language is read in every text.

| Table | Holds |
|---|---|
| `grammar` | How a label says "free from", "may contain", "not" and "and" |
| `free_of` | By need: what it is free of. The file's grammar makes claims of these. |
| `claims`, `unverified_claims` | By need: other ways to claim it, and ways that prove nothing |
| `contains` | By substance: words that show it anywhere |
| `listed` | Words that show it only in a list of ingredients or allergens |
| `imitated`, `instead` | Words that show it unless one of `instead` leads them: "oat milk" |
| `dishes` | Foods that have it unless their label says otherwise |
| `perhaps` | Foods that often have it, and refined forms that need no declaring |
| `look_alikes` | Phrases that hold such a word and show nothing: "water chestnut" |
| Others | See the English file |
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Language:
    """One file of the vocabulary."""

    tables: Mapping[str, Mapping[str, str]]

    def words(self, table: str, key: str) -> list[str]:
        """One list, which is empty if the file lacks it."""
        text = self.tables.get(table, {}).get(key, "")
        return [" ".join(phrase.split()) for phrase in text.split(",") if phrase.strip()]


@cache
def languages() -> tuple[Language, ...]:
    folder = files("recsys.facts") / "vocabularies" / "food"
    paths = sorted(folder.iterdir(), key=lambda path: path.name)
    return tuple(Language(tomllib.loads(path.read_text(encoding="utf-8"))) for path in paths)


def words(table: str, key: str) -> list[str]:
    """One list, in all languages."""
    return list(dict.fromkeys(word for each in languages() for word in each.words(table, key)))


def keys(table: str) -> list[str]:
    """The keys that a table has in any language."""
    return list(dict.fromkeys(key for each in languages() for key in each.tables.get(table, ())))
