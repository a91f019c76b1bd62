import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from railfast.data.augmenting.augment import HIDDEN, Augmenter, Example
from railfast.data.augmenting.expansion import expand
from railfast.data.augmenting.loading import TrainingBatches
from railfast.recipe import Augmentation, Recipe

APPEARANCE = ("colour", "brightness", "contrast", "noise", "motion_blur", "rain", "low_light")
NOTHING = Augmentation(flip=0, shift=0, scale=0, **dict.fromkeys(APPEARANCE, 0))
RECIPE = Recipe(size=64, batch=4, epochs=3)


def white_box(height=96, label=0):
    pixels = np.zeros((height, 96, 3), np.uint8)
    pixels[10:40, 50:90] = 255
    return Example(pixels, np.array([[50.0, 10, 90, 40]]), np.array([label]))


@given(st.integers(0, 10_000), st.sampled_from([1, 4]), st.sampled_from([0, 30]))
def test_boxes_follow_their_objects_and_cut_ones_are_hidden(seed, tiles, rotate):
    moves = {"flip": 0.5, "flip_vertical": 0.5, "shift": 0.3, "scale": 0.5, "rotate": rotate}
    augment = Augmenter(NOTHING.model_copy(update=moves), 96)
    pixels, boxes, _ = augment([white_box(60)] * tiles, np.random.default_rng(seed))
    white = pixels[..., 0] > 200
    unexplained = white.copy()
    for x1, y1, x2, y2 in boxes.round().astype(int):
        assert white[y1:y2, x1:x2].mean() > (0.35 if rotate else 0.85)
        unexplained[y1:y2, x1:x2] = False
    assert not unexplained.any()


def test_a_mirror_is_exact():
    augment = Augmenter(NOTHING.model_copy(update={"flip": 1}), 96)
    mirrored = augment([white_box()], np.random.default_rng(0))
    assert np.array_equal(mirrored.pixels, white_box().pixels[:, ::-1])
    assert mirrored.boxes.tolist() == [[6, 10, 46, 40]]


def test_a_crowd_is_painted_out():
    result = Augmenter(NOTHING, 96)([white_box(label=HIDDEN)], np.random.default_rng(0))
    assert len(result.boxes) == 0
    assert result.pixels.max() < 200


@pytest.mark.parametrize("setting", APPEARANCE)
def test_each_appearance_setting_changes_pixels_and_no_box(setting):
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    example = white_box()._replace(pixels=noise)
    augment = Augmenter(NOTHING.model_copy(update={setting: 1}), 96)
    results = [augment([example], np.random.default_rng(seed)) for seed in range(6)]
    assert any(not np.array_equal(result.pixels, noise) for result in results)
    assert all(np.array_equal(result.boxes, example.boxes) for result in results)


def test_batches_differ_by_seed_and_epoch_but_not_by_workers(training_data, tmp_path):
    def images(seed, workers):
        batches = TrainingBatches(training_data.train, RECIPE, seed, tmp_path)
        loader = DataLoader(batches, batch_size=None, num_workers=workers)
        return [batch[0].numpy().tobytes() for batch in loader]

    alone = images(0, workers=0)
    assert alone == images(0, workers=2)
    assert len({*alone, *images(1, workers=2)}) == 2 * 3 * 3


def test_offline_copies_are_new_labelled_and_repeatable(training_data, tmp_path):
    (train,) = training_data.train
    first, again = (expand(train, 2, RECIPE, tmp_path / name) for name in "ab")
    assert len({photo.digest for photo in first.photos}) == 2 * len(train.photos)
    assert first.digest == again.digest
    assert [b.label for b in first.photos[0].boxes] == [b.label for b in train.photos[0].boxes]
