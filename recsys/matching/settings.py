"""The settings of the matching pipeline."""

import re

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from recsys.engine.settings import Options, PipelineSettings


class Rule(Options):
    """A merchant's offers with this SKU, or with this pattern in their title, are one product."""

    merchant_id: str | None = None  # None stands for every merchant
    sku: str | None = None
    pattern: str | None = None  # a regular expression, in which case does not count
    product_id: str  # empty for "no product"

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _names_offers(self) -> "Rule":
        if bool(self.sku) == bool(self.pattern):
            raise ValueError("a rule needs either a sku or a pattern")
        return self


class MatchingSettings(PipelineSettings):
    """The `[matching]` table of a config."""

    precision: float = Field(0.95, ge=0.5, lt=1)  # of the matches made by text
    confidence: float = Field(0.95, ge=0.5, lt=1)  # that the precision is reached
    review_above: float = Field(0.1, ge=0, le=1)  # a likelier candidate is never no match
    no_match_above: float = Field(0.8, ge=0, le=1)  # the chance that the catalog lacks the product
    rules: list[Rule] = []
    # Features that overrule the probability when positive, each with its reason. "" turns one off.
    proofs: dict[str, str] = {}  # settle a match, the first one first
    vetoes: dict[str, str] = {}  # send a match to review
    doubted_proofs: list[str] = []  # lapse if labels show them to be imprecise
    weak_vetoes: list[str] = []  # in grouping, other offers may outweigh these
    firm_vetoes: list[str] = []  # never give way, whatever labels show
    folds: int = Field(10, ge=1, le=20)  # each gives examples from plugins fitted on the rest
    most_examples: int = Field(60_000, ge=100)
    new_share: float = Field(0.5, ge=0, le=1)  # of products, whose known offers a fold hides
    none_share: float = Field(0.2, ge=0, lt=1)  # of examples, that are made to have no product
    self_training: int = Field(1, ge=0, le=5)  # rounds, on confident matches of unlabelled offers
    made_up_offers: NonNegativeInt = 8000  # synthetic ones, for when labels are few
