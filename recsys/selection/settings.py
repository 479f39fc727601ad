"""Selection's own settings."""

from pydantic import Field, PositiveInt

from recsys.engine.settings import PipelineSettings


class SelectionSettings(PipelineSettings):
    """The `[selection]` table of a config."""

    likelihood: str  # the encoder whose softmax over the inventory scores whole sets
    preference: str | None = None  # a scorer whose first feature is the chance of being kept
    max_tilt: float = Field(3.0, ge=1)  # the most that the nudge multiplies or divides a weight by
    held_back: float = Field(0.1, gt=0, le=0.5)  # the share of sets that train the ensembler
    examples: PositiveInt = 30_000  # the most questions made from them
