"""A study's record in MLflow, made from its files alone: a parent run per model, and per search."""

from collections.abc import Mapping
from typing import Any

from mlflow.entities import Metric

from railfast import workspace
from railfast.config import Params
from railfast.data.annotations import load_dataset
from railfast.data.splitting.split_files import load_split
from railfast.storage import digest, read_record
from railfast.tracking.tracker import (
    PARENT,
    TUNING_EXPERIMENT,
    Tracker,
    metric_key,
    run_parameters,
    run_tags,
)

COSTS = ("params", "size_kb", "gflops", "fps", "latency_p50_ms", "latency_p95_ms")
PLAIN = ("map50", "map50_95", "voc_map50", "precision", "recall", "f1", "miss_rate")
SUMMARY = ("map50_sd", "map50_95_sd", "map50_95_seed_sd", "defect_recall", "false_alarms")
DEFINING = ("model", "modules", "recipe", "start", "data_hash", "source_hash")


def _test_figures(scores: Mapping[str, Any]) -> dict[str, float | None]:
    by_class = {f"ap50/{metric_key(name)}": own["ap50"] for name, own in scores["classes"].items()}
    plain = {key: scores.get(key) for key in (*PLAIN, *SUMMARY)}
    return {f"test_{key}": value for key, value in (plain | by_class).items()}


def record_model(tracker: Tracker, row: Mapping[str, Any], scores: Mapping[str, Any]) -> None:
    records = [read_record(workspace.RUNS / name / workspace.RECORD) for name in row["runs"]]
    first, costs = records[0], {key: row[key] for key in COSTS}
    fingerprint = digest([first[key] for key in DEFINING])[:12]
    parent = tracker.find_or_start(fingerprint, row["model"], run_tags(first, scores["study"]))
    for record in records:
        child = tracker.record_training(workspace.RUNS / record["name"], scores["study"])
        figures = _test_figures(row["by_seed"][record["seed"]]) | costs
        tracker.update(child, figures, tags={PARENT: parent.info.run_id})

    verdict: Mapping[str, Any] = next(
        (v for v in scores["comparisons"] if v["model"] == row["model"]), {}
    )
    figures = {
        **_test_figures(row),
        **costs,
        **{f"best_val_{key}": row[f"val_{key}"] for key in PLAIN[:2]},
        "seeds": row["seeds"],
        "difference": verdict.get("difference"),
        **{f"difference_{end}": verdict.get(end) for end in ("low", "high")},
    }
    parameters = {key: value for key, value in run_parameters(first).items() if key != "seed"}
    tracker.update(
        parent, figures, parameters, {k: verdict.get(k, "none") for k in ("verdict", "against")}
    )
    tracker.log_dataset(parent, first)
    for file in workspace.FIGURES.glob("*.svg"):
        if not file.stem.startswith("confusion-") or file.stem == f"confusion-{row['model']}":
            tracker.client.log_artifact(parent.info.run_id, str(file), "figures")
    tracker.finish(parent)


def record_searches(tuned: Mapping[str, Any], study: str) -> None:
    tracker = Tracker(TUNING_EXPERIMENT)
    for model, search in tuned.items():
        tags = {"model": model, "study": study, "data": search["data"]}
        parent = tracker.find_or_start(search["fingerprint"], f"{model} search", tags)
        for number, trial in enumerate(search["trials"]):
            own_tags = tags | {PARENT: parent.info.run_id, "pruned": str(trial["pruned"]).lower()}
            run = tracker.find_or_start(
                f"{search['fingerprint']}-{number}", f"{model}-trial{number}", own_tags
            )
            if run.info.status == "RUNNING":
                points = enumerate(trial["curve"], 1)
                curve = [Metric("val_map50_95", y, run.info.start_time, x) for x, y in points]
                tracker.update(
                    run, {"best_val_map50_95": trial["value"]}, trial["settings"], curves=curve
                )
                tracker.finish(run, "KILLED" if trial["pruned"] else "FINISHED")
        best = max(trial["value"] for trial in search["trials"])
        tracker.update(parent, {"best_val_map50_95": best, "trials": len(search["trials"])})
        tracker.finish(parent)


def record_study() -> None:
    scores, tracker = read_record(workspace.SCORES), Tracker()
    if tuned := read_record(workspace.TUNED):
        record_searches(tuned, scores["study"])
    for row in scores["models"]:
        record_model(tracker, row, scores)
    for row in scores["leakage"]:
        for name in row["runs"]:
            tracker.record_training(workspace.RUNS / name, scores["study"])


def record_release(params: Params) -> str:
    """Registers the study's export, if it has one, and says what came of it."""
    from railfast.shipping.release import why_champion_stays  # these take seconds to import
    from railfast.tracking.registry import promote

    if not workspace.CARD.exists():
        return ""
    dataset, export = load_dataset(workspace.INGESTED), workspace.RELEASE
    val = load_split(workspace.SPLIT, dataset).part(dataset, "val")
    card = workspace.CARD.read_text(encoding="utf-8")
    return promote(export, card, lambda champion: why_champion_stays(champion, export, params, val))
