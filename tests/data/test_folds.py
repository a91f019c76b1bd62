from dataclasses import replace

import numpy as np
import pytest
from helpers import paper_dataset

from railfast.data.augmenting.conditions import CONDITIONS, STRENGTHS, worsened
from railfast.data.images import read_image
from railfast.data.ingest.classes import ClassRules
from railfast.data.ingest.external import read_external
from railfast.data.splitting.folds import advice_on_size, arrangements, ever_trained_on, with_folds
from railfast.data.splitting.kinship import Grouping, find_links
from railfast.data.splitting.split import make_split
from railfast.errors import RailfastError


def in_bursts_of_three(count):
    times = [100 * (i // 3) + i % 3 for i in range(count)]
    dataset = paper_dataset([["ab"[i % 2]] for i in range(count)], times=times)
    links = find_links(dataset.photos, (), Grouping())
    return dataset, make_split(dataset, links), links


def test_folds_test_each_photo_once_and_never_train_on_its_group_or_copies():
    dataset, single, links = in_bursts_of_three(90)
    split = with_folds(dataset, single, links, 5, seed=0)
    copies = dataset.at(np.repeat(ever_trained_on(split), 2))
    folds = arrangements(dataset, split, copies)

    tested = [photo.file for fold in folds for photo in fold.test.photos]
    assert sorted(tested + [p.file for p in folds[0].val.photos]) == sorted(
        photo.file for photo in dataset.photos
    )
    for fold in folds:
        train, copied, val, test = (
            {photo.taken // 100 for photo in part.photos}
            for part in (*fold.train, fold.val, fold.test)
        )
        assert train == copied
        assert not (train & test or train & val or val & test)
    assert "split.folds" in advice_on_size(single)[0]
    assert not advice_on_size(split)


def test_too_many_folds_are_refused():
    with pytest.raises(RailfastError, match="fewer folds"):
        with_folds(*in_bursts_of_three(30), 5, seed=0)


def test_external_photos_that_the_study_has_are_left_out(sample, yolo_folder):
    own = replace(sample, photos=sample.photos[:10])
    dataset, groups, notes = read_external(yolo_folder, yolo_folder, own, ClassRules(), 3)
    assert {p.digest for p in dataset.photos} == {p.digest for p in sample.photos[10:]}
    assert len(set(groups)) == 20
    assert notes[0].startswith("10 of its 30")


@pytest.mark.parametrize("condition", CONDITIONS)
def test_each_strength_is_worse_than_the_last(condition, sample):
    clear = read_image(sample.path(sample.photos[0]), 128)[0]
    harm = [np.abs(worsened(clear, condition, s, 0) - clear.astype(int)).mean() for s in STRENGTHS]
    assert 0 < harm[0] < harm[1] < harm[2]
