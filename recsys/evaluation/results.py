"""What an evaluation found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from recsys.evaluation.differences import Difference, differences
from recsys.evaluation.evaluator import SLICES
from recsys.evaluation.figures import Outcomes, measured
from recsys.evaluation.measurement import Measurement

Figures = dict[str, float]  # by name; one that is undefined is left out
_ENOUGH_TO_COMPARE = 100  # cases


@dataclass
class Slice:
    """The figures of some of the cases."""

    cases: int
    figures: Figures
    baselines: dict[str, Figures]


@dataclass
class Result:
    """One pipeline's figures."""

    cases: int
    figures: Figures
    baselines: dict[str, Figures]
    slices: dict[str, Slice]
    slices_by: dict[str, dict[str, Slice]]  # such as by merchant, the largest first
    comparison: dict[str, Difference]  # with the other model, if one was given
    notes: list[str]
    measurement: Measurement = field(repr=False)
    other: Measurement | None = field(repr=False)

    @classmethod
    def of(cls, measurement: Measurement, other: Measurement | None) -> "Result":
        """Compute the figures, and the differences from another model's if it is given."""
        evaluator, notes, comparison = measurement.evaluator, list(measurement.notes), {}

        def figures(system: str, outcomes: Outcomes) -> Figures:
            found = measured(outcomes, evaluator.figures) | evaluator.whole_figures(system)
            return {name: found[name] for name in evaluator.figures if name in found}

        if other is not None:
            # Both are held to this model's target, or the figure would mean two things.
            theirs = Outcomes(other.outcomes.columns, evaluator.target_precision)
            comparison = differences(
                measurement.outcomes, theirs, evaluator.figures, evaluator.seed
            )
            notes += [f"The other bundle: {note}" for note in other.notes if note not in notes]
            shared = np.isin(measurement.outcomes["case"], theirs["case"]).sum()
            if shared < _ENOUGH_TO_COMPARE:
                notes.append("With so few cases, the comparison's intervals may be too narrow.")
            if shared < len(measurement.outcomes):
                notes.append(f"The comparison is on the {shared:,} cases that both can answer.")
        baselines = {
            name: figures(name, outcomes) for name, outcomes in measurement.baselines.items()
        }
        own = figures("", measurement.outcomes)
        slices = _slices(measurement), _breakdowns(measurement)
        return cls(
            len(measurement.outcomes),
            own,
            baselines,
            *slices,
            comparison,
            notes,
            measurement,
            other,
        )

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        compared = {name: asdict(each) for name, each in self.comparison.items()}
        return {
            "cases": self.cases,
            "figures": self.figures,
            "baselines": self.baselines,
            "slices": {name: asdict(each) for name, each in self.slices.items()},
            "slices_by": {
                by: {name: asdict(each) for name, each in slices.items()}
                for by, slices in self.slices_by.items()
            },
            **({} if self.other is None else {"comparison": compared}),
            "notes": self.notes,
        }


def _slices(measurement: Measurement) -> dict[str, Slice]:
    evaluator = measurement.evaluator
    found = _sliced(measurement, "slice", dict(enumerate(SLICES)), evaluator.slice_figures)
    if np.any(measurement.outcomes.columns.get("remembered", False)):
        found |= _sliced(measurement, "remembered", {False: "unseen"}, evaluator.figures)
    return found


def _breakdowns(measurement: Measurement) -> dict[str, dict[str, Slice]]:
    found = {}
    for by, names in measurement.breakdowns.items():
        if len(names) > 1:
            figures = measurement.evaluator.slice_figures
            slices = _sliced(measurement, by, dict(enumerate(names)), figures)
            found[by] = dict(sorted(slices.items(), key=lambda each: -each[1].cases))
    return found


def _sliced(
    measurement: Measurement, column: str, names: Mapping[int, str], figures: Sequence[str]
) -> dict[str, Slice]:
    """A slice for each value of a column that has a name and some cases."""
    own = measurement.outcomes.split(column)
    baselines = {name: each.split(column) for name, each in measurement.baselines.items()}
    return {
        name: Slice(
            len(own[value]),
            measured(own[value], figures),
            {each: measured(parts[value], figures) for each, parts in baselines.items()},
        )
        for value, name in names.items()
        if value in own
    }
