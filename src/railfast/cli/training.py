"""`railfast train`: one run, without DVC or Prefect."""

import shutil
from pathlib import Path

from railfast.cli.options import remark, stop_or_warn, synthetic_mark
from railfast.data.ingest.survey import survey
from railfast.data.splitting.kinship import Grouping, find_links
from railfast.data.splitting.split import describe, keep_split, make_split, require_boxes
from railfast.data.splitting.split_files import read_split_table, write_split_table
from railfast.errors import RailfastError
from railfast.hardware import describe_hardware, pick_device, prepare_process
from railfast.tracking.store import has_store
from railfast.training.loop import History, train
from railfast.training.planning import size_notes
from railfast.training.progress import describe_epoch
from railfast.training.runs import Run, TrainingData, holds_run, is_finished


def prepare_data(root: Path, source: Path, table: Path | None, out: Path) -> TrainingData:
    dataset, problems, similar = survey(root)
    stop_or_warn(problems, source)
    links = find_links(dataset.photos, similar, Grouping())
    own_table = out / "split.csv"
    if table:
        given, group_links = read_split_table(table, dataset)
        split = keep_split(dataset, [*links, *group_links], given)
    else:
        split = make_split(dataset, links)
    require_boxes(dataset, split, ("train", "val"))
    if not own_table.exists():
        write_split_table(own_table, dataset, split)
    elif not holds_run(out) and read_split_table(own_table, dataset)[0] != split.splits:
        raise RailfastError(f"{own_table} holds another split. Choose a new folder for --out.")
    remark(describe(split))
    return TrainingData(
        (split.part(dataset, "train"),), split.part(dataset, "val"), source.resolve()
    )


def train_with_progress(run: Run, out: Path) -> None:
    def show(history: History) -> None:
        remark(describe_epoch(history, run.recipe.epochs))

    prepare_process()
    if not is_finished(out):
        remark(
            f"Training {run.model} at {run.recipe.size} px on {describe_hardware(pick_device())}."
        )
        for note in size_notes([run]):
            remark(note)
    cache = out / ".decoded"
    record = train(run, out, cache, show)
    shutil.rmtree(cache, ignore_errors=True)
    if tensors := record["tensors"]:
        remark(
            f"It was pretrained: {len(tensors['loaded'])} tensors came from "
            f"{run.weights or 'ImageNet'} and {len(tensors['new'])} were new; run.json lists them."
        )
    best = record["best"]
    print(
        f"Best epoch {best['epoch']}: validation mAP50 {best['val_map50']:.1%}, "
        f"mAP50:95 {best['val_map50_95']:.1%}{synthetic_mark(record['synthetic'])}. "
        f"The run is in {out}."
    )
    if has_store():
        from railfast.tracking.tracker import Tracker, surviving_outage

        with surviving_outage(remark):
            Tracker().record_training(out, study="railfast train")
            remark("It is recorded in MLflow too.")
