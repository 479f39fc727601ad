import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.facts.quantities import compare_quantities
from recsys.facts.reader import FactReader
from recsys.facts.units import MASS, PACK, VOLUME

read = FactReader.of().read


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Cola 6 x 330ml", (VOLUME, 330, 6)),
        ("Rice 2 kg (4 x 500 g)", (MASS, 500, 4)),
        ("Ale 24 pack (4x6x33cl)", (VOLUME, 330, 24)),
        ("Yoghurt 2 x 2 x 125 g", (MASS, 125, 4)),
        ("Milk 1 1/2 l", (VOLUME, 1500, 1)),
        ("Flour 2 lb 4 oz", (MASS, 1020.6, 1)),
        ("Ale 2 packs of 6 x 330 ml", (VOLUME, 330, 12)),
        ("Butter 1 lb (16 oz)", (MASS, 453.6, 1)),
        ("Juice 12 fl oz, pack of 8", (VOLUME, 354.9, 8)),
        ("Mehl 2.500 g", (MASS, 2500, 1)),
        ("Milch 2,272 l", (VOLUME, 2272, 1)),
        ("Lessive 2 000 ml", (VOLUME, 2000, 1)),
        ("Formula 2 800 g", (MASS, 800, 1)),
        ("Oliven Abtropfgewicht 170 g, 340 g", (MASS, 340, 1)),
        ("Peaches (250 g drained) 420 g", (MASS, 420, 1)),
        ("Kaffee (1 kg = 19,98 €) 500 g", (MASS, 500, 1)),
        ("Ham £1.50 per 100 g, 250 g", (MASS, 250, 1)),
        ("Syrup 120 mg/5 ml 200 ml", (VOLUME, 200, 1)),
        ("Bar with 20 g protein, 60 g", (MASS, 60, 1)),
        ("Zinc 25 mg 90 tablets", (PACK, 1, 90)),
        ("Roses 2 dozen", (PACK, 1, 24)),
        ("Huevos media docena", (PACK, 1, 6)),
        ("Seife 100 g Doppelpack", (MASS, 100, 2)),
        ("緑茶 600ml×24本入", (VOLUME, 600, 24)),
        ('שמן זית 750 מ"ל', (VOLUME, 750, 1)),
        ("Phone 5G X20L", (0, 1, 1)),
    ],
)
def test_sizes(text, size):
    assert read([text], {}).sizes[0] == pytest.approx(size, rel=1e-3)


@pytest.mark.parametrize(
    ("first", "second", "conflict"),
    [
        ("12 oz", "340 g", False),
        ("1 TB", "1000GB", False),
        ("1 TB", "1024GB", False),
        ("4 pints", "2.272 l", False),
        ("1 pint", "473 ml", False),
        ("3/8 inch", "9.5 mm", False),
        ("8GB 256GB", "256 GB", False),
        ("64GB 90MB/s", "64GB 100 MB/s", False),
        ("2 kg", "4 x 500 g", False),
        ("1 200 g", "1.2 kg", False),
        ("200 g", "200 g 80 bags", False),
        ("1.5 l", "5.1 l", True),
        ("330 ml", "6 x 330 ml", True),
        ("40 bags", "40 bags, pack of 3", True),
        ("500 GB", "512 GB", True),
        ("49 inch (123 cm)", "50 inch (126 cm)", True),
        ("1 1/4 in hose", "1 1/2 in hose", True),
        ("3/8 inch", "5/8 inch", True),
        ("60 x 120 cm", "80 x 120 cm", True),
    ],
)
def test_conflicting_quantities(first, second, conflict):
    quantities = read([first, second], {}).quantities
    for pair in ((0, 1), (1, 0)):
        assert bool(compare_quantities(*map(quantities.row, pair))[1]) == conflict


def test_columns_outrank_the_name():
    columns = {"size": ["500 ml", None, None], "multipack": [None, 3, 6]}
    facts = read(["Cola 330 ml", "Tea 40 bags", "Cola 6 x 330 ml"], columns)
    assert facts.sizes.tolist() == [[VOLUME, 500, 1], [PACK, 1, 120], [VOLUME, 330, 6]]
    can = read(["Cola 330 ml"], {}).quantities.row(0)
    assert compare_quantities(facts.quantities.row(0), can) == (0, 1)


PIECES = [
    "1",
    "2",
    "500",
    "000",
    "0",
    "3/8",
    "1/2",
    "x",
    "g",
    "lb",
    "oz",
    "pack",
    "of",
    "vol",
    "red",
]
PIECES += ["+", "€", "=", "/", "(", ",", ".", " ", " ", " ", "dozen", "per", "drained", "mlx"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text(max_size=20)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3))
def test_a_row_reads_alike_alone_and_among_others_and_agrees_with_itself(rows):
    names, sizes = zip(*rows, strict=True)
    together = read(names, {"size": sizes})
    for at, (name, size) in enumerate(rows):
        alone = read([name], {"size": [size]})
        quantities = together.quantities.row(at)
        assert np.array_equal(quantities, alone.quantities.row(0))
        assert np.array_equal(together.statements.row(at), alone.statements.row(0))
        assert compare_quantities(quantities, quantities)[1] == 0


def test_a_text_of_nothing_but_facts_is_cut_short():
    facts = read(["1 g red " * 400] * 3, {"size": ["2 ml xl " * 400] * 3, "multipack": [2] * 3})
    assert facts.sizes.tolist() == [[VOLUME, 2, 2]] * 3
