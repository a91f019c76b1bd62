"""Labelled drawn photos, of any number and size."""

from pathlib import Path

import cv2
import numpy as np

from railfast.data.annotations import Photo
from railfast.data.formats import yolo
from railfast.data.sample.fastener import STATES
from railfast.data.sample.scene import SIDE, draw_scene
from railfast.parallel import map_threads

TWELVE_MEGAPIXELS, SMALL = (4032, 3024), (640, 640)


def drawn_photos(work: Path, count: int, size: tuple[int, int]) -> Path:
    """Sensor-like noise gives a large one a phone photo's file size, which decoding depends on."""
    folder = work / f"drawn-{count}-at-{size[0]}"
    noise = np.random.default_rng(0).integers(0, 14, (*size[::-1], 3), np.uint8)

    def draw(index: int) -> None:
        path = folder / f"{index:06}.jpg"
        if not path.exists():
            pixels, boxes = draw_scene((1, index))
            labels = yolo.format_photo(Photo("", SIDE, SIDE, tuple(boxes)), STATES)
            path.with_suffix(".txt").write_text(labels)
            cv2.imwrite(str(path), cv2.add(cv2.resize(pixels[..., ::-1], size), noise))

    cv2.setNumThreads(1)
    folder.mkdir(exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(STATES))
    list(map_threads(draw, range(count)))
    return folder
