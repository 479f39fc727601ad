"""The HTML page: which charts and summaries each pipeline gets."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from threadpoolctl import threadpool_limits

from recsys.evaluation import charts, summaries
from recsys.evaluation.diagnosis import diagnose
from recsys.evaluation.evaluator import SLICES
from recsys.evaluation.figures import FIGURES, Outcomes
from recsys.evaluation.results import Result, Slice

_SHOWN_FEATURES = 12
_HEADLINES = {
    "matching": ("f1", "recall_at_target", "precision", "recall"),
    "replacement": ("mrr_at_10", "hit_at_5", "auc", "calibration_error"),
    "selection": ("hit_at_10", "mrr_at_10", "mean_percentile_rank", "log_likelihood"),
}
_PREDICTIONS = {
    "matching": "each offer's best candidate",
    "replacement": "each substitute that was shown",
    "selection": "each set's first suggestion",
}


class Chart(NamedTuple):
    """One drawing on the page, with its words."""

    title: str
    caption: str
    svg: str  # the only text that the template does not escape; matplotlib has done so


def page_of(evaluation: Mapping[str, Result], about: Mapping[str, object]) -> str:
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    with charts.chart_style(), threadpool_limits(1):
        sections = [_section(pipeline, result) for pipeline, result in evaluation.items()]
    first = next(iter(evaluation.values()))
    runs = {"bundle": first.measurement, "other": first.other}
    models = {name: run.evaluator.model for name, run in runs.items() if run}
    return environment.from_string(source).render(sections=sections, models=models, about=about)


def _section(pipeline: str, result: Result) -> dict[str, Any]:
    compared = [
        (summaries.title_of(name, result), each, summaries.verdict(name, each))
        for name, each in result.comparison.items()
        if name != "log_likelihood"  # its scale would flatten the others
    ]
    return {
        "pipeline": pipeline,
        "result": result,
        "cards": [_card(name, result) for name in _HEADLINES[pipeline] if name in result.figures],
        "headline": summaries.headline(result),
        "slices": summaries.by_slice(result),
        "breakdowns": summaries.breakdowns(result),
        "comparison": summaries.comparison(result),
        "intervals": charts.intervals(compared) if compared else "",
        "quality": list(_quality(pipeline, result)),
        "stages": list(_stages(result)),
        "mistakes": summaries.mistakes(result),
    }


def _card(name: str, result: Result) -> dict[str, Any]:
    rivals = {each: figures[name] for each, figures in result.baselines.items() if name in figures}
    return {
        "title": summaries.title_of(name, result),
        "value": result.figures[name],
        "rivals": rivals,
        "lower_is_better": FIGURES[name].lower_is_better,
    }


def _quality(pipeline: str, result: Result) -> Iterator[Chart]:
    evaluator, own, predictions = (
        result.measurement.evaluator,
        result.measurement.outcomes,
        _PREDICTIONS[pipeline],
    )
    systems: dict[str, Outcomes] = {"bundle": own}
    if result.other:
        systems["other"] = result.other.outcomes
    systems |= result.measurement.baselines
    if own.wanted.any() and (own.are_mixed or pipeline != "replacement"):
        target = evaluator.target_precision if "recall_at_target" in evaluator.figures else None
        caption = f"Of {predictions}, as the threshold on its probability falls."
        if target:
            caption += " The matches made also obey proofs and vetoes."
        drawn = charts.precision_recall(systems, evaluator.thresholds(), target)
        yield Chart("Precision against recall", caption, drawn)
    if own.are_mixed:
        caption = f"Of {predictions}, in ten bins. Larger dots have more cases."
        yield Chart("Calibration", caption, charts.reliability(systems))
    if "hit_at_10" in result.figures:
        caption = "How often the wanted product is in a list of each length."
        yield Chart("Hits", caption, charts.hits(systems))
    name = evaluator.slice_figures[0]
    if slices := _labelled_slices(result, name):
        values = {"bundle": {each: part.figures[name] for each, part in slices.items()}}
        for baseline in result.baselines:
            values[baseline] = {
                each: part.baselines[baseline][name] for each, part in slices.items()
            }
        caption = "The head had half of the training labels, the tail the rest, and cold had none."
        yield Chart("Head, tail and cold", caption, charts.slices(values, FIGURES[name].title))


def _labelled_slices(result: Result, figure: str) -> dict[str, Slice]:
    parts = ((name, result.slices[name]) for name in SLICES if name in result.slices)
    return {f"{name}\nn = {part.cases:,}": part for name, part in parts if figure in part.figures}


def _stages(result: Result) -> Iterator[Chart]:
    evaluator, found = result.measurement.evaluator, diagnose(result.measurement)
    sample = f"On a sample of {found.questions:,} queries."
    if found.recall:
        caption = f"Before filters and the cap. In brackets: found by no other. {sample}"
        yield Chart(
            "Recall by retriever", caption, charts.retrievers(found.recall, found.sole_recall)
        )
    if weight := getattr(evaluator.engine.ensembler, "weight", None):
        caption = "The network gives the rest of the score, or all of it for a pair with no rate."
        yield Chart("The blend's weight against attempts", caption, charts.blend(weight))
    if found.scorer_importance:
        caption = f"What is lost when all of a scorer's features are shuffled. {sample}"
        drawn = charts.importance(found.scorer_importance, evaluator.metric_name)
        yield Chart("Scorer importance", caption, drawn)
        strongest = dict(islice(found.feature_importance.items(), _SHOWN_FEATURES))
        caption = "The same for single features. Those that repeat each other each seem small."
        yield Chart(
            "Feature importance", caption, charts.importance(strongest, evaluator.metric_name)
        )
    if found.seconds:
        caption = f"In batches, on this machine. Shared work counts for its first user. {sample}"
        yield Chart("Time per stage", caption, charts.stages(found.seconds))
