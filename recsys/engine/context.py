"""What a plugin can reach."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, TypeVar

from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Stock
from recsys.compute.hashing import NameCodes
from recsys.engine.settings import PipelineSettings

Kind = TypeVar("Kind")


@dataclass(kw_only=True)
class Context(ABC):
    """One pipeline's surroundings."""

    pipeline: str
    settings: PipelineSettings
    catalog: Catalog
    stock: Stock
    lock: ReadWriteLock
    names: NameCodes = field(default_factory=NameCodes)
    feature_names: tuple[str, ...] = ()  # the ensembler's inputs; set before it is built

    @abstractmethod
    def plugin(self, label: str, kind: type[Kind] | Any) -> Kind:
        """The plugin that the config calls `label`, built on first use and then shared.

        A label is a plugin's name, or any name whose options say `plugin = "NAME"`.
        """

    @abstractmethod
    def task(self, pipeline: str) -> Any:
        """A pipeline that is trained before this one, or None if the bundle lacks it."""
