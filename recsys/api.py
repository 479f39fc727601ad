"""Everything that a plugin needs, in one import."""

from recsys.arrays import Ragged, grown, offsets_of, put, row_of
from recsys.catalog import Catalog
from recsys.engine.batches import Candidates, Examples, Features, History, Objective, Queries
from recsys.engine.settings import Options
from recsys.kernels import best_positions, kernel, scratch
from recsys.networks import Network
from recsys.plugins.hooks import hookimpl
from recsys.plugins.kinds import Encoder, Ensembler, Filter, Plugin, Pooler, Retriever, Scorer
from recsys.progress import track
from recsys.stock import Shelf

__all__ = [
    "Candidates",
    "Catalog",
    "Encoder",
    "Ensembler",
    "Examples",
    "Features",
    "Filter",
    "History",
    "Network",
    "Objective",
    "Options",
    "Plugin",
    "Pooler",
    "Queries",
    "Ragged",
    "Retriever",
    "Scorer",
    "Shelf",
    "best_positions",
    "grown",
    "hookimpl",
    "kernel",
    "offsets_of",
    "put",
    "row_of",
    "scratch",
    "track",
]
