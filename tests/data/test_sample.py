import numpy as np
import pytest

from railfast.data.sample.fastener import STATES
from railfast.data.sample.scene import draw_scene

SHADOW = 24  # pixels


def test_a_seed_gives_one_scene():
    (first, boxes), (again, boxes_again) = draw_scene([1]), draw_scene([1])
    assert np.array_equal(first, again)
    assert boxes == boxes_again
    assert not np.array_equal(first, draw_scene([2])[0])


def test_the_sample_has_every_class(sample):
    assert sample.synthetic
    assert all(sample.count_boxes()[state] > 5 for state in STATES)


@pytest.mark.parametrize("state", STATES[1:])
@pytest.mark.parametrize("seed", range(3))
def test_a_class_changes_nothing_but_its_own_clip(state, seed):
    normal, _ = draw_scene([seed], ["normal"] * 4)
    damaged, boxes = draw_scene([seed], ["normal"] * 3 + [state])
    rows, columns = np.nonzero((normal != damaged).any(2))
    assert len(rows) > 100
    _, x1, y1, x2, y2, *_ = boxes[-1]
    assert x1 - SHADOW < columns.min() < columns.max() < x2 + SHADOW
    assert y1 - SHADOW < rows.min() < rows.max() < y2 + SHADOW
