"""Expands the training photos offline, and previews what training will see."""

from prefect import flow

from flows.support.console import say
from railfast import workspace
from railfast.config import load_params
from railfast.data.annotations import load_dataset, save_dataset
from railfast.data.augmenting.expansion import expand, write_preview
from railfast.data.augmenting.loading import TrainingBatches
from railfast.data.splitting.folds import ever_trained_on
from railfast.data.splitting.split_files import load_split

LEAKY_COPIES = 2  # paper 1 grew its set about threefold


@flow
def augment() -> None:
    params, dataset = load_params(), load_dataset(workspace.INGESTED)
    study, train = (
        params.resolved,
        dataset.at(ever_trained_on(load_split(workspace.SPLIT, dataset))),
    )
    copies = expand(train, study.copies, study.recipe, workspace.AUGMENTED / "images")
    save_dataset(copies, workspace.AUGMENTED)
    if params.evaluate.leakage:
        folder = workspace.LEAKY_COPIES
        save_dataset(expand(dataset, LEAKY_COPIES, study.recipe, folder / "images"), folder)
    batches = TrainingBatches([train, copies], study.recipe, 0, workspace.state("decoded"))
    write_preview(batches, dataset.classes, workspace.AUGMENT_PREVIEW)
    say(f"Added {len(copies.photos)} augmented copies to {len(train.photos)} training photos.")
