"""The settings of the replacement pipeline, beyond those that every pipeline has."""

from functools import cached_property
from typing import Self, cast

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from recsys.engine.context import Context
from recsys.engine.settings import PipelineSettings
from recsys.facts.diets import DEFAULT_IMPLICATIONS, DEFAULT_NEEDS, Diets


class ReplacementSettings(PipelineSettings):
    """The `[replacement]` table of a config."""

    safety_filters: list[str] = []  # filters that apply even where `filters` leaves them out
    must_stay: list[str] = []  # more facts, or columns of the products, that a substitute keeps
    min_probability: float = Field(0.8, ge=0, le=1)  # for "substitute", unless a request says
    needs: list[str] = list(DEFAULT_NEEDS)  # the dietary needs that a substitute must keep
    spellings: dict[str, list[str]] = {}  # more ways to write a need; a new name is a new need
    implications: dict[str, list[str]] = {
        need: list(implied) for need, implied in DEFAULT_IMPLICATIONS.items()
    }
    costs_more_above: float = Field(1.2, ge=1)  # as a multiple of what the order would have cost
    half_life_days: PositiveFloat = 120  # an event this old counts half
    least_unlabelled_score: float = Field(0.0, ge=0, lt=1)  # without impressions, less is filler
    least_later_score: float = Field(0.0, ge=0, lt=1)  # the same, after the first substitute
    # The largest share of the impressions that is held back to train the ensembler.
    held_back: float = Field(0.35, gt=0, lt=1)
    most_examples: PositiveInt = 20_000  # about how many approvals are held back, at most
    rivals: PositiveInt = 80  # unshown candidates that each pick is ranked against

    @model_validator(mode="after")
    def _with_safety_filters(self) -> Self:
        self.filters = list(dict.fromkeys([*self.filters, *self.safety_filters]))
        return self

    @cached_property
    def diets(self) -> Diets:
        """The reader of these needs."""
        names = dict.fromkeys([*self.needs, *self.spellings])
        return Diets({name: self.spellings.get(name, ()) for name in names}, self.implications)


def replacement_settings(context: Context) -> ReplacementSettings:
    """For plugins that serve only this pipeline."""
    return cast(ReplacementSettings, context.settings)
