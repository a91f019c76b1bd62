from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pytest
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.formats import yolo
from railfast.data.ingest.convert import convert
from railfast.data.ingest.problems import Problems
from railfast.data.ingest.reading import read_dataset
from railfast.storage import file_digest

CLASSES = ("no", "<clip> & 扣件", "01")
FILES = ("day 1/a.jpg", "day 2/a.jpg", "day 2/a.png", "images/b.c.jpg", "train/images/지단.jpg")
corner, side = (st.integers(*span).map(lambda n: n / 100) for span in ((0, 3000), (1, 3000)))
boxes = st.builds(
    lambda label, x, y, width, height, *marks: Box(
        label, x, y, round(x + width, 2), round(y + height, 2), *marks
    ),
    *(st.sampled_from(CLASSES), corner, corner, side, side, st.booleans(), st.booleans()),
)
HELD = {
    "coco": lambda box: box,
    "voc": lambda box: box._replace(difficult=box.difficult or box.crowd, crowd=False),
    "yolo": lambda box: None if box.crowd else box._replace(difficult=False),
}


@pytest.mark.parametrize("target", HELD)
@settings(max_examples=15)
@given(st.lists(st.lists(boxes, max_size=3, unique_by=lambda b: b[:5]), min_size=5, max_size=5))
def test_a_round_trip_keeps_all_that_the_format_holds(target, labels):
    with TemporaryDirectory() as folder:
        root = write(Path(folder, "in"), dict.fromkeys(FILES, (97, 61)))
        splits = ("val", "test", "train", "val", "train")
        photos = tuple(
            Photo(file, 97, 61, tuple(own), file_digest(root / file), given_split=split)
            for file, own, split in zip(FILES, labels, splits, strict=True)
        )
        losses = convert(Dataset(root, CLASSES, photos), target, Path(folder, "out"))
        result, problems = read_dataset(Path(folder, "out"))

    expected = [replace(p, boxes=tuple(filter(None, map(HELD[target], p.boxes)))) for p in photos]
    assert {replace(p, file="") for p in result.photos} == {replace(p, file="") for p in expected}
    assert {problem.kind for problem in problems} <= {"background"}
    assert bool(losses) == (expected != list(photos))
    used = {box.label for own in labels for box in own} if target == "voc" else CLASSES
    assert list(result.classes) == [name for name in CLASSES if name in used]


def test_pycocotools_reads_the_coco_output(sample, tmp_path):
    convert(sample, "coco", tmp_path)
    reference = COCO(tmp_path / "annotations.json")
    assert (len(reference.imgs), len(reference.anns)) == (30, 120)
    assert (tmp_path / reference.imgs[1]["file_name"]).is_file()


@given(st.text("0123456789 .,;-e#\t\nnaif", max_size=40))
def test_every_yolo_row_gives_a_box_or_a_problem(text):
    problems = Problems()
    labels = yolo.parse(text, PurePosixPath("a.txt"), None, problems)
    rows = [row for row in text.splitlines() if row.partition("#")[0].strip()]
    assert len(labels.shapes) + len(problems) == len(rows)


@pytest.mark.parametrize("target", HELD)
def test_drawn_photos_stay_marked_as_synthetic(target, sample, tmp_path):
    convert(sample.at(range(3)), target, tmp_path / "out")
    dataset, problems = read_dataset(tmp_path / "out")
    assert (dataset.synthetic, dataset.classes, problems) == (True, sample.classes, [])
