"""Files as people and their programs save them read the same as clean ones."""

import csv
import gzip
import io
from datetime import datetime

import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.errors import TableError
from recsys.tables import read_table

CLEAN = 'product_id,name,price\n007,Crème fraîche,1.49\n12E3,"TV 55"" black",1299.5\n'
ROWS = [("007", "Crème fraîche", 1.49), ("12E3", 'TV 55" black', 1299.5)]
PROPERTY = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def products(path):
    return read_table(path, "products").select("product_id", "name", "price").rows()


FORMS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "header spelling": CLEAN.replace("product_id,name,price", " Product ID ,NAME,Price (EUR)"),
    "wrapped header": CLEAN.replace("product_id", '"Product\nID"'),
    "title with a stray quote": '"Best products\n' + CLEAN,
    "title": "Products, spring\nname\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n,,,,\n"),
    "joined files": CLEAN.replace("1.49\n", "1.49\n\ufeffproduct_id,name,price\n"),
    "inch mark": CLEAN.replace('"TV 55"" black"', 'TV 55" black'),
    "spaces": CLEAN.replace(",", " , "),
    "invisible marks": CLEAN.replace("007", "\u200b007\0"),
    "trailing separators": CLEAN.replace("9\n", "9,\n").replace("5\n", "5,\n"),
    "unnamed column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "guarded zeros": CLEAN.replace("007", '="007"'),
    "German": 'product_id;name;price\n007;Crème fraîche;1,49 €\n12E3;TV 55" black;1.299,50 €\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_csv_forms(saved, form):
    assert products(saved(FORMS[form])) == ROWS


def test_gzip_and_an_upper_case_extension(saved):
    assert products(saved(gzip.compress(CLEAN.encode("cp1252")), "T.CSV.GZ")) == ROWS


@pytest.mark.parametrize("name", ["é", "€4", "£5", "™®", "Größe", "½ l", "“x”", "Core™ i5®", "Œuf"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_short_files_keep_their_letters(saved, name, encoding):
    assert products(saved(f"product_id,name\n1,{name}\n".encode(encoding)))[0][1] == name


@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "ข้าว"), ("cp1252", "Müsli")])
def test_the_first_accent_may_come_late(saved, encoding, name):
    text = "product_id,name\n" + "".join(f"{n},Plain tea\n" for n in range(30_000)) + f"x,{name}\n"
    assert products(saved(text.encode(encoding)))[-1][1] == name


def test_windows_cyrillic(saved):
    path = saved("product_id;name\n1;Молоко топлёное\n".encode("cp1251"))
    assert products(path)[0][1] == "Молоко топлёное"


def test_quotes_that_do_not_wrap_a_cell_are_text(saved):
    path = saved('product_id,name,price\n1,"Torroncini" tin,2\n2,12" x 8",3\n3,Short row\n')
    assert products(path) == [
        ("1", '"Torroncini" tin', 2),
        ("2", '12" x 8"', 3),
        ("3", "Short row", None),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,Tea, green,2\n", "line 2: the row has 4 cells, but the header has 3"),
        ("1,Jam,2\n2,Tea, 5,\n3,Oats,1\n", "line 3: the row has 4 cells"),
        ('1,"Big TV,2\n2,Jam,3\n', "line 2: a cell opens with a quote that is never closed"),
        ('1,","Two\nlines"\n', "line 2: a cell opens with a quote that is never closed"),
        ('1,"Big TV,2\n2,"Jam",3\n', "line 2: a cell opens with a quote that is never closed"),
        ('1,"Big TV,2\n2,Jam,3\n3,TV 55",4\n', "line 2: .* only an inch mark closes, on line 4"),
    ],
)
def test_rows_are_never_shifted_or_swallowed(saved, rows, message):
    with pytest.raises(TableError, match=message):
        products(saved("product_id,name,price\n" + rows))


def test_rows_above_a_second_wider_header_are_not_taken_for_a_title(saved):
    with pytest.raises(TableError, match="line 3: the row has 3 cells"):
        products(saved("product_id,name\n1,Tea\nproduct_id,name,price\n2,Jam,3\n"))


