"""`validate` lists every fault, by the line that an editor shows."""

from pathlib import Path

from recsys.tables import validate

PRODUCTS = """Catalog

product_id,name,gtin,price
1,"Tea,
green",0071234500017,2.50
2,Jam,4.00638E+12,ask
1,Coffee,,-1
3,,,
4,Oats, rolled,,1
2,Jam,4.00638E+12,ask
"""


def places(problems):
    return [(Path(problem.table).name, problem.line, problem.column) for problem in problems]


def test_sound_tables_have_no_problems():
    products = [{"product_id": "1", "name": "Tea", "gtin": "0071234500017"}]
    offers = [{"offer_id": "a", "title": "Tea", "product_id": None}]
    assert validate({"products": products, "offers": offers}) == []


def test_every_fault_of_one_table(saved):
    problems = validate({"products": saved(PRODUCTS)})
    assert [(problem.line, problem.column) for problem in problems] == [
        (6, "price"),
        (6, "gtin"),
        (7, "price"),
        (7, "product_id"),
        (8, "name"),
        (9, None),
        (10, "price"),
        (10, "gtin"),
    ]
    assert str(problems[3]).endswith("'1' is also the id of a different row, on line 4.")


def test_references_between_tables(saved):
    sources = {
        "products": saved("sku,name\n1,Tea\n2,Jam\n", "p.csv"),
        "offers": saved("offer_id,title,product_id\na,Tea,1.0\nb,,\n", "o.csv"),
        "impressions": saved("source_id,candidate_id,approved,cart_ids\n1,9,yes,2|8\n", "i.csv"),
        "assortment": saved("retailer_id,product_id,price\nr,1,2\nr,1,3\nr,7,1\n", "a.csv"),
        "sets": [{"set_id": "s", "product_id": "01"}],
        "requests": saved("source_id,retailer_id\n1,r\n1,x\n", "r.csv"),
    }
    problems = validate(sources, {"products": {"product_id": "sku"}})
    assert places(problems) == [
        ("o.csv", 2, "product_id"),
        ("o.csv", 3, "title"),
        ("i.csv", 2, "candidate_id"),
        ("i.csv", 2, "cart_ids"),
        ("a.csv", 3, "price"),
        ("a.csv", 4, "product_id"),
        ("sets", 1, "product_id"),
        ("r.csv", 3, "retailer_id"),
    ]
    assert "saved as a decimal number" in problems[0].message


def test_an_unreadable_table_is_one_problem_and_the_others_are_still_checked(tmp_path):
    sets = [{"set_id": "s", "product_id": "1", "kept": "maybe"}]
    problems = validate({"products": tmp_path / "none.csv", "sets": sets})
    assert places(problems) == [("none.csv", None, None), ("sets", 1, "kept")]
