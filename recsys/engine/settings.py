"""The settings that every pipeline has."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat


class Options(BaseModel):
    """Base of all validated settings. A misspelt name is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PipelineSettings(Options):
    """Which plugins make up a pipeline. Each pipeline adds settings of its own in a subclass."""

    retrievers: list[str] = Field(min_length=1)
    filters: list[str] = []
    scorers: list[str] = Field(min_length=1)
    ensembler: str
    candidates: int = Field(ge=1, le=10_000)  # the cap on those scored for each query
    shares: dict[str, PositiveFloat] = {}  # how many a retriever proposes, as a share of the cap
    pruner: str | None = None  # a scorer whose first feature decides who stays under the cap
    optional: list[str] = []  # retrievers and scorers whose failure only degrades the answer
    baselines: list[str] = []  # retrievers that `evaluate` compares the pipeline with
    options: dict[str, dict[str, Any]] = {}  # by plugin name
    seed: int = Field(0, ge=0)
