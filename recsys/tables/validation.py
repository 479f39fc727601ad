"""Lists all that is wrong with a set of tables, where reading stops at the first fault."""

from collections.abc import Iterator, Mapping

import polars as pl

from recsys.tables.outputs import is_output, output_faults
from recsys.tables.problems import Problem, quoted
from recsys.tables.reader import LINE, TableReader, without_repeats
from recsys.tables.schema import TableKind, TableSource
from recsys.tables.verdicts import verdict_faults

_ID_COLUMNS = {"products": "product_id", "offers": "offer_id"}
_PRODUCT_REFERENCES = {
    "offers": ["product_id", "candidate_id"],
    "impressions": ["source_id", "candidate_id", "cart_ids"],
    "assortment": ["product_id"],
    "sets": ["product_id"],
    "requests": ["source_id", "cart_ids", "unavailable_ids"],
}
_EMPTY_BUT_READ = {"products": "name", "offers": "title", "requests": "source_id"}


def validate(
    sources: Mapping[TableKind, TableSource],
    columns: Mapping[TableKind, Mapping[str, str]] | None = None,
) -> list[Problem]:
    """Every problem, by table and then by line. `columns` holds each table's own column names."""
    problems: dict[TableKind, list[Problem]] = {kind: [] for kind in sources}
    tables: dict[TableKind, tuple[TableReader, pl.DataFrame]] = {}
    for kind, source in sources.items():
        report = problems[kind].append
        reader = TableReader(source, kind, (columns or {}).get(kind), report, report)
        frames = list(reader.frames())
        # Rows after a failure are unknown, so references to them cannot be judged.
        if reader.read_to_the_end:
            tables[kind] = reader, pl.concat(frames)

    for kind, (reader, frame) in tables.items():
        found = problems[kind]
        # A review sheet only repeats its merchants' faults, which do not harm its verdicts.
        theirs = frame.filter(~is_output(frame)) if kind == "offers" else frame
        if kind in _ID_COLUMNS:
            found += reader.repeated_ids(_listings(theirs), _ID_COLUMNS[kind])
            found += _damaged_gtins(reader, theirs)
        if kind in _EMPTY_BUT_READ:
            found += _empty_cells(reader, theirs, _EMPTY_BUT_READ[kind])
        if kind == "assortment":
            found += _conflicting_prices(reader, frame)
        if kind == "offers":
            faults = output_faults(frame)
            found += [reader.problem(frame[LINE][row], "verdict", fault) for row, fault in faults]
            frame = _without_our_decisions(frame)
        if "products" in tables:
            known = tables["products"][1]["product_id"]
            for column in _PRODUCT_REFERENCES.get(kind, []):
                found += _unknown_ids(reader, frame, column, known, "products")
            for row, fault in (
                verdict_faults(frame, tables["products"][1]) if kind == "offers" else ()
            ):
                found.append(reader.problem(frame[LINE][row], "verdict", fault))
        if kind == "requests" and "assortment" in tables:
            known = tables["assortment"][1]["retailer_id"]
            found += _unknown_ids(reader, frame, "retailer_id", known, "assortment")

    return [
        problem
        for found in problems.values()
        for problem in sorted(found, key=lambda problem: problem.line or 0)
    ]


def _without_our_decisions(offers: pl.DataFrame) -> pl.DataFrame:
    """They are no labels, so it does no harm if their products have gone."""
    if "verdict" not in offers.columns:
        return offers
    ours = is_output(offers)
    judged = offers.filter(~ours | offers["verdict"].is_not_null())
    return judged.drop("product_id", strict=False) if ours.all() else judged


def _listings(frame: pl.DataFrame) -> pl.DataFrame:
    """Each distinct row. An offer may have one for each of several candidates."""
    if "candidate_id" in frame.columns and "offer_id" in frame.columns:
        frame = frame.select("offer_id", "title", "merchant_id", "sku", LINE)
    return without_repeats(frame)


def _damaged_gtins(reader: TableReader, frame: pl.DataFrame) -> Iterator[Problem]:
    from recsys.facts.identifiers import gtin_problem

    for line, gtin in frame.select(LINE, "gtin").drop_nulls().iter_rows():
        if fault := gtin_problem(gtin):
            yield reader.problem(line, "gtin", f"{quoted(gtin)}: {fault}")


def _empty_cells(reader: TableReader, frame: pl.DataFrame, column: str) -> Iterator[Problem]:
    # A missing name was reported while reading. Only an empty one gets this far.
    empty = pl.col(column) == "" if column == "name" else pl.col(column).is_null()
    for line in frame.filter(empty)[LINE]:
        yield reader.problem(line, column, "the cell is empty.")


def _conflicting_prices(reader: TableReader, frame: pl.DataFrame) -> Iterator[Problem]:
    listed = frame.drop_nulls(["retailer_id", "product_id", "price"])
    first = pl.col("price").first().over("retailer_id", "product_id").alias("first")
    rows = listed.select(LINE, "price", first).filter(pl.col("price") != pl.col("first"))
    for line, price, earlier in rows.iter_rows():
        message = f"{price} differs from {earlier}, this retailer's earlier price for the product."
        yield reader.problem(line, "price", message)


def _unknown_ids(
    reader: TableReader, frame: pl.DataFrame, column: str, known: pl.Series, table: str
) -> Iterator[Problem]:
    if column not in frame.columns:
        return
    ids = frame.select(LINE, column)
    if ids.schema[column] == pl.List:
        ids = ids.explode(column)
    unknown = ids.drop_nulls().filter(~pl.col(column).is_in(known.drop_nulls().implode()))
    for line, value in unknown.iter_rows():
        hint = " Was it saved as a decimal number?" if value.endswith(".0") else ""
        yield reader.problem(line, column, f"{quoted(value)} is not in the {table} table.{hint}")
