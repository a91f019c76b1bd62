from dataclasses import replace

import numpy as np
import pytest
from helpers import paper_dataset
from scipy.stats import binomtest

from railfast.data.detections import Found
from railfast.errors import RailfastError
from railfast.evaluation import alarms
from railfast.evaluation.mistakes import Mistakes
from railfast.evaluation.resampling import ScoredSet


def case(labels, detections):
    """`detections` are (photo, class, score), each on that photo's one box."""
    dataset = replace(paper_dataset([[label] for label in labels]), defects=("broken", "missing"))
    photo, names, scores = zip(*detections, strict=True)
    boxes = np.tile([10.0, 10, 50, 50], (len(photo), 1))
    classes = np.array([dataset.classes.index(name) for name in names])
    found = Found(np.array(photo), boxes, np.array(scores), classes)
    return ScoredSet(dataset, range(len(labels))), found


MIXED = case(
    ["broken", "missing", "normal", "normal"],
    [
        (0, "missing", 0.9),
        (0, "broken", 0.8),
        (1, "normal", 0.9),
        (2, "broken", 0.7),
        (3, "broken", 0.4),
    ],
)


def test_another_defects_class_is_a_catch_and_a_second_box_is_no_alarm():
    counts = alarms.counts_per_photo(alarms.match_defects(*MIXED), 0.5)
    assert counts.tolist() == [[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]]


@pytest.mark.parametrize(("budget", "raised"), [(0.2, 0), (0.25, 1), (0.5, 2)])
def test_the_threshold_spends_the_budget_and_no_more(budget, raised):
    matches = alarms.match_defects(*MIXED)
    threshold = alarms.alarm_threshold(matches, budget)
    assert alarms.counts_per_photo(matches, threshold)[2].sum() == raised


def test_a_budget_finer_than_validation_can_resolve_is_refused():
    assert alarms.resolved_budget(0.03, 100) == 0.03
    with pytest.raises(RailfastError, match="needs 300 validation photos"):
        alarms.resolved_budget(0.01, 100)


def test_catching_everything_leaves_the_exact_binomial_interval():
    photos, found = case(["broken"] * 9 + ["missing"], [(i, "broken", 0.9) for i in range(10)])
    counts = alarms.counts_per_photo(alarms.match_defects(photos, found), 0.5)
    summary = alarms.summarise_alarms([counts], photos)
    ends = summary["defect_recall_low"], summary["defect_recall_high"]
    assert ends == pytest.approx(binomtest(10, 10).proportion_ci())
    assert summary["false_alarms"] == 0 < summary["false_alarms_high"]


def test_confusion_gives_each_object_its_best_class():
    mistakes = Mistakes(*MIXED, threshold=0.5)
    assert mistakes.confusion().tolist() == [[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 1], [0] * 4]
    assert mistakes.worst_misses()[0] == 1  # the defect that was called normal
