"""Shops' own exports are read as they are, and a user's mapping does the same for any other."""

# ruff: noqa: E501

import json

import polars as pl
import pytest

from recsys.errors import TableError
from recsys.tables import read_table, validate, write_table
from recsys.tables.mapping import BUILT_IN

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Type,Tags,Option1 Name,Option1 Value,Option2 Name,Option2 Value,\
Variant SKU,Variant Price,Variant Barcode,Image Src
sock,Wool Sock,<p>Warm &amp; <b>soft</b></p>,Alder,Socks,"wool, winter",Colour,Grey,Size,39,\
S-39,9.00,'0071234500017,a.jpg
sock,,,,,,,Red,,42,S-42,9.50,,
sock,,,,,,,,,,,,,b.jpg
tea,Green Tea,,Birch,Tea,,Flavor,Mint,,,,3.00,,
tea,,,,,,,Lemon,,,,3.00,,
mug,Mug,,Birch,,,Title,Default Title,,,,6.00,,
"""
NEWER_NAMES = {"Handle": "URL handle", "Body (HTML)": "Description", "Variant ": ""}
WOOCOMMERCE = r"""ID,Type,SKU,Name,Description,Sale price,Regular price,Categories,Parent,Attribute 1 name,Attribute 1 value(s)
12,variation,,,,,30,,id:11,Size,M
11,variable,,Parka,Long\nand dry,,,"Sale, Coats > Rain\, wind",,Size,"S, M"
20,variable,JAM,Jam,,,,Food,,Fruit,"Fig, Plum"
21,variation,JAM-F,Jam - Fig,,3,4,,JAM,Fruit,Fig
22,variation,JAM-P,Jam,,,4,,JAM,Fruit,Plum
30,simple,BELT,Belt,,,15,Uncategorized,,Material,Leather
"""
MAGENTO = r"""sku,store_view_code,product_type,categories,name,price,special_price,additional_attributes
K1,,simple,"Default Category/Sale,Default Category/Home/Pots\/Pans",Pan,20,15,"lid_color=Red,color=Black,size=28 cm"
K1,fr,simple,,Poêle,,,
K,,configurable,Default Category/Home,Pan,,,
K2,,simple,Default Category,Lid,5,,
"""
ORDERS = """\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Billing Name
#1,a@example.com,paid,2025-03-01 10:00:00 +0100,1,Sock,S-39,A. Person
#1,,,,2,Mug,M,
#2,b@example.com,refunded,2025-03-02 10:00:00 +0100,1,Sock,S-42,B. Person
#2,,,,1,Mug,M,
"""


def rows(path, kind, columns, **options):
    return read_table(path, kind, options).select(columns.split()).rows()


@pytest.mark.parametrize("renamed", [{}, NEWER_NAMES])
def test_shopify_variants_inherit_by_handle(saved, renamed):
    text = SHOPIFY
    for old, new in renamed.items():
        text = text.replace(old, new)
    path = saved(text)
    assert rows(path, "products", "product_id name brand color size price item_group_id") == [
        ("S-39", "Wool Sock", "Alder", "Grey", "39", 9, "sock"),
        ("S-42", "Wool Sock", "Alder", "Red", "42", 9.5, "sock"),
        ("tea Mint", "Green Tea Mint", "Birch", None, None, 3, "tea"),
        ("tea Lemon", "Green Tea Lemon", "Birch", None, None, 3, "tea"),
        ("mug", "Mug", "Birch", None, None, 6, "mug"),
    ]
    assert rows(path, "products", "description category tags gtin")[:2] == [
        ("Warm & soft", "Socks", ["wool", "winter"], "0071234500017"),
        ("Warm & soft", "Socks", ["wool", "winter"], None),
    ]
    assert rows(path, "offers", "offer_id title sku")[1] == ("S-42", "Wool Sock", "S-42")
    assert "product_id" not in read_table(path, "offers").columns


def test_a_fault_in_an_export_is_reported_on_its_own_line(saved):
    [problem] = validate({"products": saved(SHOPIFY.replace("6.00", "ask"))})
    assert (problem.line, problem.column) == (7, "price")


def test_an_export_may_end_with_totals_and_its_errors_show_its_own_names(saved):
    assert read_table(saved(SHOPIFY + "Total,,,,,,,,,81,,30.50,,\n"), "products").height == 5
    with pytest.raises(TableError, match="Columns found: 'sku', 'store_view_code'"):
        read_table(saved(MAGENTO.replace(",name,", ",nom,")), "products")


def test_accountants_negatives_are_returns(saved):
    path = saved("set_id,product_id,quantity\n1,a,(2)\n1,b,2-\n1,c,-2\n")
    assert rows(path, "sets", "quantity") == [(-2,)] * 3


def test_shopify_orders_lose_refunds_and_addresses(saved):
    sets = read_table(saved(ORDERS), "sets")
    assert sets.with_columns(pl.col("timestamp").dt.hour()).rows() == [
        ("#1", "S-39", "a@example.com", 9, None, 1),
        ("#1", "M", "a@example.com", 9, None, 2),
    ]


def test_woocommerce_variations_inherit_from_a_parent_anywhere(saved):
    assert rows(
        saved(WOOCOMMERCE), "products", "product_id name description category size price"
    ) == [
        ("12", "Parka", "Long and dry", "Coats > Rain wind", "M", 30),
        ("JAM-F", "Jam - Fig", None, "Food", None, 3),
        ("JAM-P", "Jam Plum", None, "Food", None, 4),
        ("BELT", "Belt", None, None, None, 15),
    ]
    assert rows(saved(WOOCOMMERCE), "offers", "offer_id title")[1] == ("JAM-F", "Jam - Fig")


def test_magento_gives_each_product_once_with_its_deepest_category(saved):
    assert rows(saved(MAGENTO), "products", "product_id name category price color size") == [
        ("K1", "Pan", "Home > Pots/Pans", 15, "Black", "28 cm"),
        ("K2", "Lid", None, 5, None, None),
    ]


def test_open_food_facts(saved):
    text = (
        "code\tproduct_name_de\tproduct_name_en\tquantity\tlabels_tags\tallergens\ttraces_tags\turl\n"
        "01\tKekse\tBiscuits\t200 g\ten:organic,fr:ab\ten:milk\ten:nuts\tx\n"
        "02\tSenf\t\t\t\t\t\tx\n"
        "03\t\t\t\t\t\t\tx\n"
    )
    assert rows(saved(text), "products", "gtin name size tags allergens traces") == [
        ("01", "Biscuits", "200 g", ["organic", "ab"], ["en:milk"], ["en:nuts"]),
        ("02", "Senf", None, None, None, None),
    ]


FEED = """<?xml version="1.0" encoding="{}"?><rss xmlns:g="g"><channel><item><g:id>1</g:id>
<g:structured_title><g:digital_source_type>trained_algorithmic_media</g:digital_source_type>
<g:content>緑茶 Tea</g:content></g:structured_title>
<g:price>5.00 EUR</g:price><g:sale_price>4.00 EUR</g:sale_price></item>
<item><g:id>2</g:id><title>Jam</title><g:price>3.00 EUR</g:price><g:sale_price>0</g:sale_price></item>
</channel></rss>"""
TEXT_FEED = """id\ttitle\tstructured_title\tprice\tsale price
1\t\ttrained_algorithmic_media:"緑茶 Tea"\t5.00 EUR\t4.00 EUR
2\tJam\t\t3.00 EUR\t
"""


@pytest.mark.parametrize(
    ("name", "feed"),
    [
        ("f.xml", FEED.format("UTF-8")),
        ("f.xml", FEED.format("Shift_JIS").encode("shift_jis")),
        ("f.txt", TEXT_FEED),
    ],
)
def test_feeds_give_sale_prices_and_structured_titles(saved, name, feed):
    assert rows(saved(feed, name), "offers", "title price currency") == [
        ("緑茶 Tea", 4, "EUR"),
        ("Jam", 3, "EUR"),
    ]


def test_a_json_array_is_a_table(saved):
    products = [
        {"product_id": 7, "name": "Tea", "tags": ["a"]},
        {"product_id": "08", "name": "Jam"},
    ]
    for content in (products, {"count": 2, "products": products}):
        path = saved(json.dumps(content, indent=2), "t.json")
        assert rows(path, "products", "product_id tags") == [("7", ["a"]), ("08", None)]
    for content, message in [("{}", "one array"), ("[1]", "row 1"), ("{}\n{}", "named .jsonl")]:
        with pytest.raises(TableError, match=message):
            read_table(saved(content, "t.json"), "products")


@pytest.mark.parametrize("text", ["a,b\n\nc\nd,e,f\n", "a;b;\n\nc;;\nd;e;b\n"])
def test_a_basket_on_each_line(saved, text):
    sets = read_table(saved(text), "sets")
    assert sets["set_id"].to_list() == ["1", "1", "3", "4", "4", "4"]
    assert sets["product_id"].to_list()[:5] == ["a", "b", "c", "d", "e"]


@pytest.mark.parametrize("text", ["Bon,Ware\n1,a\n1,b\n", "Orders\nInvoice,Item\n1,a\n1,b,c\n"])
def test_a_table_with_other_names_is_not_taken_for_baskets(saved, text):
    with pytest.raises(TableError, match="'set_id' is missing"):
        read_table(saved(text), "sets")
    assert read_table(saved(text), "sets", {"mapping": "basket-per-line"})["set_id"][0] == "1"


def test_a_mapping_of_ones_own(saved):
    mapping = """
        tables = ["offers"]
        encoding = "cp1250"
        skip = { Stan = "^0$" }
        [columns]
        offer_id = "Kod"
        title = "{Marka} {Nazwa}"
        price = { column = "Cena", replace = { " brutto" = "" } }
    """
    path = saved(
        "Kod;Marka;Nazwa;Cena;Stan\n1;Ala;Mąka;2,50 brutto;3\n2;;Sól;1;0\n".encode("cp1250")
    )
    options = {"mapping": saved(mapping, "m.toml"), "brand": "Marka"}
    assert rows(path, "offers", "offer_id title price brand", **options) == [
        ("1", "Ala Mąka", 2.5, "Ala")
    ]


def test_a_copy_of_a_built_in_mapping_can_be_edited(saved):
    mapping = saved(BUILT_IN["magento"].read_text().replace('= "sku"', '= "Nr"'), "m.toml")
    path = saved(MAGENTO.replace("sku,", "Nr,"))
    assert rows(path, "products", "product_id", mapping=mapping) == [("K1",), ("K2",)]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("tables = [", "is not TOML"),
        ('tables = ["sets"]', "is for sets, not products"),
        ('tables = ["products"]\nskips = {}', "skips"),
        ('tables = ["products"]\ncolumns = { nam = "x" }', "Did you mean 'name'"),
        ('tables = ["products"]\ncolumns.name = { column = "x", htm = true }', "name.*htm"),
        ('tables = ["products"]\nskip = { name = "(" }', "m.toml.*'\\('"),
        ('tables = ["products"]\nencoding = "hex"', "No encoding is named 'hex'"),
    ],
)
def test_a_faulty_mapping_is_named(saved, mapping, message):
    with pytest.raises(TableError, match=message):
        read_table(
            saved("product_id,name\n1,a\n"), "products", {"mapping": saved(mapping, "m.toml")}
        )


@pytest.mark.parametrize("plain_rows", [0, 3000])
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp932", ["北海道産の牛乳", "①ほうじ茶"]),
        ("gbk", ["海天酱油", "西湖龙井绿茶"]),
        ("cp949", ["신라면", "초코파이"]),
        ("cp1250", ["Świeże masło", "Sól kłodawska, łagodna"]),
        ("cp1250", ["Masło", "Ryż biały"]),
        ("iso-8859-2", ["Žluté máslo čerstvé", "Šunka výběrová"]),
        ("cp1252", ["Gift card £5", "Gift card £10"]),
    ],
)
def test_code_pages_are_detected(saved, encoding, names, plain_rows):
    names = ["Plain tea"] * plain_rows + names
    text = "product_id;name\n" + "".join(f"{n};{name}\n" for n, name in enumerate(names))
    assert read_table(saved(text.encode(encoding)), "products")["name"].to_list() == names


def test_a_given_encoding_overrules_the_detector(saved):
    path = saved("product_id,name\n1,Masło\n".encode("cp1250"))
    assert rows(path, "products", "name", encoding="cp1250") == [("Masło",)]
    with pytest.raises(TableError, match="not in the encoding utf-8"):
        rows(path, "products", "name", encoding="utf-8")


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_lines_of_totals_are_left_out_but_a_product_so_named_is_not(tmp_path, extension, caplog):
    offers = [
        ("1", "Total", "4"),
        ("Subtotal", None, "4"),
        ("TOTAL", "Engine oil", "9"),
        ("2", None, "1"),
        (None, "Summe:", "1.014,00 €"),
        ("Total", "4 items", "14"),
    ]
    path = tmp_path / f"t.{extension}"
    write_table(pl.DataFrame(offers, ["offer_id", "title", "price"], orient="row"), path)
    assert read_table(path, "offers")["offer_id"].to_list() == ["1", "TOTAL", "2"]
    assert "Rows left out: 3" in caplog.text


def test_placeholders_are_no_client():
    clients = [0, "0.0", "-1", "Guest", "N/A", "00000000-0000", "10", "007", "guest-17"]
    sets = [{"set_id": 1, "product_id": 1, "client_id": client} for client in clients]
    assert read_table(sets, "sets")["client_id"].to_list() == [None] * 6 + clients[6:]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("nr,label,text\n1,Tea,a;b;c;d;e\n2,Jam,f\n", "'nr', 'label', 'text'"),
        ("nr,label\n1,a; b; c\n", "'nr', 'label'"),
        ("nr;label;text\n1;Tea;a; b\n2;Jam;c, d, e, f, g\n", "'nr', 'label', 'text'"),
    ],
)
def test_a_separator_in_one_cell_does_not_make_its_row_the_header(saved, text, shown):
    with pytest.raises(TableError, match=f"Columns found: {shown}\\."):
        read_table(saved(text), "products")


def test_recognisable_columns_that_went_unused_are_named(saved, caplog):
    path = saved("product_id,name,EAN,Manufacturer,Shelf\n1,Tea,0071234500017,Alder,3\n")
    read_table(path, "products")
    first, second = caplog.messages
    assert "products.gtin=EAN" in first
    assert "products.brand=Manufacturer" in second
    caplog.clear()
    read_table(path, "products", {"gtin": "EAN", "brand": "Manufacturer"})
    assert not caplog.messages
