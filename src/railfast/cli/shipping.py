"""Commands that export a model and run it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from railfast.cli.options import Budget, Defects, remark, require_new_folder, require_suffix
from railfast.errors import RailfastError, nearest

if TYPE_CHECKING:
    from railfast.inference.predictor import Predictor, Result
    from railfast.inference.sources import Source

Model = Annotated[
    str, typer.Argument(help="A run folder, an export, or models:/railfast@champion.")
]
SourcePath = Annotated[Path, typer.Argument(help="A photo, a folder, a quoted glob or a video.")]
Tile = Annotated[int | None, typer.Option(min=32, help="Look at tiles of this many pixels.")]


def export(
    model: Annotated[Path, typer.Argument(help="A run folder.")],
    kind: Annotated[Literal["onnx", "openvino"], typer.Option("--format")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantise; for openvino.")] = False,
    defect: Defects = None,
    false_alarms: Budget = None,
    data: Annotated[Path | None, typer.Option(help="The run's dataset, if it has moved.")] = None,
) -> None:
    """Export a run, and verify the export on its validation photos."""
    if int8 and kind != "openvino":
        raise RailfastError("--int8 needs --format openvino.")
    require_new_folder(out)
    from railfast.api import declared_modules
    from railfast.hardware import prepare_process
    from railfast.shipping.export import ExportOptions, export

    prepare_process()
    options = ExportOptions(kind, int8, defect or (), false_alarms, data)
    manifest = export(model, out.resolve(), options, declared_modules)
    scores, mark = manifest["validation"], " synthetic" * manifest["synthetic"]
    print(
        f"Wrote {out}, {manifest['size_kb']:,} KB. mAP50:95 on {scores['photos']}{mark} validation "
        f"photos: {scores['map50_95']:.2%}, against {scores['pytorch_map50_95']:.2%} in PyTorch."
    )


def _open(model: str, source: Path) -> tuple[Predictor, Source]:
    from railfast.api import load
    from railfast.inference.sources import Source

    frames = Source.of(source)
    predictor = load(model)
    if predictor.synthetic:
        remark("This model learnt from synthetic scenes.")
    return predictor, frames


def _with_progress(results: Iterator[Result], source: Source) -> Iterator[Result]:
    from tqdm import tqdm

    return iter(
        tqdm(results, total=source.length or None, unit=" images", leave=False, disable=None)
    )


def predict(
    model: Model,
    source: SourcePath,
    out: Annotated[Path, typer.Option(help="A .json, .csv or .mp4; with --to, a new folder.")],
    conf: Annotated[
        float | None, typer.Option(min=0, max=1, help="[default: an export's own, or 0.25]")
    ] = None,
    to: Annotated[
        Literal["images", "voc", "yolo"] | None, typer.Option(help="A file per photo.")
    ] = None,
    tile: Tile = None,
) -> None:
    """Find fasteners in photos or a video."""
    from railfast.inference import outputs

    require_new_folder(out) if to else require_suffix(out, (".json", ".csv", ".mp4"))
    predictor, frames = _open(model, source)
    as_video = not to and out.suffix.lower() == ".mp4"
    if as_video and (not frames.rate or out.exists()):
        raise RailfastError(f"--out {out} must be a new file, and needs a video as the source.")
    failures, counts = [], {"detections": 0, "images": 0}

    def readable() -> Iterator[Result]:
        for result in _with_progress(predictor.results(frames, conf, tile), frames):
            if result.found is None:
                failures.append(f"{result.frame.place['file']}: {result.frame.problem}")
            else:
                counts["detections"] += len(result.found.scores)
                counts["images"] += 1
                yield result

    if to:
        outputs.write_folder(readable(), predictor, out, to)
    elif as_video:
        outputs.write_video(readable(), predictor, out, frames.rate or 0)
    else:
        outputs.write_rows(readable(), predictor, out, video=bool(frames.rate))
    print(f"Wrote {counts['detections']} detections in {counts['images']} images to {out}.")
    if failures:
        raise RailfastError("\n  ".join([f"{len(failures)} files were not assessed:", *failures]))


def inspect(
    model: Model,
    source: SourcePath,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    defect: Defects = None,
    conf: Annotated[
        float | None, typer.Option(min=0, max=1, help="The score that raises an alarm.")
    ] = None,
    speed_kmh: Annotated[
        float | None, typer.Option(help="For chainage; negative if it falls.")
    ] = None,
    start_m: Annotated[float, typer.Option(help="The chainage of the first image.")] = 0,
    tile: Tile = None,
) -> None:
    """List the defective fasteners in a folder or video, for a maintenance crew."""
    from railfast.inference.inspection import Inspection
    from railfast.reporting.inspection import PAGE, write_inspection

    require_new_folder(out)
    predictor, frames = _open(model, source)
    for name in set(defect or ()) - set(predictor.classes):
        raise RailfastError(
            f"The model has no class '{name}'. The nearest is '{nearest(name, predictor.classes)}'."
        )
    if defect and set(defect) != set(predictor.defects):  # its alarm threshold is for other classes
        predictor = replace(predictor, defects=tuple(defect), alarm_threshold=None)
    if not predictor.defects:
        raise RailfastError(
            f"Say which classes are defects, each with --defect: {', '.join(predictor.classes)}."
        )
    inspection = Inspection(
        predictor if conf is None else replace(predictor, alarm_threshold=conf), out
    )
    results = _with_progress(predictor.results(frames, inspection.confidence, tile), frames)
    (inspection.of_video if frames.rate else inspection.of_photos)(results)
    print(write_inspection(inspection, source.resolve().name, speed_kmh, start_m))
    if speed_kmh and not frames.rate and inspection.first_taken is None:
        remark("The photos have no capture times, so there is no chainage.")
    print(f"Open {out / PAGE}.")


def serve(
    model: Model,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_upload_mb: Annotated[float, typer.Option(min=0.01)] = 25,
) -> None:
    """Answer HTTP requests with a model, and serve a page to try it on."""
    import uvicorn

    from railfast.api import load
    from railfast.inference.server import create_app

    app = create_app(load(model), max_upload_mb)
    remark(f"Serving http://{host}:{port}. Ctrl-C stops it.")
    uvicorn.run(app, host=host, port=port, log_level="warning")
