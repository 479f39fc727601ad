import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.facts.normalise import decoded, normalise, normalise_all
from recsys.facts.quantities import compare_quantities, quantities_of, sizes_of
from recsys.facts.units import MASS, PACK, VOLUME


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


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Cola 6 x 330ml", (VOLUME, 330, 6)),
        ("Rice 2 kg (4 x 500 g)", (MASS, 500, 4)),
        ("Milk 1 1/2 l", (VOLUME, 1500, 1)),
        ("Juice 12 fl oz, pack of 8", (VOLUME, 354.9, 8)),
        ("Tea 80 bags", (PACK, 1, 80)),
        ("Phone 5G X20L", (0, 1, 1)),
    ],
)
def test_sizes(text, size):
    assert sizes_of(quantities_of(normalise_all([text])))[0] == pytest.approx(size, rel=1e-3)


@pytest.mark.parametrize(
    ("first", "second", "conflict"),
    [
        ("12 oz", "340 g", False),
        ("1 TB", "1000GB", False),
        ("8GB 256GB", "256 GB", False),
        ("64GB 90MB/s", "64GB 100 MB/s", False),
        ("2 kg", "4 x 500 g", False),
        ("1.5 l", "5.1 l", True),
        ("330 ml", "6 x 330 ml", True),
        ("128GB", "256GB", True),
    ],
)
def test_conflicting_quantities(first, second, conflict):
    quantities = quantities_of(normalise_all([first, second]))
    for pair in ((0, 1), (1, 0)):
        assert bool(compare_quantities(*map(quantities.row, pair))[1]) == conflict
