"""Exports a run, and keeps the export only if it scores like the run on real photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from railfast.data.annotations import Dataset, dataset_from
from railfast.data.detections import Found
from railfast.data.images import PAD_GREY, Resized, pad_to_square, read_image
from railfast.data.ingest.classes import ClassRules, apply_rules
from railfast.data.ingest.source import opened_source
from railfast.errors import RailfastError
from railfast.evaluation.alarms import counts_per_photo, match_defects, resolved_budget
from railfast.evaluation.matching import match
from railfast.evaluation.metrics import mean_average_precision
from railfast.evaluation.resampling import ScoredSet
from railfast.evaluation.summary import choose_thresholds
from railfast.inference.exported import FILES, MANIFEST, networks_in
from railfast.inference.postprocess import NMS_IOU
from railfast.inference.predictor import Predictor
from railfast.inference.pytorch import predictor_of
from railfast.models.catalogue import Modules
from railfast.models.weights import load_weights, weights_file
from railfast.parallel import map_threads
from railfast.shipping import convert
from railfast.storage import file_digest, read_record, write_record, write_text
from railfast.workspace import PHOTOS, RECORD

TOLERANCE = {False: 0.002, True: 0.01}  # of mAP50:95, in floating point and in INT8
REQUIREMENTS = "requirements.txt"
RUNTIME = {"onnx": "onnxruntime", "openvino": "openvino"}
LIGHT_PACKAGES = (
    *("numpy", "opencv-python-headless", "pillow", "joblib", "safetensors", "typer", "tqdm"),
    *("lxml", "pyyaml"),
)


class ExportOptions(NamedTuple):
    format: str
    int8: bool = False
    defects: Sequence[str] = ()  # by default, the run's
    budget: float | None = None  # false alarms per photo
    data: Path | None = None  # where the run's photos are, if they have moved


def resized(dataset: Dataset, size: int) -> Iterator[Resized]:
    return map_threads(
        lambda p: Resized(read_image(dataset.path(p), size)[0], (p.width, p.height)), dataset.photos
    )


def validate(predictor: Predictor, val: Dataset, budget: float | None) -> dict[str, Any]:
    """Scores on validation, and the thresholds chosen there. Classes are matched by name."""
    photos, found = ScoredSet(val, ()), Found.of(predictor.detect(resized(val, predictor.size)))
    found = found.as_classes(predictor.classes, val.classes)
    budget = resolved_budget(budget, len(val.photos)) if val.defects else None
    thresholds, recall = choose_thresholds(photos, found, budget), None
    if thresholds.alarm is not None:
        defects, caught, _ = counts_per_photo(match_defects(photos, found), thresholds.alarm).sum(1)
        recall = float(caught / defects) if defects else None
    return {
        **mean_average_precision(match(photos.truth, found))._asdict(),
        "threshold": thresholds.reporting,
        "alarm_threshold": thresholds.alarm,
        "false_alarm_budget": budget,
        "defect_recall": recall,
    }


@contextmanager
def _photos_of(run: Path, source: Path) -> Iterator[list[Dataset]]:
    """The run's calibration and validation photos."""
    remedy = "Give the dataset that it was trained on as --data."
    if not source.exists():
        raise RailfastError(f"{run} was trained on {source}, which is not there. {remedy}")
    with opened_source(source) as root:
        parts = [dataset_from(read_record(run / PHOTOS)[part], root) for part in ("train", "val")]
        for photo in (photo for part in parts for photo in part.photos):
            path = root / photo.file
            if not path.is_file() or file_digest(path) != photo.digest:
                raise RailfastError(
                    f"{path} is missing, or has changed since {run} was trained. {remedy}"
                )
        yield parts


def _source_of(run: Path, record: dict[str, Any]) -> Path:
    """A study's run names its photos from the study folder, which may be anywhere by now."""
    source = Path(record["data_source"])
    return next((top / source for top in run.resolve().parents if (top / source).exists()), source)


def _first_that_verifies(
    attempts: Iterable[str], score: Callable[[], dict[str, Any]], expected: float, int8: bool
) -> dict[str, Any]:
    gaps = []
    for spared in attempts:
        scores = score()
        gaps.append(abs(scores["map50_95"] - expected))
        if gaps[-1] <= TOLERANCE[int8]:
            return scores | {"pytorch_map50_95": expected, "kept_in_floats": spared}
    raise RailfastError(
        f"The export's mAP50:95 on validation is {min(gaps):.4f} from PyTorch's {expected:.4f}, "
        f"and the limit is {TOLERANCE[int8]}, so it was not kept."
        + " Export in floating point instead."
        * int8
    )


def export(
    run: Path, out: Path, options: ExportOptions, declared: Callable[[], Modules] = dict
) -> dict[str, Any]:
    """Returns the manifest. `out` is made only once the export is verified."""
    run = weights_file(run).parent
    record, kind = read_record(run / RECORD), options.format
    if record["leaky"]:
        raise RailfastError(f"{run} is from the leakage experiment, and cannot be shipped.")
    model, (variant, classes, size) = load_weights(run, declared)
    model.fuse()
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        _photos_of(run, options.data or _source_of(run, record)) as (train, val),
        TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch,
    ):
        val = apply_rules(val, ClassRules(defects=tuple(options.defects)))
        pytorch = predictor_of(model, classes, size)
        expected = validate(pytorch, val, options.budget)["map50_95"]
        train = train if options.int8 else train.at([0])
        examples = [pad_to_square(photo.pixels)[None] for photo in resized(train, size)]

        (folder := Path(scratch) / "export").mkdir()
        onnx = (folder if kind == "onnx" else folder.parent) / FILES["onnx"][0]
        convert.to_onnx(model, variant, examples[0], onnx)
        attempts: Iterable[str] = ["everything"]
        if options.int8:
            attempts = convert.quantisations(onnx, variant, examples, folder)
        elif kind == "openvino":
            convert.to_openvino(onnx, variant, folder)

        def score() -> dict[str, Any]:
            exported = replace(pytorch, network=networks_in(folder, kind)(1), batch=1)
            return validate(exported, val, options.budget)

        scores = _first_that_verifies(attempts, score, expected, options.int8)
        manifest = {
            **{key: record[key] for key in ("model", "name", "fingerprint", "data_hash", "start")},
            **{"format": kind, "int8": options.int8, "synthetic": val.synthetic},
            **{"classes": classes, "defects": val.defects, "size": size},
            "input": f"RGB bytes, 1×{size}×{size}×3: the upright photo with its longer side at "
            f"{size}, padded right or below with {PAD_GREY}",
            "needs_nms": model.needs_nms,
            "nms_iou": NMS_IOU,
            **{key: scores.pop(key) for key in ("threshold", "alarm_threshold")},
            "size_kb": round(sum((folder / file).stat().st_size for file in FILES[kind]) / 1024),
            "validation": {"photos": len(val.photos), **scores},
        }
        write_record(folder / MANIFEST, manifest, indent=1)
        packages = (RUNTIME[kind], *LIGHT_PACKAGES)
        write_text(folder / REQUIREMENTS, "".join(f"{p}=={version(p)}\n" for p in packages))
        folder.replace(out)
    return manifest
