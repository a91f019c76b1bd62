import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import railfast, rows_of, write
from hypothesis import given
from hypothesis import strategies as st
from painted import BROKEN, CLASSES, NORMAL, PREDICTOR, SIDE, track, write_video
from PIL import ExifTags, Image

from railfast.data.ingest.reading import read_dataset
from railfast.errors import RailfastError


@pytest.fixture(autouse=True)
def painted_model(monkeypatch):
    monkeypatch.setattr("railfast.api.load", lambda _: PREDICTOR)


def save_photo(path, label, second):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
        f"2026:05:01 08:00:{second:02}"
    )
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (33, 30, second), 3: "E", 4: (151, 0, 0)})
    pixels = track(400, 300, [] if label is None else [(100, 120, label)])
    Image.fromarray(pixels).save(path, exif=exif, quality=95)


@pytest.fixture
def day(tmp_path):
    folder = write(tmp_path / "day", {"p20.jpg": b"cut short"})
    for second, label in zip(
        range(7, 13), [BROKEN, NORMAL, BROKEN, BROKEN, None, NORMAL], strict=True
    ):
        save_photo(folder / f"p{second}.jpg", label, second)
    return folder


def test_photos_give_defects_runs_positions_and_what_was_not_assessed(day, page):
    railfast("inspect", "model", day, "--out=list", "--speed-kmh=36", "--start-m=1000")
    rows = rows_of("list/inspection.csv")
    assert [(r["file"], r["status"], r["run"], r["chainage_m"]) for r in rows] == [
        ("p7.jpg", "defect", "", "1000.0"),
        ("p9.jpg", "defect", "1", "1020.0"),
        ("p10.jpg", "defect", "1", "1030.0"),
        ("p11.jpg", "not assessed", "", "1040.0"),
        ("p20.jpg", "not assessed", "", ""),
    ]
    assert not rows[0]["label"].startswith("=")  # a spreadsheet would run it
    features = json.loads(Path("list/inspection.geojson").read_text())["features"]
    assert features[0]["geometry"]["coordinates"] == pytest.approx([151, -33.5 - 7 / 3600])

    page.goto(Path("list/inspection.html").resolve().as_uri())
    assert page.locator("#defects strong").all_inner_texts() == [f"{CLASSES[BROKEN]} 0.90"] * 3
    assert page.locator("#not-assessed li").count() == 2
    page.wait_for_function("[...document.images].every(image => image.naturalWidth)")


@pytest.mark.parametrize("step", [8, 30, 70])
def test_each_defect_in_a_video_is_listed_once(step, tmp_path):
    broken = {(2, 0), (5, 1), (6, 1), (7, 1), (6, 0), (10, 0)}
    fasteners = [
        (300 + 110 * sleeper, 30 + 100 * side, BROKEN if (sleeper, side) in broken else NORMAL)
        for sleeper in range(12)
        for side in (0, 1)
    ]
    write_video(tmp_path / "run.mp4", track(1900, 200, fasteners), 256, step)
    assert "6 of 24 fasteners" in railfast("inspect", "model", "run.mp4", "--out=list")
    rows = rows_of("list/inspection.csv")
    defects = [row for row in rows if row["status"] == "defect"]
    places = {
        (round((int(r["frame"]) * step + float(r["x1"]) - 300) / 110), float(r["y1"]) > 100)
        for r in defects
    }
    assert places == broken
    assert sorted(row["run_length"] for row in defects) == ["", "", "", "3", "3", "3"]
    assert rows[0]["status"] == "not assessed"  # the bare stretch at the start


def test_a_video_is_annotated_frame_for_frame(tmp_path):
    write_video(tmp_path / "run.mp4", track(300, 200, [(100, 80, BROKEN)]), 256, 10)
    railfast("predict", "model", "run.mp4", "--out=boxes.mp4")
    railfast("predict", "model", "run.mp4", "--out=found.csv")
    assert cv2.VideoCapture("boxes.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 5
    assert [float(row["time"]) for row in rows_of("found.csv")] == [0, 0.04, 0.08, 0.12, 0.16]


@pytest.mark.parametrize("kind", ["voc", "yolo"])
def test_predicted_labels_read_back_as_a_dataset(kind, day):
    railfast("predict", "model", day / "p[78].jpg", "--to", kind, "--out=labels")
    for name in ("p7.jpg", "p8.jpg"):
        (day / name).rename(Path("labels", name))
    photos = read_dataset(Path("labels"))[0].photos
    assert [photo.boxes[0].label for photo in photos] == [CLASSES[BROKEN], CLASSES[NORMAL]]
    assert photos[0].xyxy[0] == pytest.approx([100, 120, 140, 160], abs=2)


@given(st.integers(0, 200), st.integers(0, 360))
def test_tiles_find_each_fastener_of_a_strip_once_and_whole(x, y):
    corners = [(x + 130 * sleeper, y) for sleeper in range(6)]
    pixels = track(1000, 400, [(*corner, NORMAL) for corner in corners])
    rows = PREDICTOR.predict(pixels, tile=256)
    assert sorted(row["box"] for row in rows) == [[x, y, x + SIDE, y + SIDE] for x, y in corners]
    assert {row["label"] for row in rows} == {"normal"}


def test_an_array_of_floats_is_refused():
    with pytest.raises(RailfastError, match="uint8"):
        PREDICTOR.predict(np.zeros((9, 9, 3)))
