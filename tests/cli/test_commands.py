import json
import shutil
import subprocess
import sys

import pytest
from helpers import railfast, rows_of, write

from railfast.errors import RailfastError
from railfast.models.catalogue import VARIANTS
from railfast.tracking.tracker import Tracker


@pytest.fixture(scope="module")
def run(yolo_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        railfast("train", "yolox-nano", "--data", yolo_folder, "--epochs=2", "--size=64", "--out=.")
    return folder


def test_models_lists_every_variant():
    listed = json.loads(railfast("models", "--classes", 3, "--json"))
    assert [model["name"] for model in listed] == list(VARIANTS)
    assert listed[0] == {"name": "yolox-nano", "params": 897_144, "gflops": 2.39}


def test_train_leaves_a_run_that_predicts_alike_to_json_and_csv(run, yolo_folder, tmp_path):
    files = {path.name for path in run.iterdir() if not path.name.startswith(".")}
    assert files == {"model.safetensors", "photos.json", "run.json", "split.csv"}
    for name in ("found.json", "found.csv"):
        railfast("predict", run, yolo_folder, "--conf", 0, "--out", name)
    found = json.loads((tmp_path / "found.json").read_text())
    assert found[0].keys() == {"file", "label", "score", "box"}
    assert all((yolo_folder / row["file"]).is_file() for row in found)
    assert all(0 <= row["box"][0] <= row["box"][2] <= 384 for row in found)
    table = rows_of(tmp_path / "found.csv")
    assert [float(row["x2"]) for row in table] == [row["box"][2] for row in found]


def test_predict_goes_on_past_a_bad_photo_and_then_fails(run, sample, tmp_path):
    photos = write(tmp_path / "photos", {"a.jpg": b"not a photo"})
    shutil.copy(sample.path(sample.photos[0]), photos / "b.jpg")
    with pytest.raises(RailfastError, match=r"(?s)not assessed.*a\.jpg"):
        railfast("predict", run, photos, "--conf", 0, "--out", "found.csv")
    assert {row["file"] for row in rows_of(tmp_path / "found.csv")} == {"b.jpg"}


def test_score_covers_the_dataset_or_its_test_part(sample, yolo_folder, tmp_path):
    railfast("split", yolo_folder, "--out", "split.csv")
    table = rows_of(tmp_path / "split.csv")
    assert list(table[0]) == ["file", "group", "split"]
    test = {row["file"] for row in table if row["split"] == "test"}
    perfect = [
        {"file": f"images/{photo.file}", "label": box.label, "score": 1, "box": box[1:5]}
        for photo in sample.photos
        for box in photo.boxes
        if f"images/{photo.file}" in test
    ]
    write(tmp_path, {"found.json": json.dumps(perfect)})
    command = ("score", yolo_folder, "found.json", "--json")
    assert json.loads(railfast(*command, "--split", "split.csv"))["map50_95"] == 1
    assert json.loads(railfast(*command))["map50_95"] < 0.2


def test_score_reads_coco_results_and_counts_defects(yolo_folder, tmp_path):
    railfast("convert", yolo_folder, "--to", "coco", "--out", "coco")
    railfast("split", "coco", "--out", "split.csv")
    boxes = json.loads((tmp_path / "coco/annotations.json").read_text())["annotations"]
    write(tmp_path, {"found.json": json.dumps([box | {"score": 0.9} for box in boxes])})
    command = ("score", "coco", "found.json", "--split=split.csv", "--defect=broken")
    scores = json.loads(railfast(*command, "--json"))
    assert [scores[key] for key in ("map50_95", "f1", "defect_recall")] == pytest.approx([1] * 3)
    assert scores["threshold_from"] == "validation"
    assert "Defects caught: 100.0%" in railfast(*command)


def test_audit_of_a_converted_dataset(sample, yolo_folder, tmp_path):
    railfast("convert", yolo_folder, "--to", "voc", "--out", "voc")
    report = json.loads(railfast("audit", "voc", "--json", "--sheet", "sheet.jpg"))
    assert (report["images"], report["boxes"], report["problems"]) == (30, sample.count_boxes(), [])
    assert (tmp_path / "sheet.jpg").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("photo", "images"), [(b"not a photo", 0), ((1, 1), 1), ((30_000, 8), 1), ((3, 900), 1)]
)
def test_audit_copes_with_odd_photos(photo, images, tmp_path):
    folder = write(tmp_path / "odd", {"a.png": photo, "a.txt": "0 .5 .5 .5 .5"})
    assert json.loads(railfast("audit", folder, "--json", "--sheet", "s.jpg"))["images"] == images
    assert f"{images} photos" in railfast("audit", folder)


def test_splitting_again_keeps_photos_where_they_were(yolo_folder, tmp_path):
    railfast("split", yolo_folder, "--out", "split.csv")
    first = rows_of(tmp_path / "split.csv")
    for name in ("split.csv", "fresh.csv"):
        railfast("split", yolo_folder, "--out", name, "--seed", 1)
    assert rows_of(tmp_path / "split.csv") == first != rows_of(tmp_path / "fresh.csv")


def test_a_run_starts_from_another_and_is_recorded_in_a_study(run, yolo_folder, tmp_path):
    tracker = Tracker()
    settings = ("--data", yolo_folder, "--epochs=1", "--size=64", "--weights", run)
    railfast("train", "yolox-nano-ca", *settings, "--out=second")
    new = json.loads((tmp_path / "second/run.json").read_text())["tensors"]["new"]
    assert new
    assert all("_ca." in name for name in new)
    (recorded,) = tracker.client.search_runs([tracker.experiment])
    assert recorded.data.params["start"] != "scratch"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train yolo11 --data {data} --out x", "nearest is 'yolo11n'"),
        ("train yolo11n --data {data} --size 100 --out x", "valid value is 96"),
        ("train yolo11n --data {data} --optimizer sdg --out x", "valid value is 'sgd'"),
        ("train yolo11n --data nowhere --out x", "nowhere does not exist"),
        ("train yolo11n --data {data} --epochs 2 --size 64 --out {run}", "holds a run"),
        ("predict {data} {data} --out x.json", "not a finished run"),
        ("predict {run} {data} --out x.txt", r"\.json or \.csv"),
        ("convert {data} --to voc --out {data}/voc", "inside the dataset"),
        ("convert {data} --to voc --out {run}", "already holds"),
        ("split {data} --keep --out x.csv", "no split to keep"),
        ("ui", r"no mlflow\.db"),
    ],
)
def test_mistakes_are_explained(arguments, message, run, yolo_folder):
    with pytest.raises(RailfastError, match=message):
        railfast(*(word.format(data=yolo_folder, run=run) for word in arguments.split()))


@pytest.mark.parametrize("words", ["audit nowhere", "train yolo11n --data nowhere --out run"])
def test_a_mistake_ends_the_process_with_one_line(words, monkeypatch):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)  # so that `train` restarts itself
    program = "from railfast.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *words.split()], capture_output=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, b"", 1)
    assert b"nowhere" in done.stderr
