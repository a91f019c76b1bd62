"""Commands that work on a dataset."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from railfast.cli.options import (
    AsJson,
    DatasetPath,
    explaining,
    remark,
    require_new_folder,
    require_suffix,
    stop_or_warn,
)


def audit(
    path: DatasetPath,
    as_json: AsJson = False,
    sheet: Annotated[Path | None, typer.Option(help="Write a contact sheet to this .jpg.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every warning.")] = False,
) -> None:
    """Say what is in a dataset and what is wrong with it."""
    from railfast.data.ingest.audit import audit, describe_audit
    from railfast.data.ingest.source import opened_source, require_outside
    from railfast.data.ingest.survey import survey
    from railfast.data.sheet import write_contact_sheet
    from railfast.data.splitting.kinship import Grouping, find_links

    if sheet:
        require_suffix(sheet, (".jpg", ".jpeg"))
        require_outside(sheet, path)
    with opened_source(path) as root:
        dataset, problems, similar = survey(root)
        if sheet:
            write_contact_sheet(dataset, sheet)
    report = audit(dataset, problems, find_links(dataset.photos, similar, Grouping()))
    shown = len(report["problems"]) if everything else 5
    print(json.dumps(report, indent=1) if as_json else describe_audit(report, shown))


def convert(
    path: DatasetPath,
    to: Annotated[Literal["coco", "yolo", "voc"], typer.Option(help="The format to write.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
) -> None:
    """Copy a dataset, with its labels in another format."""
    from railfast.data.ingest.convert import convert
    from railfast.data.ingest.reading import read_dataset
    from railfast.data.ingest.source import opened_source, require_outside

    require_outside(out, path)
    require_new_folder(out)
    with opened_source(path) as root:
        dataset, problems = read_dataset(root)
        stop_or_warn(problems, path)
        for loss in convert(dataset, to, out):
            remark(loss)
    boxes = sum(dataset.count_boxes().values())
    print(f"Wrote {len(dataset.photos)} photos and {boxes} boxes to {out}.")


def split(
    path: DatasetPath,
    out: Annotated[Path, typer.Option(help="A .csv. Photos already in it keep their splits.")],
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the split that came with the data, less its leaks.")
    ] = False,
    burst_seconds: Annotated[float, typer.Option(help="Photos this close are one group.")] = 3.0,
    pattern: Annotated[
        str | None, typer.Option(help="Paths where this regex matches alike are one group.")
    ] = None,
    table: Annotated[Path | None, typer.Option(help="A CSV of `file` and `group`.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Split a dataset 8:1:1, keeping copies and bursts together."""
    from railfast.data.ingest.source import opened_source
    from railfast.data.ingest.survey import survey
    from railfast.data.splitting.kinship import Grouping, find_links
    from railfast.data.splitting.split import describe, keep_split, make_split
    from railfast.data.splitting.split_files import earlier_in_table, write_split_table

    require_suffix(out, (".csv",))
    with explaining(Grouping):
        grouping = Grouping(burst_seconds=burst_seconds, pattern=pattern, table=table)
    with opened_source(path) as root:
        dataset, problems, similar = survey(root)
    stop_or_warn(problems, path)
    links, earlier = find_links(dataset.photos, similar, grouping), earlier_in_table(out, dataset)
    if keep:
        result = keep_split(dataset, links, [photo.given_split for photo in dataset.photos])
    else:
        result = make_split(dataset, links, earlier, seed)
    write_split_table(out, dataset, result, with_withheld=not keep)
    print(describe(result))
    if result.withheld and not keep:
        print(f"  {out} still lists the photos left out; `railfast train --split` skips them.")
