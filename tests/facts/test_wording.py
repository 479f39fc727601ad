import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.api import text_hashes
from recsys.facts.normalise import decoded, normalise, normalise_all


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Crème BRÛLÉE™", "creme brulee"),
        ("Smørrebrød, Straße", "smorrebrod strasse"),
        ("S24+ (1,5 l)", "s24 plus 1.5 l"),
        ("1,000 ml", "1000 ml"),
        ('55" TV', "55 inch tv"),
        ("Ben's ½ lb", "bens 0.5 lb"),
        ("ＡＢＣ１２３", "abc123"),
        ("M&egrave;re &#8211; Finch&#8217;s &amp;amp; Co", "mere finchs co"),
        ("R&regular; A&B", "r regular a b"),
        ("---", ""),
    ],
)
def test_spellings_become_one(text, expected):
    assert normalise(text) == expected


def test_marks_outside_latin_tell_words_apart():
    assert normalise("ข้าว") != normalise("ขาว")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text() | st.text("1240/.,'\"+%* ax"), max_size=4))
def test_a_text_is_normalised_alike_alone_and_among_others(texts):
    together = decoded(normalise_all(texts))
    assert together == [normalise(text) for text in texts]
    assert all(text == " ".join(text.split()) for text in together)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("ab12", min_size=1, max_size=6), st.text("ab12", min_size=1, max_size=6))
def test_every_character_counts_in_a_hash(first, second):
    texts = normalise_all([first, second, "b" + first[1:], "a" + first[1:]])
    hashes = text_hashes(texts).tolist()
    assert (hashes[0] == hashes[1]) == (first == second)
    assert hashes[2] != hashes[3]
