"""Without approvals to show otherwise, a substitute comes from the source's own department."""

import numpy as np

from recsys import api
from recsys.api import Candidates, ImpressionHistory, ReplacementQueries, Rule, kernel


class SameDepartment(Rule):
    """Keeps to the source's first category level, where it has one."""

    name = "same-department"
    pipelines = ("replacement",)
    is_hard = False
    saved = ("active",)

    class Options(api.Options):
        below_approvals: int | None = 150  # with this many it steps aside; None never does

    def setup(self) -> None:
        self.active = True

    def fit(self, history: ImpressionHistory) -> None:
        enough = self.options.below_approvals
        self.active = enough is None or history.all_approvals < enough

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        return _in_department(self.active, self.catalog.categories, queries.sources, *candidates)


@kernel
def _in_department(
    active: bool,
    categories: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    keep = np.ones(len(items), np.bool_)
    for query in range(len(sources) if active else 0):
        department = categories[sources[query], 0]
        for at in range(offsets[query], offsets[query + 1] if department else 0):
            keep[at] = categories[items[at], 0] == department
    return keep
