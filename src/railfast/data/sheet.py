"""Contact sheets: many photos with their boxes, in one picture."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.images import read_image, write_jpeg
from railfast.parallel import map_threads

TILE, COLUMNS, TILES = 320, 5, 20
COLOURS = ("#39e75f", "#ff4d4d", "#ffd43b", "#4dc9ff", "#ff7de9", "#ff9f43", "#ffffff", "#b197fc")


def draw_boxes(
    pixels: np.ndarray,
    boxes: Iterable[Box],
    scale: float,
    classes: Sequence[str],
    scores: Iterable[float] = (),
) -> Image.Image:
    image = Image.fromarray(pixels)
    stroke = max(2, min(image.size) // 300)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(6 * stroke)
    for box, score in zip_longest(boxes, scores):
        index = classes.index(box.label)
        colour = COLOURS[index % len(COLOURS)]
        x1, y1, x2, y2 = (side * scale for side in box[1:5])
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=stroke)
        # The built-in font has Latin letters only.
        text = box.label if box.label.isascii() else f"class {index}"
        text += "" if score is None else f" {score:.2f}"
        pen.text(
            (x1, max(0, y1 - 7.5 * stroke)), text, colour, font, stroke_width=2, stroke_fill="black"
        )
    return image


def write_sheet(tiles: Sequence[Image.Image], path: Path) -> None:
    step = TILE + 4
    sheet = Image.new("RGB", (COLUMNS * step, max(1, -(-len(tiles) // COLUMNS)) * step), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % COLUMNS * step + 2, index // COLUMNS * step + 2))
    write_jpeg(path, np.asarray(sheet))


def write_contact_sheet(dataset: Dataset, path: Path) -> None:
    """Photos spread evenly over the dataset, and at least one of each class that fits."""

    def tile(photo: Photo) -> Image.Image:
        pixels, _ = read_image(dataset.path(photo), TILE)
        scale = TILE / max(photo.width, photo.height)
        return draw_boxes(pixels, photo.boxes, scale, dataset.classes)

    examples = {box.label: photo for photo in dataset.photos for box in photo.boxes}
    spread = dataset.photos[:: max(1, len(dataset.photos) // TILES)]
    chosen = list(dict.fromkeys([*examples.values(), *spread]))[:TILES]
    write_sheet(list(map_threads(tile, chosen)), path)
