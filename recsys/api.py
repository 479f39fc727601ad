"""Everything that a plugin needs, in one import."""

from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged, grown, offsets_of, put, row_of
from recsys.compute.hash_table import HashTable, MultiMap, slot_among, slot_of
from recsys.compute.hashing import NameCodes, key_of, keys_of
from recsys.compute.kernels import best_positions, column_numbers, kernel, scratch
from recsys.compute.networks import Network
from recsys.compute.progress import track
from recsys.compute.statistics import wilson_bound
from recsys.compute.threads import cores, in_parallel
from recsys.engine.batches import Candidates, Examples, Features, History, Objective, Queries
from recsys.engine.context import Context
from recsys.engine.hooks import hookimpl
from recsys.engine.kinds import Encoder, Ensembler, Filter, Plugin, Pooler, Retriever, Scorer
from recsys.engine.settings import Options
from recsys.engine.stored import State, StoredPipeline
from recsys.facts.alcohol import Alcohol
from recsys.facts.allergens import are_eaten
from recsys.facts.diets import DietFacts
from recsys.facts.identifiers import gtin_keys, mpn_key
from recsys.facts.normalise import POINT, SPACE, decoded, is_digit, label_code, normalise_all
from recsys.facts.quantities import (
    AMOUNT,
    COUNT,
    DIMENSION,
    SPAN,
    TOKEN,
    are_equal,
    compare_quantities,
    is_among,
    packs_of,
    pieces_of,
)
from recsys.facts.reader import FactReader, Facts
from recsys.facts.statements import (
    FACT,
    FIRST,
    IMPLIED,
    SOURCE,
    VALUE,
    WORDS,
    compare_facts,
    states,
    token_mask,
    tokens_stating,
)
from recsys.facts.substances import ALLERGENS, PORK, substance_mask, substance_names
from recsys.facts.tokens import (
    END,
    HASH,
    HASH_START,
    NUMERIC,
    START,
    hashed_byte,
    mixed,
    number_in,
    span_hash,
    split_tokens,
    terms_of,
    text_hashes,
    token_table,
    word_end,
)
from recsys.facts.traits import CODE, TRAIT, UNSTATED, TraitReader, compare_traits
from recsys.facts.units import BASE_UNITS, MASS, PACK, VOLUME
from recsys.matching.history import OfferHistory
from recsys.matching.queries import OfferQueries
from recsys.replacement.amounts import size_ratio, units_for
from recsys.replacement.history import ImpressionHistory
from recsys.replacement.queries import ReplacementQueries
from recsys.replacement.rules import Masks, Objection, Remarks, Rule
from recsys.replacement.settings import replacement_settings
from recsys.selection.baskets import BasketModel
from recsys.selection.history import SetHistory, expected_counts
from recsys.selection.likelihood import inventory_log_probabilities
from recsys.selection.queries import SetQueries

__all__ = [
    "ALLERGENS",
    "AMOUNT",
    "BASE_UNITS",
    "CODE",
    "COUNT",
    "DIMENSION",
    "END",
    "FACT",
    "FIRST",
    "HASH",
    "HASH_START",
    "IMPLIED",
    "MASS",
    "NUMERIC",
    "PACK",
    "POINT",
    "PORK",
    "SOURCE",
    "SPACE",
    "SPAN",
    "START",
    "TOKEN",
    "TRAIT",
    "UNSTATED",
    "VALUE",
    "VOLUME",
    "WORDS",
    "Alcohol",
    "BasketModel",
    "Candidates",
    "Catalog",
    "Context",
    "DietFacts",
    "Encoder",
    "Ensembler",
    "Examples",
    "FactReader",
    "Facts",
    "Features",
    "Filter",
    "HashTable",
    "History",
    "ImpressionHistory",
    "Masks",
    "MultiMap",
    "NameCodes",
    "Network",
    "Objection",
    "Objective",
    "OfferHistory",
    "OfferQueries",
    "Options",
    "Plugin",
    "Pooler",
    "Queries",
    "Ragged",
    "ReadWriteLock",
    "Remarks",
    "ReplacementQueries",
    "Retriever",
    "Rule",
    "Scorer",
    "SetHistory",
    "SetQueries",
    "Shelf",
    "State",
    "StoredPipeline",
    "TraitReader",
    "are_eaten",
    "are_equal",
    "best_positions",
    "column_numbers",
    "compare_facts",
    "compare_quantities",
    "compare_traits",
    "cores",
    "decoded",
    "expected_counts",
    "grown",
    "gtin_keys",
    "hashed_byte",
    "hookimpl",
    "in_parallel",
    "inventory_log_probabilities",
    "is_among",
    "is_digit",
    "kernel",
    "key_of",
    "keys_of",
    "label_code",
    "mixed",
    "mpn_key",
    "normalise_all",
    "number_in",
    "offsets_of",
    "packs_of",
    "pieces_of",
    "put",
    "replacement_settings",
    "row_of",
    "scratch",
    "size_ratio",
    "slot_among",
    "slot_of",
    "span_hash",
    "split_tokens",
    "states",
    "substance_mask",
    "substance_names",
    "terms_of",
    "text_hashes",
    "token_mask",
    "token_table",
    "tokens_stating",
    "track",
    "units_for",
    "wilson_bound",
    "word_end",
]
