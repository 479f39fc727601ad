"""From a model and labelled tables to an evaluation."""

from collections.abc import Mapping

from threadpoolctl import threadpool_limits

from recsys.errors import ConfigError, NotTrainedError, RequestError
from recsys.evaluation.evaluator import Evaluator
from recsys.evaluation.matching import MatchingEvaluator
from recsys.evaluation.measurement import measure
from recsys.evaluation.replacement import ReplacementEvaluator
from recsys.evaluation.results import Evaluation, Result
from recsys.evaluation.selection import SelectionEvaluator
from recsys.model import Model
from recsys.tables import TableSource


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
