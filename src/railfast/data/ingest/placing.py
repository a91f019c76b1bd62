"""Puts labels on their photo: in its upright pixels, inside its frame."""

from railfast.data.annotations import Box
from railfast.data.formats.parsed import Labels, Shape
from railfast.data.images import Header
from railfast.data.ingest.problems import Problems

ROUNDING = 1.0  # pixels of overshoot that rounding or counting from 1 can explain
DECIMALS = 4  # enough to keep a label, and few enough to be the same through every format


def _turned_upright(box: Box, header: Header) -> Box:
    """From the stored pixels of a photo with EXIF orientation 5 to 8."""
    x1, y1, x2, y2 = box.y1, box.x1, box.y2, box.x2
    if header.orientation in (6, 7):
        x1, x2 = header.width - x2, header.width - x1
    if header.orientation in (7, 8):
        y1, y2 = header.height - y2, header.height - y1
    return box._replace(x1=x1, y1=y1, x2=x2, y2=y2)


def _in_stored_pixels(labels: Labels, header: Header, photo: str, problems: Problems) -> bool:
    upright = (header.width, header.height)
    size_tells = header.orientation in (5, 6, 7, 8) and header.width != header.height
    if size_tells and labels.size in (upright, upright[::-1]):
        return labels.size != upright
    if labels.size not in (None, upright):
        assert labels.size
        problems.error(
            str(labels.origin),
            "size-mismatch",
            f"says that {photo} is {labels.size[0]:g}×{labels.size[1]:g}, but it is "
            f"{header.width}×{header.height}. If it was resized or turned after labelling, use the "
            "original; otherwise correct the size.",
        )
    elif header.orientation in range(2, 9):
        problems.warn(
            photo,
            "exif-rotation",
            f"is turned by its EXIF tag, and {labels.origin} does not say which way up it was "
            "labelled. The upright photo is assumed: check the contact sheet.",
        )
    return False


def _fitted(box: Box, shape: Shape, origin: str, header: Header, problems: Problems) -> Box | None:
    limits = (header.width, header.height) * 2
    sides = list(zip(box[1:5], limits, strict=True))
    x1, y1, x2, y2 = (round(float(min(max(0, at), limit)), DECIMALS) for at, limit in sides)
    overshoot = max(max(-at, at - limit) for at, limit in sides)

    if box.x2 < box.x1 or box.y2 < box.y1:
        message = f"{shape.name} has a negative width or height. Correct its corners."
        problems.error(origin, "inverted-box", message, shape.line)
    elif box.x2 == box.x1 or box.y2 == box.y1:
        message = f"{shape.name} has zero area. It is left out."
        problems.warn(origin, "degenerate-box", message, shape.line)
    elif x2 <= x1 or y2 <= y1:
        message = f"{shape.name} lies wholly outside the photo. Correct or remove it."
        problems.error(origin, "outside-photo", message, shape.line)
    else:
        if overshoot > ROUNDING:
            message = f"{shape.name} overshoots the photo by {overshoot:.0f} px. It is clipped."
            problems.warn(origin, "overshoot", message, shape.line)
        return box._replace(x1=x1, y1=y1, x2=x2, y2=y2)
    return None


def place_labels(labels: Labels, header: Header, photo: str, problems: Problems) -> list[Box]:
    if not labels.shapes:
        return []
    stored = _in_stored_pixels(labels, header, photo, problems)
    width, height = (header.width, header.height) if labels.normalised else (1, 1)
    boxes: dict[Box, None] = {}
    for shape in labels.shapes:
        label, x1, y1, x2, y2, *marks = shape.box
        box = Box(label, x1 * width, y1 * height, x2 * width, y2 * height, *marks)
        box = _turned_upright(box, header) if stored else box
        if fitted := _fitted(box, shape, str(labels.origin), header, problems):
            if fitted in boxes:
                message = f"{shape.name} repeats an earlier one exactly. It counts once."
                problems.warn(str(labels.origin), "repeated-box", message, shape.line)
            boxes[fitted] = None
    return list(boxes)
