"""What an evaluation found."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from recsys.errors import RecsysError
from recsys.evaluation.differences import Difference, differences
from recsys.evaluation.exam import SLICES
from recsys.evaluation.figures import Marks, measured
from recsys.evaluation.marking import Marked

Figures = dict[str, float]  # by name; one that is undefined is left out
_ENOUGH_TO_COMPARE = 100  # cases


@dataclass
class Slice:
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
    comparison: dict[str, Difference]  # with the other model, if one was given
    notes: list[str]
    marked: Marked = field(repr=False)
    other: Marked | None = field(repr=False)

    @classmethod
    def of(cls, marked: Marked, other: Marked | None) -> "Result":
        exam, notes, comparison = marked.exam, list(marked.notes), {}

        def figures(system: str, marks: Marks) -> Figures:
            found = measured(marks, exam.figures) | exam.whole_figures(system)
            return {name: found[name] for name in exam.figures if name in found}

        if other is not None:
            # Both are held to this model's target, or the figure would mean two things.
            theirs = Marks(other.marks.columns, exam.target_precision)
            comparison = differences(marked.marks, theirs, exam.figures, exam.seed)
            notes += [f"The other bundle: {note}" for note in other.notes if note not in notes]
            shared = np.isin(marked.marks["case"], theirs["case"]).sum()
            if shared < _ENOUGH_TO_COMPARE:
                notes.append("With so few cases, the comparison's intervals may be too narrow.")
            if shared < len(marked.marks):
                notes.append(f"The comparison is on the {shared:,} cases that both can answer.")
        baselines = {name: figures(name, marks) for name, marks in marked.baselines.items()}
        own = figures("", marked.marks)
        slices = _slices(marked)
        return cls(len(marked.marks), own, baselines, slices, comparison, notes, marked, other)

    def as_dict(self) -> dict[str, Any]:
        compared = {name: asdict(each) for name, each in self.comparison.items()}
        return {
            "cases": self.cases,
            "figures": self.figures,
            "baselines": self.baselines,
            "slices": {name: asdict(each) for name, each in self.slices.items()},
            **({} if self.other is None else {"comparison": compared}),
            "notes": self.notes,
        }


class Evaluation(dict[str, Result]):
    """The result of each pipeline that was evaluated, by its name."""

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `recsys evaluate --json` prints it."""
        return {pipeline: result.as_dict() for pipeline, result in self.items()}

    def write_report(self, path: str | Path, about: Mapping[str, object] | None = None) -> None:
        """Write one self-contained HTML page, with `about` at its top. It needs the train extra."""
        check_report(Path(path))
        from recsys.evaluation.report import page_of

        page = page_of(self, about or {})
        try:
            Path(path).write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise RecsysError(f"cannot write {path}: {error.strerror}") from None


def check_report(path: Path) -> None:
    """Refuse a report that could not be written, before the work for it is done."""
    if not (find_spec("matplotlib") and find_spec("jinja2")):
        raise RecsysError("a report needs the train extra: pip install 'recsys-sidecar[train]'")
    if path.suffix.lower() not in (".html", ".htm"):
        raise RecsysError(f"cannot write {path}: the name of a report ends in .html")
    if not path.parent.is_dir():
        raise RecsysError(f"cannot write {path}: there is no folder {path.parent}")


def _slices(marked: Marked) -> dict[str, Slice]:
    exam = marked.exam

    def part(marks: Marks, name: str) -> Marks:
        if name == "unseen":
            return marks.take(~marks["remembered"])
        return marks.take(marks["slice"] == SLICES.index(name))

    wanted = dict.fromkeys(SLICES, exam.slice_figures) if exam.sliced else {}
    if np.any(marked.marks.columns.get("remembered", False)):
        wanted["unseen"] = exam.figures
    slices = {}
    for name, figures in wanted.items():
        if len(own := part(marked.marks, name)):
            others = marked.baselines.items()
            baselines = {each: measured(part(marks, name), figures) for each, marks in others}
            slices[name] = Slice(len(own), measured(own, figures), baselines)
    return slices
