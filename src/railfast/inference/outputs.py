"""Where detections go. Each writer takes them as they come, so memory does not grow."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from railfast.data.annotations import Box, Photo
from railfast.data.formats import voc, yolo
from railfast.data.images import write_jpeg
from railfast.data.sheet import draw_boxes
from railfast.data.tables import write_table
from railfast.errors import RailfastError
from railfast.inference.postprocess import one_per_object
from railfast.inference.predictor import Predictor, Result
from railfast.storage import replacing, write_text


def write_rows(results: Iterable[Result], predictor: Predictor, path: Path, video: bool) -> None:
    rows = (row for result in results for row in predictor.rows(result))
    if path.suffix.lower() == ".csv":
        keys = ("file", *("frame", "time") * video, "label", "score")
        cells = ((*(row[key] for key in keys), *row["box"]) for row in rows)
        write_table(path, (*keys, "x1", "y1", "x2", "y2"), cells)
        return
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        file.writelines(f"{',' * (i > 0)}\n{json.dumps(row)}" for i, row in enumerate(rows))
        file.write("\n]\n")


def _objects(result: Result, predictor: Predictor) -> tuple[list[Box], np.ndarray]:
    assert result.found
    boxes, scores, labels = one_per_object(result.found)
    pairs = zip(labels, boxes.round(1).tolist(), strict=True)
    return [Box(predictor.classes[label], *corners) for label, corners in pairs], scores


def _annotated(result: Result, predictor: Predictor) -> np.ndarray:
    assert result.frame.whole
    boxes, scores = _objects(result, predictor)
    return np.asarray(draw_boxes(result.frame.whole(), boxes, 1, predictor.classes, scores))


def write_video(results: Iterable[Result], predictor: Predictor, path: Path, rate: float) -> None:
    with replacing(path) as scratch:
        writer = None
        for result in results:
            pixels = _annotated(result, predictor)
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), pixels.shape[1::-1]
            writer = writer or cv2.VideoWriter(str(scratch), codec, rate, size)
            writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        if not (writer and writer.isOpened()):
            raise RailfastError(f"{path} could not be written.")
        writer.release()


def _named(results: Iterable[Result], folder: Path) -> Iterator[tuple[Result, Path]]:
    """Each result's path in `folder`, without a suffix."""
    taken = set()
    for result in results:
        place = result.frame.place
        stem = str(Path(place["file"]).with_suffix("")) + f"-{place.get('frame', 0):06}" * (
            "frame" in place
        )
        if stem in taken:
            raise RailfastError(
                f"Two photos are called {stem}, and would share one output. Rename one."
            )
        if "frame" not in place:
            taken.add(stem)
        yield result, folder / stem


def write_folder(results: Iterable[Result], predictor: Predictor, folder: Path, kind: str) -> None:
    """Annotated `images`, or `voc` or `yolo` labels. A video's frames are saved beside those."""
    for result, stem in _named(results, folder):
        frame, jpeg = result.frame, Path(f"{stem}.jpg")
        assert frame.photo and frame.whole
        if kind == "images":
            write_jpeg(jpeg, _annotated(result, predictor))
            continue
        name = frame.place["file"]
        if "frame" in frame.place:
            write_jpeg(jpeg, frame.whole())
            name = jpeg.name
        photo = Photo(name, *frame.photo.full, tuple(_objects(result, predictor)[0]))
        if kind == "voc":
            write_text(Path(f"{stem}.xml"), voc.format_photo(photo))
        else:
            write_text(Path(f"{stem}.txt"), yolo.format_photo(photo, predictor.classes))
    if kind == "yolo":
        write_text(folder / "classes.txt", "".join(f"{name}\n" for name in predictor.classes))
