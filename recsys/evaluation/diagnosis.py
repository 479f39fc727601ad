"""A closer look at each stage of a pipeline, on a sample of the questions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import process_time

import numpy as np

from recsys.compute.progress import track
from recsys.engine.batches import Features
from recsys.engine.fusion import fuse
from recsys.evaluation.evaluator import AnsweredBatch, Evaluator
from recsys.evaluation.figures import mean
from recsys.evaluation.measurement import Measurement

_MOST_CANDIDATES = 100_000  # over all the sample's questions


@dataclass
class Diagnosis:
    """What each plugin finds, adds and costs."""

    questions: int
    recall: dict[str, float]  # by retriever: the share of wanted products that it proposes
    sole_recall: dict[str, float]  # those that no other retriever proposes
    scorer_importance: dict[str, float]  # the metric lost when its features are shuffled
    feature_importance: dict[str, float]
    seconds: dict[tuple[str, str], float]  # of CPU for one question, by stage and plugin


def diagnose(measurement: Measurement) -> Diagnosis:
    evaluator = measurement.evaluator
    sample = measurement.sample.head(_MOST_CANDIDATES // evaluator.engine.settings.candidates)
    batches: list[AnsweredBatch] = []
    for batch in sample.iter_slices(evaluator.batch_size):
        with evaluator.model.lock:
            batches += _first_answers(evaluator.answer(batch))
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    found = defaultdict(list)
    for answered in batches:
        with evaluator.model.lock:
            for label, ranks in _replay(evaluator, answered, seconds).items():
                found[label].append(np.isfinite(ranks[~np.isnan(ranks)]))
    proposed = {
        label: np.concatenate(parts) for label, parts in found.items() if sum(map(len, parts))
    }
    sole = np.sum(list(proposed.values()), axis=0) == 1
    questions = sum(len(answered.queries) for answered in batches)

    names = evaluator.engine.feature_names
    scorers = defaultdict(list)
    for column, name in enumerate(names):
        scorers[name.partition(".")[0]].append(column)
    return Diagnosis(
        questions,
        {label: mean(hits) for label, hits in proposed.items()},
        {label: mean(hits & sole) for label, hits in proposed.items()},
        _importance(evaluator, batches, scorers),
        _importance(evaluator, batches, {name: [column] for column, name in enumerate(names)}),
        {step: total / questions for step, total in seconds.items()},
    )


def _first_answers(batches: Iterator[AnsweredBatch]) -> Iterator[AnsweredBatch]:
    """A question that is asked again, to fill a short list, must not count twice."""
    seen: set[int] = set()
    for answered in batches:
        if answered.cases["question"][0] not in seen:
            seen.update(answered.cases["question"])
            yield answered


def _replay(
    evaluator: Evaluator, answered: AnsweredBatch, seconds: dict[tuple[str, str], float]
) -> dict[str, np.ndarray]:
    """Time each plugin, and return the wanted products' ranks in each retriever's list."""
    engine, (candidates, features, *_) = evaluator.engine, answered.ranking
    queries = replace(answered.queries)  # a copy has none of the work that the stages kept

    @contextmanager
    def timing(stage: str, label: str) -> Iterator[None]:
        started = process_time()
        yield
        seconds[stage, label] += process_time() - started

    proposals = {}
    for retriever in engine.retrievers:
        with timing("retrieve", retriever.label):
            proposals[retriever.label] = engine.retrieve(
                retriever, queries, engine.settings.candidates, []
            )
    with timing("retrieve", "union"):
        union = fuse(queries, list(proposals.values()))
    keep = np.ones(len(union.items), bool)
    for rule in engine.filters:
        with timing("filter", rule.label):
            keep &= engine.passes(rule, queries, union)
    if engine.pruner:
        with timing("filter", engine.pruner.label):
            engine.call(engine.pruner, engine.pruner.score, queries, union.where(keep))
    for scorer in engine.scorers:
        if scorer.label not in engine.settings.optional or not answered.ranking.fallback:
            with timing("score", scorer.label):
                engine.call(scorer, scorer.score, queries, candidates)
    with timing("ensemble", engine.ensembler.label):
        engine.predict(candidates, features)
    return {label: answered.ranks(listed) for label, listed in proposals.items()}


def _importance(
    evaluator: Evaluator, batches: list[AnsweredBatch], groups: dict[str, list[int]]
) -> dict[str, float]:
    """Shuffle each group of feature columns among a batch's candidates. The weightiest first."""
    random, lost, cases = np.random.default_rng(evaluator.seed), Counter[str](), 0
    for answered in track(batches, f"Shuffling {evaluator.pipeline} features"):
        candidates, (names, values), probabilities, _ = answered.ranking
        metrics, shuffled = evaluator.case_metrics(answered, probabilities), values.copy()
        cases += len(metrics)
        order = random.permutation(len(values))
        for name, columns in groups.items():
            shuffled[:, columns] = values[:, columns][order]
            with evaluator.model.lock:
                changed = evaluator.engine.predict(candidates, Features(names, shuffled))
            lost[name] += metrics.sum() - evaluator.case_metrics(answered, changed).sum()
            shuffled[:, columns] = values[:, columns]
    return {name: float(total / cases) for name, total in lost.most_common() if cases}
