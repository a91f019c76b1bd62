"""Pascal VOC: an XML file per photo. Coordinates are taken as they stand, with no 1-pixel shift."""

from pathlib import PurePosixPath
from typing import Any

from lxml import etree
from lxml.builder import E

from railfast.data.annotations import Box, Photo
from railfast.data.formats.parsed import Labels, Shape, flag, number, stated_size
from railfast.data.ingest.problems import Problems

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _parse_object(element: Any) -> Box:
    def text(path: str) -> str:
        value = str(element.findtext(path) or "").strip()
        if not value:
            raise ValueError(f"it has no <{path.replace('/', '><')}>")
        return value

    x1, y1, x2, y2 = (number(text(f"bndbox/{corner}")) for corner in CORNERS)
    return Box(text("name"), x1, y1, x2, y2, difficult=flag(element.findtext("difficult")))


def parse(content: bytes, origin: PurePosixPath, problems: Problems) -> Labels | None:
    """None for XML that is not a VOC annotation."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    root = etree.fromstring(content, parser)
    if next(root.iter(etree.Entity), None) is not None:
        raise ValueError("it uses XML entities, which are never expanded. Write the values out")
    for element in root.iter(etree.Element):
        element.tag = etree.QName(element).localname.lower()
    if root.tag != "annotation":
        return None

    shapes = []
    for element in root.iter("object"):
        try:
            shapes.append(Shape(_parse_object(element), element.sourceline))
        except ValueError as error:
            message = f"cannot read this object: {error}."
            problems.error(str(origin), "bad-label", message, element.sourceline)
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    return Labels(origin, shapes, (root.findtext("filename") or "").strip(), size)


def format_photo(photo: Photo) -> str:
    objects = (
        E.object(
            E.name(box.label),
            E.difficult(str(int(box.difficult or box.crowd))),
            E.bndbox(*(E(tag, f"{at:.12g}") for tag, at in zip(CORNERS, box[1:5], strict=True))),
        )
        for box in photo.boxes
    )
    size = E.size(E.width(str(photo.width)), E.height(str(photo.height)), E.depth("3"))
    root = E.annotation(E.filename(PurePosixPath(photo.file).name), size, *objects)
    return str(etree.tostring(root, encoding="unicode", pretty_print=True))
