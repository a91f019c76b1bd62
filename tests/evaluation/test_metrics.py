from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import paper_dataset
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.detections import Detections, Found
from railfast.data.formats.coco import as_document
from railfast.evaluation import curves
from railfast.evaluation.matching import Truth, match
from railfast.evaluation.metrics import mean_average_precision, resampled_scores
from railfast.evaluation.resampling import resample_weights, trimmed

CLASSES = ("a", "b", "never labelled")
seeds = st.integers(0, 10_000)


def matched(dataset, detections):
    return match(Truth.of(dataset), Found.of(detections))


def random_case(seed, *, ties):
    """Whole-pixel boxes with crowds, empty photos, an absent class and over 100 detections."""
    rng, photos, detections = np.random.default_rng(seed), [], []
    for index in range(rng.integers(1, 7)):
        corners = rng.integers(0, 12, (rng.integers(0, 6) + (index == 0), 2))
        truth = np.hstack([corners, corners + rng.integers(6, 14, corners.shape)]).astype(float)
        crowd = (rng.random(len(truth)) < 0.15) & (index > 0)
        boxes = zip(rng.choice(CLASSES[:2], len(truth)), truth.tolist(), crowd, strict=True)
        photos.append(Photo(f"{index}", 40, 40, tuple(Box(n, *b, crowd=c) for n, b, c in boxes)))
        count = rng.choice([1, 5, 20, 330]) if index == 0 else rng.choice([0, 5, 20])
        near = rng.choice(np.vstack([truth, [[2, 2, 30, 30]]]), count) + rng.integers(
            -2, 3, (count, 4)
        )
        scores = rng.integers(1, 6, count) / 5 if ties else rng.random(count)
        detections.append(Detections(near, scores, rng.integers(3, size=count)))
    return Dataset(Path(), CLASSES, tuple(photos)), detections


@given(seeds, st.booleans())
def test_equals_pycocotools(seed, ties):
    dataset, detections = random_case(seed, ties=ties)
    truth = COCO()
    truth.dataset = as_document(dataset)
    truth.createIndex()
    results = [
        {
            "image_id": image,
            "category_id": label + 1,
            "score": score,
            "bbox": [x, y, x2 - x, y2 - y],
        }
        for image, found in enumerate(detections, 1)
        for (x, y, x2, y2), score, label in zip(*found, strict=True)
    ]
    reference = COCOeval(truth, truth.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    ours = mean_average_precision(matched(dataset, detections))
    assert ours == pytest.approx(reference.stats[[1, 0]], abs=1e-6)

    reference.params.areaRng[1] = limits = [0, 90]
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    small = mean_average_precision(match(Truth.of(dataset), Found.of(detections), limits))
    assert np.nan_to_num(small.map50_95, nan=-1) == pytest.approx(reference.stats[3], abs=1e-6)


def test_a_worked_example():
    """Four boxes in 20 photos, and detections that are true, false, true, true."""
    dataset = paper_dataset([["a"]] * 4 + [[]] * 16)
    on_the_box = np.array([[10.0, 10, 50, 50]])
    scores = {0: 0.9, 19: 0.8, 1: 0.7, 2: 0.6}
    detections = [
        Detections(on_the_box[:count], np.full(count, scores.get(i, 0)), np.zeros(count, int))
        for i in range(20)
        for count in [int(i in scores)]
    ]
    (own,) = matched(dataset, detections)
    assert mean_average_precision([own]).map50 == pytest.approx(0.6287, abs=5e-5)
    assert curves.log_average_miss_rate(own) == pytest.approx(0.3606, abs=5e-5)
    assert curves.voc_average_precisions(Truth.of(dataset), Found.of(detections)) == [0.625]
    assert curves.precision_recall_f1(own, 0.7) == pytest.approx([2 / 3, 1 / 2, 4 / 7])
    assert curves.best_threshold([own]) <= 0.6


def test_a_class_with_no_detections_is_always_missed():
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
    (own,) = matched(paper_dataset([["a"]]), [nothing])
    assert curves.log_average_miss_rate(own) == 1
    assert mean_average_precision([own]) == (0, 0)


@pytest.mark.parametrize("found_too", [True, False])
def test_a_difficult_box_is_neither_a_hit_nor_a_miss(found_too):
    boxes = (Box("a", 0, 0, 9, 9), Box("a", 20, 20, 29, 29, difficult=True))
    dataset = Dataset(Path(), ("a",), (Photo("p", 40, 40, boxes),))
    count = 1 + found_too
    found = Detections(
        dataset.photos[0].xyxy[:count], np.array([0.5, 0.9])[:count], np.zeros(count, int)
    )
    assert mean_average_precision(matched(dataset, [found])) == (1, 1)


@given(seeds)
def test_weighting_a_photo_equals_repeating_it(seed):
    dataset, detections = random_case(seed, ties=False)
    weights = np.random.default_rng(seed).integers(0, 4, len(detections))
    weights[0] += 1
    drawn = np.repeat(np.arange(len(weights)), weights)
    repeated = replace(dataset, photos=tuple(dataset.photos[i] for i in drawn))
    expected = mean_average_precision(matched(repeated, [detections[i] for i in drawn]))
    weighted = resampled_scores(matched(dataset, detections), np.tile(weights, (250, 1)))
    assert weighted[:, -1] == pytest.approx(expected, abs=1e-6)


def test_resamples_draw_whole_groups_and_always_hold_a_box():
    groups, labelled = [7, 7, 7, 3, 9, 9], [False, False, False, True, False, False]
    weights = resample_weights(groups, labelled)
    assert weights.shape == (1001, 6)
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, [0, 3, 4]].sum(1) == 3).all()
    assert weights[:, 3].all()
    assert len(np.unique(weights, axis=0)) > 1
    assert (weights == resample_weights(groups, labelled)).all()


def test_the_highest_and_lowest_are_dropped():
    assert trimmed([100, 1, 2, 3, -100]) == (2, 1)
