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
from recsys.evaluation.exam import Exam, Round
from recsys.evaluation.figures import mean
from recsys.evaluation.marking import Marked

_MOST_CANDIDATES = 100_000  # over all the sample's questions


@dataclass
class Diagnosis:
    questions: int
    recall: dict[str, float]  # by retriever: the share of wanted products that it proposes
    sole_recall: dict[str, float]  # those that no other retriever proposes
    scorer_importance: dict[str, float]  # the merit lost when its features are shuffled
    feature_importance: dict[str, float]
    seconds: dict[tuple[str, str], float]  # of CPU for one question, by stage and plugin


def diagnose(marked: Marked) -> Diagnosis:
    exam = marked.exam
    sample = marked.sample.head(_MOST_CANDIDATES // exam.engine.settings.candidates)
    rounds: list[Round] = []
    for batch in sample.iter_slices(exam.batch_size):
        with exam.model.lock:
            rounds += _first_answers(exam.rounds(batch))
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    found = defaultdict(list)
    for answered in rounds:
        with exam.model.lock:
            for label, places in _replay(exam, answered, seconds).items():
                found[label].append(np.isfinite(places[~np.isnan(places)]))
    proposed = {
        label: np.concatenate(parts) for label, parts in found.items() if sum(map(len, parts))
    }
    sole = np.sum(list(proposed.values()), axis=0) == 1
    questions = sum(len(answered.queries) for answered in rounds)

    names = exam.engine.feature_names
    scorers = defaultdict(list)
    for column, name in enumerate(names):
        scorers[name.partition(".")[0]].append(column)
    return Diagnosis(
        questions,
        {label: mean(hits) for label, hits in proposed.items()},
        {label: mean(hits & sole) for label, hits in proposed.items()},
        _importance(exam, rounds, scorers),
        _importance(exam, rounds, {name: [column] for column, name in enumerate(names)}),
        {step: total / questions for step, total in seconds.items()},
    )


def _first_answers(rounds: Iterator[Round]) -> Iterator[Round]:
    """A question that is asked again, to fill a short list, must not count twice."""
    seen: set[int] = set()
    for answered in rounds:
        if answered.cases["question"][0] not in seen:
            seen.update(answered.cases["question"])
            yield answered


def _replay(
    exam: Exam, answered: Round, seconds: dict[tuple[str, str], float]
) -> dict[str, np.ndarray]:
    """Time each plugin, and return the wanted products' places in each retriever's list."""
    engine, (candidates, features, *_) = exam.engine, answered.ranking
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
    return {label: answered.places(listed) for label, listed in proposals.items()}


def _importance(exam: Exam, rounds: list[Round], groups: dict[str, list[int]]) -> dict[str, float]:
    """Shuffle each group of feature columns among a batch's candidates. The weightiest first."""
    random, lost, cases = np.random.default_rng(exam.seed), Counter[str](), 0
    for answered in track(rounds, f"Shuffling {exam.pipeline} features"):
        candidates, (names, values), probabilities, _ = answered.ranking
        merits, shuffled = exam.merits(answered, probabilities), values.copy()
        cases += len(merits)
        order = random.permutation(len(values))
        for name, columns in groups.items():
            shuffled[:, columns] = values[:, columns][order]
            with exam.model.lock:
                changed = exam.engine.predict(candidates, Features(names, shuffled))
            lost[name] += merits.sum() - exam.merits(answered, changed).sum()
            shuffled[:, columns] = values[:, columns]
    return {name: float(total / cases) for name, total in lost.most_common() if cases}
