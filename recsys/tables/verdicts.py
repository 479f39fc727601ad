"""The `verdict` column of a table of offers: what a person says of each row's `candidate_id`."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from recsys.errors import TableError
from recsys.tables.outputs import is_output, output_faults
from recsys.tables.problems import quoted, refuse
from recsys.tables.reader import LINE, TableReader
from recsys.tables.schema import TableSource

YES, NO, NONE = "yes", "no", "none"
_OTHER = "other"  # the verdict names the right product
_MEANING = "A verdict is yes, no, none, or the right product's id or name."
_DECIDED = ["product_id", "decision", "reason", "reason_code"]  # by us, where there are verdicts
_PLAIN = "plain label"  # marks the rows of a table without verdicts, among those of others


def read_labels(sources: Sequence[TableSource], columns: Mapping[str, str] | None) -> pl.DataFrame:
    """Several tables of offers as one, in order. Our own decisions are refused as labels."""
    tables = []
    for source in sources:
        reader = TableReader(source, "offers", columns)
        table = pl.concat(reader.frames(), rechunk=True)
        for row, fault in output_faults(table):
            refuse(reader.problem(table[LINE][row], "verdict", fault))
        if not {"product_id", "verdict"} & set(table.columns) and len(table):
            raise TableError("offers: training needs the column 'product_id' or 'verdict'")
        tables.append(table.drop(LINE))
    if any("verdict" in table.columns for table in tables):
        plain = pl.lit(True).alias(_PLAIN)
        tables = [
            each if "verdict" in each.columns else each.with_columns(plain) for each in tables
        ]
    return pl.concat(tables, how="diagonal_relaxed")


def verdict_faults(offers: pl.DataFrame, products: pl.DataFrame) -> Iterator[tuple[int, str]]:
    """The position of each row whose verdict cannot be read, and why."""
    if "verdict" not in offers.columns:
        return
    read = _read(offers, products).with_row_index()
    is_on_nothing = pl.col("word").is_in([YES, NO]) & pl.col("candidate_id").is_null()
    names_nothing = (pl.col("word") == _OTHER) & pl.col("named").is_null()
    for row in read.filter(is_on_nothing | names_nothing).iter_rows(named=True):
        if row["word"] != _OTHER:
            fault = "needs a candidate_id in its row."
        elif row["namesakes"]:
            fault = f"is the name of {row['namesakes']} products. Give the right one's id."
        else:
            fault = f"is not in the products table. {_MEANING}"
        yield row["index"], f"{quoted(row['verdict'])} {fault}"


def with_verdicts_as_labels(offers: pl.DataFrame, products: pl.DataFrame) -> pl.DataFrame:
    """Verdicts in terms of `product_id` and `decision`, with `verdict` left on pairs alone.

    A row without one is left for review. One that names another product becomes two, of which the
    first rejects the candidate. Rows from a sidecar's journal are labels already.
    """
    if "verdict" not in offers.columns:
        return offers
    for position, fault in verdict_faults(offers, products):
        raise TableError(f"offers: the verdict on offer {offers['offer_id'][position]!r}: {fault}")
    missing = {*_DECIDED, "candidate_id"} - set(offers.columns)
    offers = offers.with_columns(pl.lit(None, pl.String).alias(name) for name in sorted(missing))
    word, named, candidate = pl.col("word"), pl.col("named"), pl.col("candidate_id")
    read = _read(offers, products).with_row_index()
    corrected = read.filter((word == _OTHER) & (named != candidate)).with_columns(word=pl.lit(NO))
    read = pl.concat([corrected, read]).sort("index", maintain_order=True)
    labels = read.select(
        product_id=pl.when(word == YES).then(candidate).when(word == _OTHER).then(named),
        decision=pl.when(word == NO)
        .then(pl.lit("rejected"))
        .when(word.is_null())
        .then(pl.lit("review")),
        reason=pl.lit(None, pl.String),
        reason_code=pl.lit(None, pl.String),
        verdict=pl.when(word.is_in([YES, NO])).then(word),
    )
    offers = offers[read["index"]]
    event, plain = (
        pl.col(name).is_not_null() if name in offers.columns else pl.lit(False)
        for name in ("journal_id", _PLAIN)
    )
    is_label = plain | (event & pl.lit(~is_output(offers)))
    return offers.with_columns(
        labels["verdict"],
        *(pl.when(is_label).then(name).otherwise(labels[name]).alias(name) for name in _DECIDED),
    ).drop(_PLAIN, strict=False)


def with_unlabelled(offers: pl.DataFrame | None, unlabelled: pl.DataFrame) -> pl.DataFrame:
    """One table, in which the unlabelled offers are left for review, whatever their columns say."""
    unlabelled = unlabelled.drop(*_DECIDED, "verdict", "candidate_id", strict=False)
    unlabelled = unlabelled.with_columns(decision=pl.lit("review"))
    if offers is None:
        return unlabelled.with_columns(product_id=pl.lit(None, pl.String))
    return pl.concat([unlabelled, offers], how="diagonal_relaxed")


def _read(offers: pl.DataFrame, products: pl.DataFrame) -> pl.DataFrame:
    """Each row's kind of verdict, as `word`, and the product that it names, if one."""
    verdict = pl.col("verdict")
    word = verdict.str.to_lowercase()
    bracketed = verdict.str.extract(r"^.* \[(.+)\]$")  # as a review sheet shows its runners-up
    by_name = products.group_by(spelling=_spelling("name")).agg(
        pl.col("product_id").first(), namesakes=pl.col("product_id").n_unique()
    )
    candidates = pl.col("candidate_id") if "candidate_id" in offers.columns else pl.lit(None)
    rows = offers.select(verdict, candidate_id=candidates.cast(pl.String))
    rows = rows.with_columns(spelling=_spelling("verdict"))
    return rows.join(by_name, on="spelling", how="left", maintain_order="left").select(
        "verdict",
        "candidate_id",
        "namesakes",
        word=pl.when(word.is_null() | word.is_in([YES, NO, NONE]))
        .then(word)
        .otherwise(pl.lit(_OTHER)),
        named=pl.when(verdict.is_in(products["product_id"].implode()))
        .then(verdict)
        .when(pl.col("namesakes") == 1)
        .then("product_id")
        .when(bracketed.is_in(products["product_id"].implode()))
        .then(bracketed),
    )


def _spelling(column: str) -> pl.Expr:
    return pl.col(column).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
