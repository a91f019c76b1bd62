"""Commands that list, train, run and score detectors."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from railfast.cli.options import (
    DATASET_HELP,
    AsJson,
    DatasetPath,
    declared_modules,
    explaining,
    remark,
    require_suffix,
    stop_or_warn,
    synthetic_mark,
)
from railfast.errors import RailfastError

SplitTable = Annotated[Path | None, typer.Option(help="A CSV of `file` and `split`.")]


def models(classes: Annotated[int, typer.Option(min=1)] = 5, as_json: AsJson = False) -> None:
    """List the models, with their parameters and their GFLOPs at 640 px."""
    from railfast.models.catalogue import VARIANTS
    from railfast.models.registry import build_model, count_gflops
    from railfast.reporting.terminal import text_table

    rows: list[dict[str, Any]] = []
    for name in VARIANTS:
        model = build_model(name, classes)
        gflops = round(count_gflops(model, 640), 2)
        rows.append({"name": name, "params": model.count_parameters(), "gflops": gflops})
    table = [
        {"Model": row["name"], "Parameters": f"{row['params']:,}", "GFLOPs": f"{row['gflops']:.2f}"}
        for row in rows
    ]
    print(json.dumps(rows, indent=1) if as_json else text_table(table))


def train(
    model: Annotated[str, typer.Argument(help="A name from `railfast models`.")],
    data: Annotated[Path, typer.Option(help=DATASET_HELP)],
    out: Annotated[Path, typer.Option(help="The run's folder. An unfinished run resumes.")],
    split: SplitTable = None,
    epochs: Annotated[
        int | None, typer.Option(help="[default: 100; for railfast-n, by the number of photos]")
    ] = None,
    size: Annotated[int | None, typer.Option(help="A multiple of 32.  [default: 640]")] = None,
    batch: Annotated[int | None, typer.Option(help="[default: 16]")] = None,
    optimizer: Annotated[str | None, typer.Option(help="muon, adamw, adam or sgd.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="[default: by optimizer]")] = None,
    weights: Annotated[
        str | None, typer.Option(help="A run or .safetensors to start from, or `scratch`.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
) -> None:
    """Train one model, and keep its best epoch on validation."""
    from railfast.data.source import opened_source
    from railfast.models.catalogue import SCRATCH, VARIANTS, find_variant
    from railfast.recipe import Recipe, epochs_for_pretrained

    declared = {} if model in VARIANTS else declared_modules()
    variant = find_variant(model, declared)
    start: Any = Path(weights) if weights and weights != SCRATCH else weights
    options = {"epochs": epochs, "size": size, "batch": batch, "learning_rate": learning_rate}
    with explaining(Recipe):
        given = {key: value for key, value in options.items() if value is not None}
        recipe = Recipe().changed(**given, **({"optimizer": optimizer} if optimizer else {}))
    with opened_source(data) as root:
        from railfast.cli.training import prepare_data, train_with_progress
        from railfast.training.runs import Run

        photos = prepare_data(root, data, split, out)
        if variant.backbone and start != SCRATCH and epochs is None:
            recipe = recipe.changed(epochs=epochs_for_pretrained(photos.training_photos))
        train_with_progress(Run(model, seed, recipe, photos, declared, start), out)


def predict(
    model: Annotated[Path, typer.Argument(help="A run folder.")],
    source: Annotated[Path, typer.Argument(help="A photo, or a folder of photos.")],
    out: Annotated[Path, typer.Option(help="A .json or .csv file.")],
    conf: Annotated[float, typer.Option(min=0, max=1, help="The lowest score to keep.")] = 0.25,
) -> None:
    """Find fasteners in photos."""
    from railfast.data.detections import write_detections
    from railfast.hardware import prepare_process
    from railfast.inference.folder import detect_in, photos_in
    from railfast.inference.predictor import Predictor

    require_suffix(out, (".json", ".csv"))
    photos = photos_in(source)
    prepare_process()
    rows, failures = detect_in(Predictor.load(model, declared_modules), photos, conf)
    write_detections(out, rows)
    print(f"Wrote {len(rows)} detections in {len(photos) - len(failures)} photos to {out}.")
    if failures:
        raise RailfastError("\n  ".join([f"{len(failures)} photos were not assessed:", *failures]))


def score(
    path: DatasetPath,
    detections: Annotated[Path, typer.Argument(help="JSON, as `predict --conf 0.001` writes it.")],
    split: SplitTable = None,
    as_json: AsJson = False,
) -> None:
    """Score detections on a dataset, or on the test part of --split."""
    from railfast.data.detections import read_detections
    from railfast.data.reading import read_dataset
    from railfast.data.source import opened_source
    from railfast.data.split_files import read_split_table
    from railfast.evaluation.matching import match
    from railfast.evaluation.summary import summarise_matches

    with opened_source(path) as root:
        dataset, problems = read_dataset(root)
    stop_or_warn(problems, path)
    found = read_detections(detections, dataset)
    if split:
        parts = zip(dataset.photos, read_split_table(split, dataset)[0], strict=True)
        dataset = dataset.with_photos(photo for photo, part in parts if part == "test")
    scores = summarise_matches(match(dataset, (found[p.file] for p in dataset.photos)), dataset)
    if not scores["ap50"]:
        raise RailfastError(f"{split or path} has no labelled test photos to score against.")
    if as_json:
        about = {"images": len(dataset.photos), "synthetic": dataset.synthetic}
        print(json.dumps(about | scores, indent=1))
        return
    print(f"mAP50 {scores['map50']:.1%}, mAP50:95 {scores['map50_95']:.1%}", end=" ")
    print(f"on {len(dataset.photos)} photos{synthetic_mark(dataset.synthetic)}.")
    for name, value in scores["ap50"].items():
        print(f"  AP50 {value:6.1%}  {name}")


def ui(host: str = "127.0.0.1", port: int = 5000) -> None:
    """Serve the MLflow UI for the study in this folder."""
    from railfast.tracking.store import has_store, ui_command

    if not has_store():
        raise RailfastError("There is no mlflow.db here. Run `dvc repro`, or go to a study folder.")
    remark(f"MLflow is starting at http://{host}:{port}. Ctrl-C stops it.")
    command, environment = ui_command(host, port)
    os.execve(command[0], command, environment)
