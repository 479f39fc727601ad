"""From a model and labelled tables to an evaluation."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from recsys.errors import ConfigError, NotTrainedError, RecsysError, RequestError
from recsys.evaluation.evaluator import Evaluator
from recsys.evaluation.matching import MatchingEvaluator
from recsys.evaluation.measurement import measure
from recsys.evaluation.replacement import ReplacementEvaluator
from recsys.evaluation.results import Result
from recsys.evaluation.selection import SelectionEvaluator
from recsys.model import Model
from recsys.tables import TableSource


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


def evaluate(
    model: Model,
    *,
    offers: TableSource | None = None,
    impressions: TableSource | None = None,
    sets: TableSource | None = None,
    compare: Model | None = None,
    columns: Mapping[str, Mapping[str, str]] | None = None,
    seed: int = 0,
) -> Evaluation:
    """Measure each pipeline whose table is given. The tables are those that `train` takes.

    `compare` is a second model, which answers the same questions. `seed` picks the item to hold out
    of each set, and the resamples behind confidence intervals.
    """
    given: list[tuple[type[Evaluator], TableSource | None]]
    given = [
        (MatchingEvaluator, offers),
        (ReplacementEvaluator, impressions),
        (SelectionEvaluator, sets),
    ]
    tables = {kind: source for kind, source in given if source is not None}
    if not tables:
        raise ConfigError("name a labelled table to evaluate on: offers, impressions or sets")
    if not 0 <= seed < 1 << 63:
        raise RequestError("seed", "must be a whole number from 0 to 2**63 - 1")
    for kind in tables:
        for which, each in {"this": model, "the other": compare}.items():
            if each is not None and kind.pipeline not in each.tasks:
                problem = f"{which} bundle has no {kind.pipeline}, only {' and '.join(each.tasks)}"
                raise NotTrainedError(f"cannot evaluate on {kind.table}: {problem}")

    evaluation = Evaluation()
    with threadpool_limits(1):  # batches use every core already
        for kind, source in tables.items():
            names = (columns or {}).get(kind.table)
            own = measure(kind(model, seed), source, names)
            other = None if compare is None else measure(kind(compare, seed), source, names)
            evaluation[kind.pipeline] = Result.of(own, other)
    return evaluation
