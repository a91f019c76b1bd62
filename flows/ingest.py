"""Draws or reads the photos, audits them, and copies them to where DVC versions them."""

from dataclasses import replace
from pathlib import Path

from prefect import flow

from flows.support.console import say
from railfast import workspace
from railfast.config import DRAWN_SAMPLE, load_params
from railfast.data.annotations import save_dataset
from railfast.data.ingest.audit import audit, describe_audit
from railfast.data.ingest.classes import apply_rules
from railfast.data.ingest.convert import copy_photos
from railfast.data.ingest.problems import Problems
from railfast.data.ingest.source import opened_source
from railfast.data.ingest.survey import survey
from railfast.data.sample.scene import draw_sample
from railfast.data.sheet import write_contact_sheet
from railfast.data.splitting.kinship import Grouping, find_links
from railfast.storage import write_record


@flow
def ingest() -> None:
    settings, images = load_params().data, workspace.INGESTED / "images"
    if settings.source == DRAWN_SAMPLE:
        say("Drawing the synthetic sample.")
        dataset, problems = draw_sample(images, settings.sample_photos), Problems()
        similar: list[tuple[int, int]] = []  # every scene has its own seed
    else:
        source = Path(settings.source)
        with opened_source(workspace.located(source)) as root:
            dataset, problems, similar = survey(root)
            problems.raise_errors(source)
            copy_photos(dataset, [images / photo.file for photo in dataset.photos])
    dataset = apply_rules(replace(dataset, root=images), settings.classes)

    save_dataset(dataset, workspace.INGESTED)
    write_record(workspace.SIMILAR, {"pairs": similar})
    report = audit(dataset, problems, find_links(dataset.photos, similar, Grouping()))
    write_record(workspace.AUDIT, report, indent=1)
    write_contact_sheet(dataset, workspace.CONTACT_SHEET)
    say(describe_audit(report, per_kind=1))
    if report["problems"]:
        say(f"{workspace.AUDIT} lists them all. Duplicates and leaks are dealt with by the split.")
