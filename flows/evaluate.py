"""Scores the stored detections, and judges the differences between models."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from prefect import flow

from flows.support.console import say
from flows.support.inputs import load_arrangements, load_leaky_arrangement, load_runs, views_of
from railfast import workspace
from railfast.config import Params, load_params
from railfast.data.annotations import dataset_from, load_dataset
from railfast.data.splitting.folds import advice_on_size
from railfast.data.splitting.split_files import load_split
from railfast.evaluation.alarms import resolved_budget
from railfast.evaluation.metrics import Scores
from railfast.evaluation.resampling import RESAMPLES, ScoredSet
from railfast.evaluation.study import SeedScores, StudyScorer, examples, inflation
from railfast.evaluation.summary import size_edges
from railfast.models.catalogue import SCRATCH, Variant
from railfast.provenance import provenance
from railfast.storage import read_record, write_record

Runs = Sequence[Mapping[str, Any]]


def _files(runs: Runs) -> dict[str, list[list[Path]]]:
    files: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        files[run["model"]][run["seed"]].append(workspace.DETECTIONS / f"{run['name']}.safetensors")
    return {model: list(seeds.values()) for model, seeds in files.items()}


def _facts(model: str, runs: Runs) -> dict[str, Any]:
    own = [run for run in runs if run["model"] == model]
    return {
        **{key: own[0][key] for key in ("model", "base", "modules", "params", "size_kb")},
        **{f"val_{k}": mean(run["best"][f"val_{k}"] for run in own) for k in Scores._fields},
        "start": SCRATCH if own[0]["start"] == SCRATCH else "pretrained",
        "runs": [run["name"] for run in own],
    }


def _leakage(
    runs: Runs, honest: StudyScorer, scored: Mapping[str, Sequence[SeedScores]]
) -> list[dict[str, Any]]:
    scorer = StudyScorer(views_of([load_leaky_arrangement()], False, None), None)
    return [
        {"model": model, "runs": _facts(model, runs)["runs"]}
        | inflation((honest, scored[model]), (scorer, seeds))
        for model, seeds in scorer.score_models(_files(runs)).items()
    ]


def _about_data(params: Params, scorer: StudyScorer, first_training: Any) -> dict[str, Any]:
    dataset, test = load_dataset(workspace.INGESTED), scorer.test
    split = load_split(workspace.SPLIT, dataset)
    parts = {
        "train, in fold 1" if split.folds else "train": first_training,
        "val": split.part(dataset, "val"),
        f"test, over {len(split.folds)} folds" if split.folds else "test": test.dataset,
    }
    return {
        "data": "synthetic" if dataset.synthetic else "user",
        "classes": dataset.classes,
        "defects": dataset.defects,
        "splits": {
            k: {"photos": len(p.photos), "boxes": p.count_boxes()} for k, p in parts.items()
        },
        "test_groups": len(set(test.groups)),
        "size_edges": size_edges(test.truth),
        "split_notes": split.notes,
        "advice": advice_on_size(split),
        "metres_per_photo": params.evaluate.metres_per_photo,
        "provenance": provenance(dataset.digest),
    }


@flow
def evaluate() -> None:
    params, folds, speeds = load_params(), load_arrangements(), read_record(workspace.SPEEDS)
    settings, everything = params.evaluate, load_runs()
    runs, leaky = ([run for run in everything if run["leaky"] == kind] for kind in (False, True))
    outside = read_record(workspace.EXTERNAL) if settings.external else {}
    external = ScoredSet(dataset_from(outside, Path()), outside["groups"]) if outside else None
    val = folds[0].val
    budget = resolved_budget(settings.budget, len(val.photos)) if val.defects else None

    scorer = StudyScorer(views_of(folds, settings.conditions, external), budget, settings.metric)
    scored = scorer.score_models(_files(runs))
    rows = {
        model: {"model": model}
        | scorer.summarise(seeds)
        | _facts(model, runs)
        | speeds["models"][model]
        for model, seeds in scored.items()
    }
    variants = [Variant.from_record(row) for row in rows.values()]
    on_validation = {model: row[f"val_{settings.metric}"] for model, row in rows.items()}
    scores = {
        "study": params.study,
        "metric": settings.metric,
        "hardware": speeds["hardware"],
        "budget": budget,
        **_about_data(params, scorer, folds[0].train[0]),
        "models": list(rows.values()),
        **scorer.verdicts(variants, scored),
        "external_notes": outside.get("notes", []),
        "leakage": _leakage(leaky, scorer, scored) if leaky else [],
        "examples": examples(variants, scored, on_validation),
    }
    write_record(workspace.SCORES, scores)
    photos = len(scorer.test.groups)
    say(f"Scored {len(runs)} runs on {RESAMPLES:,} resamples of {photos} test photos.")
