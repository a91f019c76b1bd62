import io
import shutil
import zipfile

import numpy as np
import pytest
from helpers import REAL_DATA, kinds, needs_real_data, voc_xml, write
from PIL import Image, ImageOps

from railfast.data import images
from railfast.data.annotations import Box, save_dataset
from railfast.data.ingest import source
from railfast.data.ingest.classes import ClassRules, apply_rules
from railfast.data.ingest.reading import read_dataset
from railfast.data.ingest.source import opened_source
from railfast.errors import RailfastError

PHOTO, ROW, CLIP = (100, 80), "0 0.3 0.5 0.4 0.5\n", ("clip", 10, 20, 50, 60)


def coco_json(file="a.jpg", **changes):
    annotation = {"id": 1, "image_id": 5, "category_id": 7, "bbox": [10, 20, 40, 40], **changes}
    return {
        "images": [{"id": 5, "file_name": file, "width": 100, "height": 80}],
        "categories": [
            {"id": 0, "name": "parts", "supercategory": "none"},
            {"id": 7, "name": "clip", "supercategory": "parts"},
        ],
        "annotations": [annotation],
    }


def labelme_json(kind, points):
    return {
        "shapes": [{"label": "clip", "shape_type": kind, "points": points}],
        "imagePath": "a.jpg",
    }


def yolo(row):
    return {"a.jpg": PHOTO, "a.txt": row, "classes.txt": "clip\n"}


def voc(xml):
    return {"a.jpg": PHOTO, "a.xml": xml}


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


ONE_CLIP = {
    "flat yolo": yolo(ROW),
    "yolo folders": {"x/images/a.png": PHOTO, "x/labels/a.txt": ROW, "data.yaml": "names: [clip]"},
    "yolo id map": {"images/a.webp": PHOTO, "labels/a.txt": ROW, "d.yml": "names: {0: clip}"},
    "darknet": {"obj/a.bmp": PHOTO, "obj/a.txt": ROW, "obj.names": "clip"},
    "polygon": yolo("0 0.1 0.25 0.5 0.3 0.2 0.75"),
    "windows text": yolo("\ufeff\r\n0.0\t0.3  0.5 0.4 5e-1 \r\n\r\n"),
    "decimal commas": yolo("0 0,3 0,5 0,4 0,5"),
    "commas between": yolo("0,0.3,0.5,0.4,0.5"),
    "system litter": yolo(ROW) | {"._a.jpg": b"x", "__MACOSX/a.jpg": b"x", "README.txt": "Hi"},
    "unicode": {"扣件 1/지단é.JPG": PHOTO, "扣件 1/지단e\u0301.xml": voc_xml(CLIP)},
    "voc folders": {"JPEGImages/a.tif": PHOTO, "Annotations/a.xml": voc_xml(CLIP)},
    "voc without size": voc(voc_xml(CLIP, size=(0, 0), filename="C:\\other\\b.jpg")),
    "png named jpg": voc(voc_xml(CLIP)) | {"a.jpg": encoded(Image.new("RGBA", PHOTO), "PNG")},
    "two formats": yolo(ROW) | voc(voc_xml(CLIP)),
    "coco": {"a.jpg": PHOTO, "_annotations.coco.json": coco_json()},
    "coco elsewhere": {"pics/a.jpg": PHOTO, "annotations/all.json": coco_json("D:\\x\\a.jpg")},
    "coco polygon": {"a.jpg": PHOTO, "c.json": coco_json(bbox=[], segmentation=[[10, 20, 50, 60]])},
    "labelme backwards": {
        "a.jpg": PHOTO,
        "a.json": labelme_json("rectangle", [[50, 60], [10, 20]]),
    },
    "labelme circle": {"a.jpg": PHOTO, "a.json": labelme_json("circle", [[30, 40], [30, 60]])},
}


@pytest.mark.parametrize("name", ONE_CLIP)
def test_every_layout_gives_the_same_box(name, tmp_path):
    dataset, problems = read_dataset(write(tmp_path, ONE_CLIP[name]))
    assert problems == []
    assert dataset.classes == ("clip",)
    assert [photo.boxes for photo in dataset.photos] == [(Box(*CLIP),)]


