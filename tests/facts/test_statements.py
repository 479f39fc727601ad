import pytest

from recsys.errors import ConfigError
from recsys.facts.reader import FactReader
from recsys.facts.statements import compare_facts

OUTCOMES = ("agree", "conflict", "first only", "second only")


def compared(name, first, second, reader=None):
    """How two rows, each a name or a dict of columns, compare on one fact."""
    reader = reader or FactReader.of()
    rows = [each if isinstance(each, dict) else {"name": each} for each in (first, second)]
    columns = {column: [row.get(column) for row in rows] for column in rows[0] | rows[1]}
    stated = reader.read([row.get("name", "Thing") for row in rows], columns).statements
    masks = compare_facts(stated.row(0), stated.row(1), reader.defaults)
    found = (word for word, mask in zip(OUTCOMES, masks, strict=True) if mask & reader.mask(name))
    return next(found, "silent")


@pytest.mark.parametrize(
    ("name", "first", "second", "expected"),
    [
        ("colour", "Kettle black", "Czajnik czarny", "agree"),
        ("colour", "Kettle black", "Vedenkeitin punainen", "conflict"),
        ("colour", "Kettle navy", "Kettle blue", "agree"),
        ("colour", "Kettle navy", "Kettle light blue", "conflict"),
        ("colour", "Kettle black/red", "Kettle black/white", "conflict"),
        ("colour", "Kettle black", "Black Friday kettle", "first only"),
        ("colour", {"name": "Kettle red", "color": "Schwarz"}, "Kettle black", "agree"),
        ("colour", {"color": "Sage"}, {"color": "SAGE"}, "agree"),
        ("colour", {"color": "Sage"}, {"color": "Rust"}, "conflict"),
        ("colour", {"color": "N/A"}, {"color": "Rust"}, "second only"),
        ("size", "Gloves Medium", {"size": "M"}, "agree"),
        ("size", "Bucket 10 l", "Bucket M", "second only"),
        ("size", "Boots EU 44", {"size": "44"}, "agree"),
        ("size", "Boots EU 44", "Boots EU 44 2/3", "conflict"),
        ("size", "Boots UK 7", "Boots US 7", "conflict"),
        ("size", "Chinos W30 L32", "Chinos 30W x 32L", "agree"),
        ("size", "Chinos W30 L32", "Chinos W32 L30", "conflict"),
        ("size", {"size": "500 g"}, {"size": "0.5 kg"}, "silent"),
        ("wearer", "Parka Damen", {"gender": "male"}, "conflict"),
        ("wearer", "Parka Damen", {"gender": "unisex"}, "agree"),
        ("condition", "Drill gebraucht", "Drill", "conflict"),
        ("condition", {"name": "Drill, used", "condition": "new"}, "Drill", "conflict"),
        ("condition", {"condition": "new"}, "Drill", "silent"),
        ("condition", "Drill ricondizionato", {"condition": "refurbished"}, "agree"),
        ("bundle", {"is_bundle": True}, {"is_bundle": False}, "conflict"),
        ("series", "Saga III", "Saga Tome 3", "agree"),
        ("series", "Saga Band 2", "Saga Band 2-4", "conflict"),
        ("side", "Faro sinistro", "Headlamp right", "conflict"),
    ],
)
def test_comparing(name, first, second, expected):
    assert compared(name, first, second) == expected


def test_a_config_adds_words_and_facts():
    reader = FactReader.of(
        {
            "colour": {"words": {"black": ["onyx"]}},
            "grit": {"words": {"P#": "p#, # grit"}, "columns": ["grain"]},
            "stage": {"words": {"#": "step #"}, "only_with": "age"},
            "units": {"kg": ["key(s)"]},
        }
    )
    assert compared("colour", "Pen onyx", "Pen noir", reader) == "agree"
    assert compared("grit", "Disc 80 grit", {"grain": "P80"}, reader) == "agree"
    assert compared("grit", "Disc 80 grit", "Disc P120", reader) == "conflict"
    assert compared("stage", "Baby milk step 2", "Ladder step 3", reader) == "first only"
    assert reader.read(["Sand 2 keys"], {}).sizes[0, 1] == 2000


def test_a_fact_is_told_in_the_rows_own_words():
    reader = FactReader.of()
    facts = reader.read(["Parka Dunkelblau"], {"size": ["XL"]})
    row = (facts.statements.row(0), facts.texts.row(0), {"size": "XL"})
    told = [reader.wording(name, *row) for name in ("colour", "size", "condition", "side")]
    assert told == ["dunkelblau", "XL", "new", ""]


@pytest.mark.parametrize(
    ("additions", "message"),
    [
        ({"grit": {"word": {}}}, "facts.grit.word: there is no such setting"),
        ({"grit": {}}, "needs `words` or `columns`"),
        ({"grit": {"words": {"P#": "coarse"}}}, "as many #"),
        ({"units": {"stone": "st"}}, "no unit is named 'stone'"),
        ({"grit": {"columns": "grit", "only_with": "color"}}, "no fact is named 'color'"),
    ],
)
def test_a_wrong_vocabulary_is_named(additions, message):
    with pytest.raises(ConfigError, match=message):
        FactReader.of(additions)
