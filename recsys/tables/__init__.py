"""Tables in and out: files as people save them become frames with one schema per kind."""

from recsys.tables.names import column_name
from recsys.tables.problems import Problem
from recsys.tables.reader import read_batches, read_table
from recsys.tables.schema import TableKind, TableSource
from recsys.tables.validation import validate
from recsys.tables.writer import TableWriter, write_table

__all__ = [
    "Problem",
    "TableKind",
    "TableSource",
    "TableWriter",
    "column_name",
    "read_batches",
    "read_table",
    "validate",
    "write_table",
]
