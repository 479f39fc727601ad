"""Prices, dates, flags and lists in their usual spellings."""

from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.errors import TableError
from recsys.tables import read_batches, read_table

PROPERTY = settings(derandomize=True, deadline=None, max_examples=50)


def read(column, *cells):
    kind = "sets" if column in ("timestamp", "kept") else "products"
    rows = [
        {"set_id": "s", "product_id": number, "name": "Tea", column: cell}
        for number, cell in enumerate(cells)
    ]
    return read_table(rows, kind)[column].to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *("1299.5", "1,299.50", "1.299,50", "1299,5", "1 299,50", "1\u202f299,50 €", "1'299.50"),
        *("$1,299.50", "R$ 1.299,50", "1299.50 USD", "EUR 1299,50", "1299,50 kr.", "１２９９．５"),
        *("1.2995E+3", "+1299.50"),
    ],
)
def test_price_spellings(cell):
    assert read("price", cell) == [1299.5]


def test_no_price_is_null():
    assert read("price", "", "N/A", "-", "NaN", None, "12,-") == [None] * 5 + [12]
    assert read("price", float("nan"), 0.0) == [None, 0]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        *(
            (cell, "is not a number")
            for cell in ("ask", "1-2", "1,2,3", "2 for 5", "4 49", "2 kgs")
        ),
        ("-$4.50", "is negative"),
        (-1.0, "is negative"),
        (float("inf"), "not a finite number"),
        ("1,234", "a decimal mark or a thousands separator"),
    ],
)
def test_unreadable_prices(cell, message):
    with pytest.raises(TableError, match=f"row 1, column 'price': .*{message}"):
        read("price", cell)


def test_three_digits_after_a_mark_follow_the_other_values(saved):
    def prices(*cells):
        text = "retailer_id;product_id;price\n" + "".join(f"r;p;{cell}\n" for cell in cells)
        return read_table(saved(text), "assortment")["price"].to_list()

    assert prices("1.234", "1,234", "2,50") == [1234, 1.234, 2.5]
    assert prices("1.234", "1,234", "2.50") == [1.234, 1234, 2.5]
    assert prices("$1,299", "$499") == [1299, 499]
    assert read("price", "1.234") == [1.234]
    for cells in (["1.234"], ["1.234", "2,50", "2.50"]):
        with pytest.raises(TableError, match=r"line 2.*thousands separator"):
            prices(*cells)
    path = saved("product_id;name;price;popularity\n1;Tea;2,50;1.200\n")
    assert read_table(path, "products")["popularity"].to_list() == [1200]


@PROPERTY
@given(
    st.lists(st.integers(0, 10**11), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,"])
)
def test_any_amount_in_any_locale(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert read("price", *cells) == [amount / 100 for amount in cents]


def test_quantities_are_whole():
    def quantity(cell):
        return read_table([{"source_id": "a", "quantity": cell}], "requests")["quantity"][0]

    assert [quantity(cell) for cell in (2, "2", 2.0, "2,0")] == [2] * 4
    with pytest.raises(TableError, match="not a whole number"):
        quantity("2.5")


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-25 14:05:00", "2024-03-25T14:05:00.000Z", "2024-03-25T19:35:00+05:30"),
        *("2024-03-25 10:35:00 -0330", "2024/3/25 14:05", "2024-03-25 14:05:00 UTC"),
        *("25/03/2024 14:05", "3/25/24 2:05 PM", "25.03.2024, 14:05", "25-Mar-24 14:05"),
        *("March 25th, 2024 at 2:05pm", "Mon, 25 Mar 2024 14:05:00 GMT", "20240325T140500Z"),
        *(1711375500, 1711375500.0, "1711375500000", 1711375500 * 10**6, 45376.586805555555),
        datetime(2024, 3, 25, 16, 5, tzinfo=timezone(timedelta(hours=2))),
    ],
)
def test_time_spellings(cell):
    assert read("timestamp", cell) == [datetime(2024, 3, 25, 14, 5)]


@pytest.mark.parametrize("cell", [date(2024, 2, 1), 20240201, "01.02.2024", "2/1/2024 12:00 am"])
def test_dates_are_midnight(cell):
    others = ["12/31/2023"] if "/" in str(cell) else []
    assert read("timestamp", cell, *others)[0] == datetime(2024, 2, 1)


def test_day_and_month_follow_the_column():
    assert read("timestamp", "01/02/2024", "25/02/2024")[0] == datetime(2024, 2, 1)
    assert read("timestamp", "01/02/2024", "02/25/2024")[0] == datetime(2024, 1, 2)
    for cells in (["01/02/2024"], ["01/02/2024", "25/02/2024", "02/25/2024"]):
        with pytest.raises(TableError, match=r"row 1.*the day or the month first"):
            read("timestamp", *cells)


def test_a_late_row_settles_the_first_batch(saved):
    early = f"{'s' * 100},p,01/02/2024\n" * 25_000
    path = saved(f"set_id,product_id,timestamp\n{early}s,p,02/25/2024\n")
    assert next(read_batches(path, "sets"))["timestamp"][0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "cell", ["soon", "2024-02-30", "2024-03-25 25:00", "13/13/2024", "2024-03-25 14:05 EST", 1e30]
)
def test_unreadable_times(cell):
    with pytest.raises(TableError, match="is not a date or time"):
        read("timestamp", cell)


@PROPERTY
@given(st.datetimes(datetime(1975, 1, 1), datetime(2099, 1, 1)))
def test_any_moment_in_any_spelling(moment):
    moment = moment.replace(microsecond=0)
    seconds = moment.replace(tzinfo=UTC).timestamp()
    spelled = [moment.strftime(form) for form in ("%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p")]
    assert read("timestamp", moment, seconds, seconds * 1000, *spelled) == [moment] * 5


def test_zoned_frames_become_utc():
    zoned = pl.Series([datetime(2024, 7, 1, 12)]).dt.replace_time_zone("Europe/Paris")
    frame = pl.DataFrame({"set_id": ["s"], "product_id": ["p"], "timestamp": zoned})
    assert read_table(frame, "sets")["timestamp"].to_list() == [datetime(2024, 7, 1, 10)]


def test_flags():
    assert read("kept", "Yes", "TRUE", 1, "y", 1.0) == [True] * 5
    assert read("kept", "no", "False", 0, "N", "", "n/a") == [False] * 4 + [None] * 2
    assert read("kept", "", " ") == [None, None]
    with pytest.raises(TableError, match=r"row 2, column 'kept': '2' is not yes or no"):
        read("kept", 1, 2)


@pytest.mark.parametrize(
    "cell", ["a|b c", "a, b c,", "a; b c", '["a", "b c"]', "['a', 'b c']", [" a", None, "b c", ""]]
)
def test_list_spellings(cell):
    assert read("tags", cell) == [["a", "b c"]]


def test_an_empty_list_is_null():
    assert read("tags", [], None) == read("tags", "[]", " | ") == [None, None]
    frame = pl.DataFrame({"source_id": ["a"], "cart_ids": [[]]})
    assert read_table(frame, "requests").row(0) == ("a", None)