def test_lines_are_counted_across_blocks_and_multi_line_cells(saved):
    long_rows = "".join(f'{n},"{"word " * 200}\nmore"\n' for n in range(2_500))
    plain_rows = "".join(f"p{n},{'word ' * 200}\n" for n in range(5_000))
    with pytest.raises(TableError, match="line 10002, column 'name'"):
        products(saved("product_id,name\n" + long_rows + plain_rows + "last,\n"))


@PROPERTY
@given(
    rows=st.lists(
        st.lists(st.text('a é,;\t"\n\r', max_size=6), min_size=2, max_size=2), max_size=4
    ),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(saved, rows, separator, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([["offer_id", "title", "brand"], *([n, *row] for n, row in enumerate(rows))])
    table = read_table(saved(text.getvalue()), "offers")
    assert table.select("title", "brand").rows() == [
        tuple(cell.strip() or None for cell in row) for row in rows
    ]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def test_xlsx_with_numeric_ids_a_title_and_a_cover_sheet(tmp_path):
    rows = [
        [],
        ["Baskets"],
        ["Set ID", "Product ID", "Timestamp", "Kept"],
        [1, 4006381333931, datetime(2024, 2, 1, 9, 30), True],
        [],
        ["002", 12.0, "2024-02-03", "no"],
    ]
    path = workbook(tmp_path / "t.xlsx", cover=[["Read me"]], empty=[], data=rows)
    assert read_table(path, "sets").drop("client_id").rows() == [
        ("1", "4006381333931", datetime(2024, 2, 1, 9, 30), True),
        ("002", "12", datetime(2024, 2, 3), False),
    ]
    with pytest.raises(TableError, match="row 7, column 'product_id'"):
        read_table(workbook(path, data=[*rows, [3]]), "sets")


def test_xlsx_with_two_fitting_sheets_needs_one_named_for_the_table(tmp_path):
    first, second = ([["product_id", "name"], [n, "Tea"]] for n in (1, 2))
    with pytest.raises(TableError, match="the sheets 'a' and 'b' both look like products"):
        products(workbook(tmp_path / "t.xlsx", a=first, b=second))
    assert products(workbook(tmp_path / "t.xlsx", a=first, Products=second)) == [("2", "Tea", None)]


def test_xlsx_with_a_stray_cell_far_away(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "source_id")
        sheet.write("XFD1048576", "x")
    with pytest.raises(TableError, match="reaches cell XFD1048576"):
        read_table(tmp_path / "t.xlsx", "requests")


RSS = """<?xml version="1.0"?>
<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>
<item><g:id>007</g:id><title><![CDATA[TV 55" & stand]]></title><g:price>15.00 USD</g:price>
  <g:shipping><g:country>US</g:country><g:price>4.95 USD</g:price></g:shipping></item>
</channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom" xmlns:g="http://base.google.com/ns/1.0">
<entry><g:id>007</g:id><id>urn:1</id><title>TV 55" &amp; stand</title>
<g:price>15,00 USD</g:price></entry></feed>"""
TSV = 'id\ttitle\tprice\timage link\n007\tTV 55" & stand\t15.00 USD\ta.png\n'


@pytest.mark.parametrize(("name", "feed"), [("f.xml", RSS), ("f.xml", ATOM), ("f.txt", TSV)])
def test_merchant_feeds_are_offers(saved, name, feed):
    offers = read_table(saved(feed, name), "offers").select(
        "offer_id", "title", "price", "currency"
    )
    assert offers.rows() == [("007", 'TV 55" & stand', 15.0, "USD")]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ('<!DOCTYPE rss [<!ENTITY a "aaaa">]><rss>&a;</rss>', "the entity &a; is not expanded"),
        ('<!DOCTYPE rss [<!ENTITY a SYSTEM "other.txt">]><rss>&a;</rss>', "is not expanded"),
        ("<rss>" + "<a>" * 60, "nested more than 50 deep"),
        (RSS.replace("</channel></rss>", ""), "line 5: not well-formed"),
        (RSS.replace("15.00", "ask"), "line 3, column 'price'"),
        ("<html></html>", "not <html>"),
    ],
)
def test_unsafe_or_broken_feeds_are_refused(saved, feed, message):
    with pytest.raises(TableError, match=message):
        read_table(saved(feed, "f.xml"), "offers")
