import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stdnum import ean

from recsys.facts.identifiers import gtin_keys, gtin_problem, mpn_key

PEN = 4006381333931
seeded = settings(derandomize=True, max_examples=300, deadline=None)


def with_check_digit(body):
    return body + ean.calc_check_digit(body)


@pytest.mark.parametrize(
    "cell",
    [
        "4006381333931",
        "04006381333931",
        " 4 006381 333931 ",
        "400-6381-33393-1",
        "'4006381333931",
        '="4006381333931"',
        "\t4006381333931",
        "4006381333931.0",
        "4006381333931,00",
        "4,006,381,333,931",
        "4.006381333931E+12",
        "EAN: 4006381333931",
        "EAN-13 4006381333931",
        "(01)04006381333931",
        "４００６３８１３３３９３１",
        "٤٠٠٦٣٨١٣٣٣٩٣١",
        "\u200e4006381333931",
        "4006381333931|04006381333931|n/a",
    ],
)
def test_every_spelling_of_a_code_gives_its_key(cell):
    assert gtin_keys(cell) == (PEN,)
    assert gtin_problem(cell) is None


@pytest.mark.parametrize(
    ("cell", "key"),
    [
        ("036000291452", 36000291452),
        ("36000291452", 36000291452),
        ("73513537", 73513537),
        ("00000073513537", 73513537),
        ("14006381333938", 14006381333938),
        ("04252614", 42100005264),
        ("4252614", 42100005264),
        ("04963406", 49000006346),
        ("0-306-40615-2", 9780306406157),
        ("306406152", 9780306406157),
        ("ISBN 0-8044-2957-x", 9780804429573),
        ("978-0-306-40615-7", 9780306406157),
        ("4006380000001", 4006380000001),
    ],
)
def test_each_kind_of_code(cell, key):
    assert key in gtin_keys(cell)


@pytest.mark.parametrize(
    ("short", "long"),
    [("0783453", "07830000045"), ("0783454", "07834000005"), ("0783457", "07834500007")],
)
def test_upc_e_restores_zeros_where_its_last_digit_says(short, long):
    upc_a = with_check_digit(long)
    assert gtin_keys(short + upc_a[-1]) == (int(upc_a),)


def test_eight_digits_may_be_both_gtin_8_and_upc_e():
    code = with_check_digit("1783457")
    assert gtin_keys(code) == (int(code), int(with_check_digit("17834500007")))


@pytest.mark.parametrize("separator", [",", ", ", ";", "|", " ", " / ", "\n"])
def test_a_cell_may_list_codes(separator):
    assert gtin_keys(f"{PEN}{separator}036000291452") == (PEN, 36000291452)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("0000000000000", "placeholder"),
        ("1111111111116", "placeholder"),
        ("9999999999994", "placeholder"),
        ("1234567890128", "placeholder"),
        ("123456789012", "placeholder"),
        ("9780000000002", "placeholder"),
        ("0000000000017", "placeholder"),
        ("4.00638E+12", "rounded"),
        ("4,00638e+12", "rounded"),
        ("4006350000000", "rounded"),
        ("4006381333932", "check digit"),
        (with_check_digit("210583700499"), "in-store"),
        (with_check_digit("41058370049"), "in-store"),
        (with_check_digit("2105837"), "in-store"),
        (with_check_digit("991058370049"), "coupon"),
        (with_check_digit("51058370049"), "coupon"),
        ("4011", "4 digits"),
        ("Does not apply", "not a number"),
        ("-", "not a number"),
    ],
)
def test_codes_that_identify_nothing_say_why(cell, cause):
    assert gtin_keys(cell) == ()
    assert cause in gtin_problem(cell)


@pytest.mark.parametrize("cell", [None, "", "  "])
def test_a_blank_cell_is_no_problem(cell):
    assert gtin_keys(cell) == ()
    assert gtin_problem(cell) is None


@seeded
@given(st.text() | st.text("0123456789 -.,E+X|²", max_size=30))
def test_any_text_gives_valid_keys_or_a_reason(cell):
    keys = gtin_keys(cell)
    assert all(ean.is_valid(f"{key:014d}") for key in keys)
    assert (gtin_problem(cell) is None) == (bool(keys) or not cell.strip())


@seeded
@given(st.integers(10**10, 10**12 - 1), st.integers(0, 14))
def test_leading_zeros_do_not_count(body, width):
    code = with_check_digit(str(body))
    assert gtin_keys(code.zfill(width)) == gtin_keys(code)


def test_part_numbers_ignore_case_accents_and_punctuation():
    assert mpn_key("Kärcher GmbH", "TD-1820/b") == mpn_key("KARCHER®", "td 1820B") is not None
    assert mpn_key("Torko", "004471") == mpn_key("Torko", "4471.0") is not None


def test_part_numbers_keep_what_tells_products_apart():
    parts = [("Nova", "X50"), ("Nova", "X50+"), ("Novax", "500"), ("Nova", "X500"), ("Нова", "X50")]
    keys = {mpn_key(*part) for part in parts}
    assert len(keys - {None}) == len(parts)


@pytest.mark.parametrize(
    "mpn", [None, "", "N/A", "Does Not Apply", "none", "A1", "0000", "12345", "xxx", "1.2E+11"]
)
def test_a_placeholder_part_number_has_no_key(mpn):
    assert mpn_key("Torko", mpn) is None


@pytest.mark.parametrize("brand", [None, " ", "-", "Unbranded", "Generic", "n/a"])
def test_a_part_number_needs_a_brand(brand):
    assert mpn_key(brand, "TD-1820") is None
