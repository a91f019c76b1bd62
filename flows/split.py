"""Splits the photos 8:1:1 by group, or checks the user's own split."""

from pathlib import Path

from prefect import flow

from flows.support.console import say
from railfast import workspace
from railfast.config import load_params
from railfast.data.annotations import load_dataset
from railfast.data.splitting.folds import with_folds
from railfast.data.splitting.kinship import find_links
from railfast.data.splitting.split import describe, keep_split, make_split, require_boxes
from railfast.data.splitting.split_files import (
    earlier_in_record,
    read_split_table,
    save_split,
    write_split_table,
)
from railfast.evaluation.alarms import resolved_budget
from railfast.storage import read_record


@flow
def split() -> None:
    params = load_params()
    settings, dataset = params.split, load_dataset(workspace.INGESTED)
    if settings.table:
        settings = settings.model_copy(update={"table": workspace.located(settings.table)})
    links = find_links(dataset.photos, read_record(workspace.SIMILAR)["pairs"], settings)
    method = {"kept": bool(settings.keep), "seed": settings.seed}
    if isinstance(settings.keep, Path):
        given, group_links = read_split_table(workspace.located(settings.keep), dataset)
        result = keep_split(dataset, [*links, *group_links], given)
    elif settings.keep:
        result = keep_split(dataset, links, [photo.given_split for photo in dataset.photos])
    else:
        earlier = earlier_in_record(workspace.SPLIT, dataset, method)
        result = make_split(dataset, links, earlier, settings.seed)
    require_boxes(dataset, result)
    resolved_budget(params.evaluate.budget, len(result.members("val")))  # refuses before training
    if settings.folds:
        result = with_folds(dataset, result, links, settings.folds, settings.seed)

    save_split(workspace.SPLIT, dataset, result, method)
    write_split_table(workspace.SPLIT_TABLE, dataset, result, with_withheld=not settings.keep)
    say(describe(result))
