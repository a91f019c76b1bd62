"""Expands the training split offline, and previews what training will see."""

from prefect import flow

from flows.console import say
from railfast import workspace
from railfast.config import load_params
from railfast.data.annotations import load_dataset, save_dataset
from railfast.data.expansion import expand, write_preview
from railfast.data.loading import TrainingBatches
from railfast.data.split_files import load_split


@flow
def augment() -> None:
    study, dataset = load_params().resolved, load_dataset(workspace.INGESTED)
    train = load_split(workspace.SPLIT, dataset).part(dataset, "train")
    copies = expand(train, study.copies, study.recipe, workspace.AUGMENTED / "images")
    save_dataset(copies, workspace.AUGMENTED)
    batches = TrainingBatches([train, copies], study.recipe, 0, workspace.state("decoded"))
    write_preview(batches, dataset.classes, workspace.AUGMENT_PREVIEW)
    say(f"Added {len(copies.photos)} augmented copies to {len(train.photos)} training photos.")
