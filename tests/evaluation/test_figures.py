from math import inf, log2, nan

import numpy as np
import pytest
from sklearn import metrics

from recsys.evaluation.differences import differences
from recsys.evaluation.evaluator import NONE, SLICES, slices_of
from recsys.evaluation.figures import FIGURES, Outcomes, measured
from recsys.evaluation.summaries import verdict


def outcomes_of(target=0.95, **columns):
    cases = np.arange(len(columns["rank"]))
    arrays = {name: np.array(values) for name, values in columns.items()}
    return Outcomes.of({"case": cases, "group": cases} | arrays, target)


def test_ranks_worked_by_hand():
    figures = measured(outcomes_of(rank=[1, 3, 10, 11, inf, nan]), FIGURES)
    assert figures == pytest.approx(
        {
            "top1": 1 / 5,
            "hit_at_1": 1 / 5,
            "hit_at_5": 2 / 5,
            "hit_at_10": 3 / 5,
            "mrr_at_10": (1 + 1 / 3 + 1 / 10) / 5,
            "ndcg_at_10": (1 + 1 / 2 + 1 / log2(11)) / 5,
            "candidate_recall": 4 / 5,
        }
    )


def test_decisions_worked_by_hand():
    scores = [0.25, 0.95, 0.85, 0.85, 0.65, 1.0]
    outcomes = outcomes_of(
        target=0.75,
        rank=[1, 1, 1, nan, 2, 1],
        right=[True, True, True, False, False, True],
        matched=[False, True, False, True, False, True],
        score=scores,
        probability=scores,
    )
    expected = {
        "f1": 2 * 4 / (6 + 5),
        "recall_at_target": 3 / 5,  # at 0.85, three of four are right
        "precision": 2 / 3,
        "recall": 2 / 5,
        "false_match_rate": 1,
        "calibration_error": (0.75 + 0.65 + 2 * 0.35 + 2 * 0.025) / 6,
    }
    assert measured(outcomes, expected) == pytest.approx(expected)


def test_a_threshold_cannot_part_equal_scores():
    outcomes = outcomes_of(rank=[1, nan], right=[True, False], score=[0.9, 0.9])
    assert measured(outcomes, ["recall_at_target", "auc"]) == {"recall_at_target": 0, "auc": 0.5}


@pytest.mark.parametrize("seed", range(5))
def test_threshold_figures_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    scores = random.random(300).round(1 + seed % 2)
    right = random.random(300) < scores
    outcomes = outcomes_of(0.8, rank=np.where(right, 1, nan), right=right, score=scores)
    precision, recall, _ = metrics.precision_recall_curve(right, scores)
    expected = {
        "auc": metrics.roc_auc_score(right, scores),
        "f1": (2 * precision * recall / (precision + recall).clip(1e-9)).max(),
        "recall_at_target": recall[precision >= 0.8].max(),
    }
    assert measured(outcomes, expected) == pytest.approx(expected)


def test_ndcg_agrees_with_scikit_learn():
    ranks = np.random.default_rng(0).integers(1, 21, size=50)
    relevant, scores = np.eye(20)[ranks - 1], np.tile(np.arange(20, 0, -1), (50, 1))
    found = measured(outcomes_of(rank=ranks.astype(float)), ["ndcg_at_10"])
    assert found == pytest.approx({"ndcg_at_10": metrics.ndcg_score(relevant, scores, k=10)})


def test_undefined_figures_are_left_out():
    sure = {"score": [0.9, 0.8], "probability": [0.9, 0.8]}
    approved = measured(outcomes_of(rank=[1.0, 2.0], right=[True, True], **sure), FIGURES)
    assert "mrr_at_10" in approved
    assert not {"auc", "calibration_error"} & set(approved)
    unmatchable = outcomes_of(rank=[nan, nan], right=[False] * 2, matched=[False] * 2, **sure)
    assert measured(unmatchable, FIGURES) == {"false_match_rate": 0}


def test_the_head_has_half_of_the_labels():
    found = slices_of(np.array([3, 6, 0, 4, 1, 2]), np.array([0, 1, 2, 3, 4, 9]))
    assert [SLICES[each] for each in found] == ["tail", "head", "cold", "head", "tail", "cold"]
    assert slices_of(np.zeros(0, int), np.array([NONE, 0])).tolist() == [NONE, 2]


@pytest.mark.parametrize("cases", [2000, 50_000])
def test_intervals_are_paired_and_as_wide_as_theory_says(cases):
    random = np.random.default_rng(1)
    first = random.random(cases) < 0.5
    second = first & (random.random(cases) < 0.9)
    pair = [
        outcomes_of(rank=np.where(hits, 1, inf), score=random.random(cases))
        for hits in (first, second)
    ]
    found = differences(*pair, ["top1"], seed=0)["top1"]
    gains = first.astype(float) - second
    margin = 1.96 * gains.std() / cases**0.5
    assert found.difference == pytest.approx(gains.mean())
    assert found.high - found.difference == pytest.approx(margin, rel=0.2)
    assert found.difference - found.low == pytest.approx(margin, rel=0.2)
    assert (verdict("top1", found), verdict("calibration_error", found)) == ("better", "worse")


def test_cases_of_one_group_are_resampled_together():
    hits = np.random.default_rng(2).random(200) < 0.5

    def width(copies):
        ranks, groups = np.where(hits, 1, inf).repeat(copies), np.arange(200).repeat(copies)
        pair = [outcomes_of(rank=each, group=groups) for each in (ranks, np.ones(len(ranks)))]
        found = differences(*pair, ["top1"], seed=0)["top1"]
        return found.high - found.low

    assert width(10) == pytest.approx(width(1))
