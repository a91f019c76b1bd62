import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from railfast.data.detections import Detections
from railfast.inference.postprocess import NMS_IOU, onto_photo, select_detections


@given(st.integers(0, 10_000), st.sampled_from([0.001, 0.5, 1.0]))
def test_selection_equals_torchvision(seed, confidence):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-5, 20, (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(15, 30, (60, 2))]).astype(np.float32)
    scores = rng.random((60, 3), np.float32)
    cells, labels = np.nonzero(scores >= confidence)
    arrays = (boxes[cells], scores[cells, labels], labels)
    kept = batched_nms(*map(torch.from_numpy, arrays), NMS_IOU).numpy()
    for ours, theirs in zip(select_detections(boxes, scores, confidence), arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs[kept])


def test_boxes_return_to_the_photo_and_those_in_the_padding_go():
    boxes = np.array([[10.0, 10, 20, 40], [10, 50, 20, 60]])
    found = onto_photo(Detections(boxes, np.ones(2), np.arange(2)), (64, 32), (640, 320))
    assert found.boxes.tolist() == [[100, 100, 200, 320]]
    assert found.labels.tolist() == [0]
