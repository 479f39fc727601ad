"""Merchants' patterns mean what they mean in Python, and no title can hang them."""

import re
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.bundle.manifest import Manifest
from recsys.errors import ConfigError
from recsys.matching.patterns import linear, searcher

PIECES = r"a b é Ж 1 . ^ $ | * + ? ( ) (?: (?= (?x) [ [^ ] - && { } {2} , \w \d \s \b \1 \< \Z \["
ENDLESS = "Bubbla Lemonade " + "a" * 1900 + "! refurbished"


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES.split(), " "]), min_size=1, max_size=6).map("".join),
    st.lists(st.text("aAbéÉж1 <[&-{,", min_size=1, max_size=5), min_size=3, max_size=3),
)
def test_a_pattern_finds_what_python_finds(pattern, titles):
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = re.compile(pattern, re.IGNORECASE)
    except re.error:
        return
    search = searcher(pattern)
    assert [search(each) for each in titles] == [bool(expected.search(each)) for each in titles]


def test_words_of_any_script_have_boundaries_and_cases():
    search = linear(r"\b(уценка|geöffnet)\b")
    assert search("Кефир, УЦЕНКА") and search("Karton GEÖFFNET")
    assert not search("переуценка") and not search("ungeöffnet")


def with_pattern(pattern):
    return {"matching": {"rules": [{"pattern": pattern, "product_id": ""}]}}


@pytest.mark.parametrize(
    ("pattern", "said"),
    [("(?<!un)used", "look-around"), (r"(a)\1", "backreferences"), ("[ a[]", "engines differ")],
)
def test_training_refuses_what_cannot_run_in_linear_time(products, pattern, said):
    with pytest.raises(ConfigError, match=f"matching.rules.0.pattern: .*{said}"):
        recsys.train(products, only="matching", config=with_pattern(pattern))


@pytest.fixture
def reasons(small_path, tmp_path):
    """Of a bundle that holds a pattern which was never checked, as one of format 1 does."""

    def ask(pattern, *titles):
        recsys.load(small_path).save(tmp_path / "bundle")
        manifest = Manifest.read(tmp_path / "bundle")
        manifest.config["matching"] |= with_pattern(pattern)["matching"]
        (tmp_path / "bundle/manifest.json").unlink()
        manifest.write(tmp_path / "bundle")
        matches = recsys.load(tmp_path / "bundle").matching.match(list(map(recsys.Offer, titles)))
        return [each.reason for each in matches]

    return ask


def test_nested_repeats_take_no_time(reasons):
    endless, fitting = reasons(r"^(\w+\s?)+ refurbished$", ENDLESS, "Orrin T9 refurbished")
    assert "rule" not in endless
    assert fitting == "no product: a merchant's rule says so"


def test_an_older_bundle_keeps_its_look_around_but_cannot_hang(reasons):
    titles = (ENDLESS, "Orrin T9 refurbished", "New Orrin T9 refurbished")
    endless, fitting, other = reasons(r"^(?!new)(\w+\s?|\w\w)+ refurbished$", *titles)
    assert endless == "uncertain: a merchant's rule took too long on this title"
    assert fitting == "no product: a merchant's rule says so"
    assert "rule" not in other
