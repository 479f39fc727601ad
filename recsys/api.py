"""Everything that a plugin needs, in one import."""

from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged, grown, offsets_of, put, row_of
from recsys.compute.hash_table import KeyTable, combined, keys_of
from recsys.compute.kernels import best_positions, column_numbers, kernel, scratch
from recsys.compute.networks import Network
from recsys.compute.progress import track
from recsys.compute.threads import cores, in_parallel
from recsys.engine.batches import Candidates, Examples, Features, History, Objective, Queries
from recsys.engine.hooks import hookimpl
from recsys.engine.kinds import Encoder, Ensembler, Filter, Plugin, Pooler, Retriever, Scorer
from recsys.engine.settings import Options
from recsys.facts.identifiers import gtin_keys, mpn_key
from recsys.facts.normalise import POINT, SPACE, decoded, is_digit, label_code, normalise_all
from recsys.facts.quantities import AMOUNT, COUNT, DIMENSION, TOKEN, are_equal, compare_quantities
from recsys.facts.tokens import (
    END,
    HASH,
    NUMERIC,
    START,
    mixed,
    number_in,
    span_hash,
    split_tokens,
    terms_of,
    text_hashes,
    token_table,
    word_end,
)
from recsys.facts.units import BASE_UNITS, MASS, PACK, VOLUME
from recsys.matching.queries import OfferQueries
from recsys.replacement.amounts import size_ratio, units_for
from recsys.replacement.history import is_dated, recency
from recsys.replacement.queries import ReplacementQueries, party_codes
from recsys.replacement.settings import settings_of
from recsys.selection.history import SetHistory, SetQueries, expected_counts
from recsys.selection.likelihood import inventory_log_probabilities

__all__ = [
    "AMOUNT",
    "BASE_UNITS",
    "COUNT",
    "DIMENSION",
    "END",
    "HASH",
    "MASS",
    "NUMERIC",
    "PACK",
    "POINT",
    "SPACE",
    "START",
    "TOKEN",
    "VOLUME",
    "Candidates",
    "Catalog",
    "Encoder",
    "Ensembler",
    "Examples",
    "Features",
    "Filter",
    "History",
    "KeyTable",
    "Network",
    "Objective",
    "OfferQueries",
    "Options",
    "Plugin",
    "Pooler",
    "Queries",
    "Ragged",
    "ReadWriteLock",
    "ReplacementQueries",
    "Retriever",
    "Scorer",
    "SetHistory",
    "SetQueries",
    "Shelf",
    "are_equal",
    "best_positions",
    "column_numbers",
    "combined",
    "compare_quantities",
    "cores",
    "decoded",
    "expected_counts",
    "grown",
    "gtin_keys",
    "hookimpl",
    "in_parallel",
    "inventory_log_probabilities",
    "is_dated",
    "is_digit",
    "kernel",
    "keys_of",
    "label_code",
    "mixed",
    "mpn_key",
    "normalise_all",
    "number_in",
    "offsets_of",
    "party_codes",
    "put",
    "recency",
    "row_of",
    "scratch",
    "settings_of",
    "size_ratio",
    "span_hash",
    "split_tokens",
    "terms_of",
    "text_hashes",
    "token_table",
    "track",
    "units_for",
    "word_end",
]
