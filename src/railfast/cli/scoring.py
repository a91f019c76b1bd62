"""`railfast score`: any tool's detections, scored as a study's are."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from railfast.cli.options import (
    AsJson,
    Budget,
    DatasetPath,
    Defects,
    SplitTable,
    remark,
    stop_or_warn,
    synthetic_mark,
)
from railfast.errors import RailfastError

if TYPE_CHECKING:
    from railfast.data.annotations import Dataset
    from railfast.data.detections import Detections


def _scores(
    dataset: Dataset, found: list[Detections], table: Path | None, budget: float | None
) -> dict[str, Any]:
    from railfast.data.detections import Found
    from railfast.data.splitting.grouping import connected_groups
    from railfast.data.splitting.kinship import Grouping, find_links
    from railfast.data.splitting.split_files import read_split_table
    from railfast.evaluation import summary
    from railfast.evaluation.alarms import resolved_budget, summarise_alarms
    from railfast.evaluation.matching import match
    from railfast.evaluation.metrics import resampled_scores
    from railfast.evaluation.resampling import ScoredSet
    from railfast.inference.postprocess import REPORTING_CONFIDENCE

    splits, links = read_split_table(table, dataset) if table else (["test"] * len(found), [])
    groups = connected_groups(len(found), [*links, *find_links(dataset.photos, (), Grouping())])

    def part(name: str) -> tuple[ScoredSet, Found] | None:
        members = [index for index, split in enumerate(splits) if split == name]
        if not any(dataset.photos[index].has_targets for index in members):
            return None
        return ScoredSet(dataset.at(members), groups[members].tolist()), Found.of(
            found[i] for i in members
        )

    test, val = part("test"), part("val")
    if not test:
        raise RailfastError(
            f"{table or 'The dataset'} has no labelled test photos to score against."
        )
    if val and len(val[1].scores):
        budget = resolved_budget(budget, len(val[0].groups)) if dataset.defects else None
        thresholds, origin = summary.choose_thresholds(*val, budget), "validation"
    elif dataset.defects:
        raise RailfastError("--defect needs --split, and detections on its validation photos.")
    else:
        thresholds, origin = summary.Thresholds(REPORTING_CONFIDENCE), "default"

    scores = summary.score_detections(*test, thresholds)
    resampled = resampled_scores(match(test[0].truth, test[1]), test[0].weights)
    spread = summary.summarise_resamples(resampled[None])
    if (counts := summary.defect_counts(*test, thresholds)) is not None:
        scores |= summarise_alarms([counts], test[0])
        scores |= {"alarm_threshold": thresholds.alarm, "false_alarm_budget": budget}
    return {
        "images": len(test[0].groups),
        "groups": len(set(test[0].groups)),
        "synthetic": dataset.synthetic,
        **{key: spread[key] for key in ("map50_sd", "map50_95_sd")},
        "threshold_from": origin,
        **scores,
    }


def _show(scores: dict[str, Any]) -> None:
    from railfast.reporting.results import CLASS_COLUMNS
    from railfast.reporting.tables import Table

    print(
        f"mAP50 {scores['map50']:.1%} ± {100 * scores['map50_sd']:.1f}, mAP50:95 "
        f"{scores['map50_95']:.1%} ± {100 * scores['map50_95_sd']:.1f} on {scores['images']} photos"
        f"{synthetic_mark(scores['synthetic'])}; ± is the SD over resamples of "
        f"{scores['groups']} groups.\n"
    )
    rows = [{"class": name, **own} for name, own in scores["classes"].items()]
    print(Table("", "", rows, CLASS_COLUMNS).as_text())
    print(f"\nP, R and F1 are at the {scores['threshold_from']} threshold, {scores['threshold']}.")
    if "defect_recall" in scores:
        print(
            "Defects caught: {defect_recall:.1%} ({defect_recall_low:.1%} to "
            "{defect_recall_high:.1%}), with {false_alarms:.3g} false alarms per photo.".format(
                **scores
            )
        )


def score(
    path: DatasetPath,
    detections: Annotated[
        Path, typer.Argument(help="JSON from `predict --conf 0.001`, or COCO results.")
    ],
    split: SplitTable = None,
    defect: Defects = None,
    false_alarms: Budget = None,
    as_json: AsJson = False,
) -> None:
    """Score detections on a dataset, or on the test part of --split."""
    from railfast.data.ingest.classes import ClassRules, apply_rules
    from railfast.data.ingest.detection_files import read_detections
    from railfast.data.ingest.reading import read_dataset
    from railfast.data.ingest.source import opened_source

    if false_alarms and not defect:
        raise RailfastError("--false-alarms needs the defect classes, each with --defect.")
    with opened_source(path) as root:
        dataset, problems = read_dataset(root)
        stop_or_warn(problems, path)
        found = read_detections(detections, dataset)
    dataset = apply_rules(dataset, ClassRules(defects=tuple(defect or ())))
    scores = _scores(dataset, found, split, false_alarms)
    if min((own.scores.min(initial=1) for own in found), default=1) > 0.1:
        remark("No detection scores under 0.1. If weaker ones were dropped, AP is understated.")
    print(json.dumps(scores, indent=1)) if as_json else _show(scores)