SECRET = '<!DOCTYPE a [<!ENTITY e SYSTEM "secret">]>'
PROBLEMS = {
    "id past the list": (yolo(ROW + "3 .5 .5 .1 .1"), "a.txt", 2, "bad-label", True),
    "pixels": (yolo("0 30 40 40 40"), "a.txt", 1, "bad-label", True),
    "a score column": (yolo("0 .3 .5 .4 .5 .9"), "a.txt", 1, "bad-label", True),
    "nan": (yolo("0 nan .5 .4 .5"), "a.txt", 1, "bad-label", True),
    "utf-16": (yolo(ROW.encode("utf-16")), "a.txt", None, "bad-file", True),
    "outside": (yolo("0 1.5 .5 .2 .2"), "a.txt", 1, "outside-photo", True),
    "overshoot": (yolo("0 1 .5 .4 .2"), "a.txt", 1, "overshoot", False),
    "zero area": (yolo("0 .5 .5 0 .2"), "a.txt", 1, "degenerate-box", False),
    "twice": (yolo(ROW * 2), "a.txt", 2, "repeated-box", False),
    "empty file": (yolo(""), "a.jpg", None, "background", False),
    "no label file": (yolo(ROW) | {"b.jpg": PHOTO}, "b.jpg", None, "unlabelled", False),
    "no photo": (yolo(ROW) | {"labels/b.txt": ROW}, "labels/b.txt", None, "missing-photo", False),
    "two photos": (yolo(ROW) | {"a.png": PHOTO}, "a.txt", None, "ambiguous-photo", True),
    "two lists": (yolo(ROW) | {"data.yaml": "names: [x]"}, "data.yaml", None, "bad-file", True),
    "not a photo": (yolo(ROW) | {"a.jpg": b"<html>"}, "a.jpg", None, "bad-image", True),
    "heic": (yolo(ROW) | {"b.heic": b"x"}, "b.heic", None, "unsupported-image", False),
    "inverted": (voc(voc_xml(("clip", 50, 20, 10, 60))), "a.xml", 2, "inverted-box", True),
    "resized": (voc(voc_xml(CLIP, size=(200, 160))), "a.xml", None, "size-mismatch", True),
    "control code": (yolo(ROW) | {"classes.txt": "a\0"}, "classes.txt", None, "bad-file", True),
    "cut xml": (voc(voc_xml(CLIP)[:-20]), "a.xml", 2, "bad-file", True),
    "entity": (voc(SECRET + voc_xml(("&e;", 1, 1, 9, 9))), "a.xml", None, "bad-file", True),
    "disagreeing": (
        yolo("0 .5 .5 .1 .1") | voc(voc_xml(CLIP)),
        "a.jpg",
        None,
        "conflicting-files",
        True,
    ),
    "coco id": (
        {"a.jpg": PHOTO, "c.json": coco_json(category_id=3)},
        "c.json",
        None,
        "bad-label",
        True,
    ),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_problem_is_reported_with_its_place(name, tmp_path):
    files, *expected = PROBLEMS[name]
    _, problems = read_dataset(write(tmp_path, files))
    assert tuple(expected) in [(p.file, p.line, p.kind, p.fatal) for p in problems]


def test_all_errors_come_at_once(tmp_path):
    whole = encoded(Image.effect_noise(PHOTO, 60), "JPEG")
    files = yolo("x\n" + ROW + "0 1") | {"b.jpg": whole[: len(whole) // 2], "b.txt": ROW}
    with pytest.raises(RailfastError, match=r"(?s)a\.txt:1.*a\.txt:3.*b\.jpg.*truncated"):
        read_dataset(write(tmp_path, files))[1].raise_errors(tmp_path)


def test_a_rounding_overshoot_is_clipped_silently(tmp_path):
    dataset, problems = read_dataset(write(tmp_path, yolo("0 0.7500005 0.5 0.5 0.5")))
    assert (problems, dataset.photos[0].boxes[0].x2) == ([], 100)


def test_class_lists_in_different_orders_map_by_name(tmp_path):
    files = {
        f"{d}/1.{kind}": content for d in "ab" for kind, content in (("jpg", PHOTO), ("txt", ROW))
    }
    files |= {"a/classes.txt": "Normal\nclip (broken)", "b/classes.txt": "clip (broken)\nnormal "}
    dataset, _ = read_dataset(write(tmp_path, files))
    assert dataset.classes == ("Normal", "clip (broken)")
    assert [photo.boxes[0].label for photo in dataset.photos] == ["Normal", "clip (broken)"]


def test_a_label_never_goes_to_a_namesake_in_another_split(tmp_path):
    files = {"train/labels/1.txt": ROW, "val/images/1.jpg": PHOTO} | yolo(ROW)
    assert kinds(read_dataset(write(tmp_path, files))[1]) == ["missing-photo", "unlabelled"]


def test_classes_merge_by_spelling_and_follow_the_rules(tmp_path):
    names = ("Normal", "normal ", "normal", "cracked", "snapped", "bolt")
    xml = voc_xml(*((name, i, 0, 20, 20) for i, name in enumerate(names)))
    dataset, problems = read_dataset(write(tmp_path, voc(xml)))
    assert kinds(problems) == ["class-spelling"]
    rename = {"Cracked": "broken", "snapped": "broken"}
    ruled = apply_rules(dataset, ClassRules(rename=rename, drop=["bolt"], defects=["broken"]))
    assert (ruled.count_boxes(), ruled.defects) == ({"broken": 2, "normal": 3}, ("broken",))
    with pytest.raises(RailfastError, match="nearest is 'bolt'"):
        apply_rules(dataset, ClassRules(drop=["bolts"]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("labelled_upright", [True, False])
def test_boxes_land_on_the_object_whatever_the_exif_rotation(
    kind, orientation, labelled_upright, tmp_path
):
    stored = Image.new("L", PHOTO)
    stored.paste(255, CLIP[1:])
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored)
    seen = upright if labelled_upright or orientation < 5 else stored
    xml = voc_xml(("clip", *seen.getbbox()), size=seen.size)
    write(tmp_path, voc(xml) | {"a.jpg": encoded(stored, kind, exif=stored.getexif())})

    dataset, problems = read_dataset(tmp_path)
    pixels, _ = images.read_image(tmp_path / "a.jpg", 100)
    assert dataset.photos[0].boxes[0][1:5] == upright.getbbox()
    assert Image.fromarray(pixels[..., 0] > 128).getbbox() == upright.getbbox()
    assert kinds(problems) == ["exif-rotation"] * (orientation in (2, 3, 4))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_every_pixel_format_gives_the_same_picture(mode, tmp_path):
    ramp = np.tile(np.arange(0, 256, 4, np.uint8), (8, 1))
    wide = Image.fromarray(ramp.astype(np.uint16) * 257)
    (wide if mode == "I;16" else Image.fromarray(ramp).convert(mode)).save(tmp_path / "a.tif")
    assert np.array_equal(images.read_image(tmp_path / "a.tif", 64)[0], np.dstack([ramp] * 3))


def test_twelve_bits_stored_in_sixteen_are_not_read_as_black(tmp_path):
    Image.fromarray(np.array([[0, 2048, 4095]], np.uint16)).save(tmp_path / "a.png")
    assert images.read_image(tmp_path / "a.png", 3)[0][0, :, 0].tolist() == [0, 128, 255]


def test_a_studys_ingested_folder_reads_back_and_stays_marked_synthetic(sample, tmp_path):
    shutil.copytree(sample.root, tmp_path / "images")
    save_dataset(sample, tmp_path)
    dataset, problems = read_dataset(tmp_path)
    assert (dataset.synthetic, dataset.classes, problems) == (True, sample.classes, [])
    assert [photo.boxes for photo in dataset.photos] == [photo.boxes for photo in sample.photos]


def test_a_line_scan_strip_keeps_its_shape(tmp_path):
    write(tmp_path, {"a.png": (20_000, 40)})
    assert images.read_image(tmp_path / "a.png", 1000)[0].shape == (2, 1000, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused(tmp_path):
    Image.new("1", (13_000, 12_000)).save(tmp_path / "a.png")
    with pytest.raises(RailfastError, match="more than 150,000,000 pixels"):
        images.read_image(tmp_path / "a.png", 64)


def test_a_label_file_cannot_name_a_photo_outside_the_dataset(tmp_path):
    files = {
        "a.jpg": PHOTO,
        "set/b.jpg": PHOTO,
        "set/b.txt": ROW,
        "set/c.json": coco_json("../a.jpg"),
    }
    dataset, problems = read_dataset(write(tmp_path, files) / "set")
    assert [photo.file for photo in dataset.photos] == ["b.jpg"]
    assert "missing-photo" in kinds(problems)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_zip_reads_like_its_folder(tmp_path):
    members = {"set\\a.jpg": encoded(Image.new("L", PHOTO), "JPEG"), "set\\a.xml": voc_xml(CLIP)}
    with opened_source(zipped(tmp_path / "set.zip", members)) as root:
        (photo,) = read_dataset(root)[0].photos
    assert (photo.file, photo.boxes) == ("set/a.jpg", (Box(*CLIP),))
    assert not root.exists()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"../a.txt": ""}, "outside its own folder"),
        ({"..\\a.txt": ""}, "outside its own folder"),
        ({"/a.txt": ""}, "outside its own folder"),
        ({"a.txt": "0" * 2000}, "past the limit"),
        (dict.fromkeys("abcd", ""), "more than 3 files"),
    ],
    ids=range(5),
)
def test_bad_archives_are_refused(members, message, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_ARCHIVE_BYTES", 1000)
    monkeypatch.setattr(source, "MAX_FILES", 3)
    archive = zipped(tmp_path / "set.zip", members)
    with pytest.raises(RailfastError, match=message), opened_source(archive):
        pass


@needs_real_data
@pytest.mark.parametrize(
    ("name", "photos", "boxes", "warnings"),
    [
        ("rail-clips", 490, {"track_bolt": 264, "track_bolt_missing": 226}, []),
        ("track-overhead", 150, {"clips": 856, "sleepers": 443}, []),
        ("bccd", 364, {"Platelets": 361, "RBC": 4153, "WBC": 372}, ["degenerate-box"] * 2),
    ],
)
def test_public_datasets_load_as_they_are(name, photos, boxes, warnings):
    dataset, problems = read_dataset(REAL_DATA / name)
    assert (len(dataset.photos), dataset.count_boxes(), kinds(problems)) == (
        photos,
        boxes,
        warnings,
    )
