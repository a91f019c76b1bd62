"""Commands that list and train detectors."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from railfast.cli.options import (
    DATASET_HELP,
    AsJson,
    SplitTable,
    explaining,
)


def models(classes: Annotated[int, typer.Option(min=1)] = 5, as_json: AsJson = False) -> None:
    """List the models, with their parameters and their GFLOPs at 640 px."""
    from railfast.models.catalogue import VARIANTS
    from railfast.models.registry import count_gflops, outline_of
    from railfast.reporting.tables import Table

    rows: list[dict[str, Any]] = []
    for name in VARIANTS:
        model = outline_of(name, classes)
        gflops = round(count_gflops(model, 640), 2)
        rows.append({"name": name, "params": model.count_parameters(), "gflops": gflops})
    columns = {"Model": "{0[name]}", "Parameters": "{0[params]:,}", "GFLOPs": "{0[gflops]:.2f}"}
    table = Table("", "", rows, [(heading, text.format) for heading, text in columns.items()])
    print(json.dumps(rows, indent=1) if as_json else table.as_text())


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
    from railfast.api import declared_modules
    from railfast.data.ingest.source import opened_source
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
