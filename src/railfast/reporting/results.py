"""A study's tables, from its scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from railfast.data.augmenting.conditions import CONDITIONS, STRENGTHS
from railfast.evaluation.contrasts import families
from railfast.evaluation.resampling import PAPER_RESAMPLES, RESAMPLES
from railfast.evaluation.summary import SIZES
from railfast.models.catalogue import Variant
from railfast.reporting.tables import TICK, Row, Table, per_cent, signed

Scores = Mapping[str, Any]
Column = tuple[str, Callable[[Row], str]]

METRIC_NAMES = {"map50": "mAP50", "map50_95": "mAP50:95"}


def leader(scores: Scores) -> Row:
    """Chosen on validation: the test split only reports."""
    return max(scores["models"], key=lambda row: row[f"val_{scores['metric']}"])


def labelled(row: Row) -> str:
    return str(row["model"] + " (pretrained)" * (row.get("start") == "pretrained"))


def _share(heading: str, key: str) -> Column:
    return heading, lambda row: per_cent(row.get(key))


def _spread(key: str) -> Column:
    return METRIC_NAMES[key], lambda row: f"{per_cent(row[key])} ± {per_cent(row[f'{key}_sd'])}"


def _range(heading: str, key: str, show: Callable[[float], str]) -> Column:
    ends = itemgetter(key, f"{key}_low", f"{key}_high")
    return heading, lambda row: "{} ({} to {})".format(*map(show, ends(row)))


def interval(row: Row, prefix: str = "") -> str:
    low, high = row[f"{prefix}low"], row[f"{prefix}high"]
    return "none" if low is None else f"{signed(low)} to {signed(high)}"


MODEL: Column = "Model", labelled
ACCURACY = _spread("map50"), _spread("map50_95")
AT_THRESHOLD = _share("P", "precision"), _share("R", "recall"), _share("F1", "f1")
COST: tuple[Column, ...] = (
    ("Params", lambda row: f"{row['params'] / 1e6:.2f} M"),
    ("Size KB", lambda row: f"{row['size_kb']:,}"),
    ("FPS", lambda row: f"{row['fps']:.{int(row['fps'] < 10)}f}"),
)
MISS_RATE: Column = "Miss rate", "{0[miss_rate]:.3f}".format
CLASS_COLUMNS: tuple[Column, ...] = (
    ("Class", itemgetter("class")),
    *(_share("AP50", "ap50"), _share("AP50:95", "ap50_95"), _share("VOC AP", "voc_ap50")),
    *(*AT_THRESHOLD, MISS_RATE),
)
DIFFERENCE: tuple[Column, ...] = (
    ("Difference", lambda row: signed(row["difference"])),
    ("95% interval", interval),
    ("Verdict", itemgetter("verdict")),
    _share("Detectable", "detectable"),
)


def _what_sd_covers(scores: Scores) -> str:
    seeds = scores["models"][0]["seeds"]
    if seeds >= PAPER_RESAMPLES:
        return (
            f"Per cent; mean ± SD of {seeds} independent trainings on the same test photos, "
            "without the highest and lowest. This SD covers training, not the choice of photos."
        )
    return (
        f"Per cent, averaged over {seeds} seed{'s' * (seeds > 1)}; mean ± SD of {PAPER_RESAMPLES} "
        f"resamples of the {scores['test_groups']} test groups, without the highest and lowest. "
        "This SD covers the choice of test photos, not training."
    )


def _marked(table: Table, scores: Scores) -> Table:
    """Says in every form of the table which data and which starting weights it rests on."""
    starts = {row["model"]: row["start"] for row in scores["models"]}
    rows = [
        {
            **row,
            "data": scores["data"],
            **({"start": starts[m]} if (m := row.get("model")) in starts else {}),
        }
        for row in table.rows
    ]
    mark = " (synthetic data)" * (scores["data"] == "synthetic")
    return replace(table, title=table.title + mark, rows=rows)


def results_table(scores: Scores) -> Table:
    note = f"{_what_sd_covers(scores)} Seed SD is that of mAP50:95 between trainings."
    columns = (MODEL, *ACCURACY, _share("Seed SD", "map50_95_seed_sd"), *COST)
    return _marked(Table("results", "Test results", scores["models"], columns, note), scores)


def _verdicts(name: str, title: str, rows: Sequence[Row], scores: Scores, *first: Column) -> Table:
    starts = {row["model"]: labelled(row) for row in scores["models"]}
    against: Column = "Against", lambda row: starts[row["against"]]
    note = (
        f"Points of {METRIC_NAMES[scores['metric']]} on the whole test set. The intervals cover "
        f"seeds and {RESAMPLES:,} resamples of the test groups, and hold for the table as a whole. "
        "A true difference of the detectable size would be found four times in five."
    )
    columns = (*first, MODEL, against) if rows and rows[0]["against"] else first
    return Table(name, title, rows, (*columns, *DIFFERENCE), note)


def verdict_table(scores: Scores) -> Table:
    table = _verdicts("verdicts", "Which differences are real", scores["comparisons"], scores)
    remedy: Column = "To settle it", itemgetter("to_settle")
    return _marked(replace(table, columns=(*table.columns, remedy)), scores)


def headline_tables(scores: Scores) -> list[Table]:
    return [table for table in (results_table(scores), verdict_table(scores)) if table.rows]


def _ablations(scores: Scores) -> Iterator[Table]:
    rows = {row["model"]: row for row in scores["models"]}
    verdicts = {row["model"]: row for row in scores["comparisons"]}
    for base, *others in families([Variant.from_record(row) for row in rows.values()]):
        labels = list({label: None for v in others for label in v.modules})
        if not labels:
            continue
        members = [
            {**rows[v.name], **{f"has_{label}": label in v.modules for label in labels}}
            | ({k: x for k, x in verdicts[v.name].items() if k != "to_settle"} if v != base else {})
            for v in (base, *others)
        ]
        ticks = [(k, lambda row, k=k: TICK * row[f"has_{k}"]) for k in labels]
        change: Column = (
            "Against the base",
            lambda row: (
                f"{signed(row['difference'])}, {row['verdict']}" if "verdict" in row else ""
            ),
        )
        columns = (MODEL, *ticks, *AT_THRESHOLD[:2], *ACCURACY, change, *COST)
        note = f"{_what_sd_covers(scores)} Verdicts are on {METRIC_NAMES[scores['metric']]}."
        yield Table(f"ablation-{base.name}", f"Ablation of {base.name}", members, columns, note)
        if effects := scores["effects"].get(base.name):
            module: Column = "Module or interaction", itemgetter("model")
            title = f"Each module's effect on {base.name}, from the models that differ in it alone"
            yield _verdicts(f"effects-{base.name}", title, effects, scores, module)


def _comparison(scores: Scores) -> Iterator[Table]:
    latency: Column = "p50 / p95 ms", "{0[latency_p50_ms]:.1f} / {0[latency_p95_ms]:.1f}".format
    columns = (
        *(MODEL, *AT_THRESHOLD, _share("VOC mAP", "voc_map50"), *ACCURACY),
        MISS_RATE,
        ("GFLOPs", "{0[gflops]:.2f}".format),
        *(*COST, latency),
    )
    note = (
        f"{_what_sd_covers(scores)} P, R and F1 are class means at the threshold with the best F1 "
        "on validation. Miss rate is the class mean of the log-average. Speed is at batch 1, with "
        f"pre- and post-processing, on {scores['hardware']}."
    )
    yield Table("comparison", "All models compared", scores["models"], columns, note)

    by_class = [
        {"model": row["model"], "class": name, **own}
        for row in scores["models"]
        for name, own in row["classes"].items()
    ]
    columns = (MODEL, *CLASS_COLUMNS)
    yield Table("classes", "Scores by class", by_class, columns, "On the whole test set.")


def _inspection(scores: Scores) -> Iterator[Table]:
    models, budget = scores["models"], scores["budget"]
    if "defect_recall" in models[0]:
        unit, scale = ("km", 1000 / m) if (m := scores["metres_per_photo"]) else ("photo", 1)
        columns: Sequence[Column] = (
            MODEL,
            _range("Defects caught, %", "defect_recall", per_cent),
            _range(f"False alarms per {unit}", "false_alarms", lambda x: f"{x * scale:.3g}"),
            ("Threshold", "{0[alarm_threshold]:.3f}".format),
        )
        note = (
            f"The threshold allows {budget * scale:.3g} false alarms per {unit} on validation; "
            "the figures are on test, with 95% intervals. A defect given another defect's class "
            f"counts as caught. The defects are {', '.join(scores['defects'])}."
        )
        keys = [key for key in models[0] if key.startswith(("defect_", "false_", "alarm_"))]
        rows = [{key: row[key] for key in ("model", *keys)} for row in models]
        yield Table("defects", "Defects caught within the false-alarm budget", rows, columns, note)

    rows = [{"model": row["model"], **row["sizes"]} for row in models]
    note = "mAP50:95 on each third of the test boxes, parted at {:.0f} and {:.0f} px across."
    columns = (MODEL, *(_share(size.title(), size) for size in SIZES))
    yield Table("sizes", "Scores by object size", rows, columns, note.format(*scores["size_edges"]))


def _by_condition(
    name: str, title: str, verdicts: Mapping[str, Sequence[Row]], scores: Scores, *more: Column
) -> Table:
    rows = [{"condition": c, **row} for c, own in verdicts.items() for row in own]
    return _verdicts(name, title, rows, scores, ("Condition", itemgetter("condition")), *more)


def _robustness(scores: Scores) -> Iterator[Table]:
    whole, metric = f"whole_{scores['metric']}", METRIC_NAMES[scores["metric"]]
    if scores["conditions"]:
        rows = [
            {"model": row["model"], "clear": row[whole]}
            | {k: v[whole] for k, v in row["views"].items()}
            for row in scores["models"]
        ]
        worse = [_share(f"{c.title()} {s}", f"{c}-{s}") for c in CONDITIONS for s in STRENGTHS]
        note = f"{metric} on test photos changed by simulation. Each strength doubles the last."
        columns = (MODEL, _share("Clear", "clear"), *worse)
        yield Table("conditions", "Scores in simulated bad conditions", rows, columns, note)
        title = "Differences in simulated conditions, averaged over their strengths"
        yield _by_condition("condition-verdicts", title, scores["conditions"], scores)
        for base, effects in scores.get("condition_effects", {}).items():
            title = f"Each module's effect on {base} in simulated conditions"
            module: Column = "Module", itemgetter("model")
            yield _by_condition(f"condition-effects-{base}", title, effects, scores, module)
    if notes := scores["external_notes"]:
        rows = [{"model": row["model"], **row["views"]["external"]} for row in scores["models"]]
        yield Table("external", "The external dataset", rows, (MODEL, *ACCURACY), " ".join(notes))
        title = "Differences on the external dataset"
        yield _verdicts("external-verdicts", title, scores["external"], scores)


def _leakage(scores: Scores) -> Iterator[Table]:
    def both_ways(key: str) -> list[Column]:
        return [
            _share(f"{METRIC_NAMES[key]}, split first", key),
            _share("Augmented first (leaky)", f"leaky_{key}"),
            ("Inflation", lambda row: signed(row[f"{key}_inflation"])),
            ("95% interval", lambda row: interval(row, f"{key}_inflation_")),
        ]

    note = (
        "Leaky runs augment every photo and then split the files at random, so their test photos "
        "have copies in training. They are in no other table, and cannot be exported or released. "
        "Each interval covers both ways' seeds and test photos."
    )
    columns = (MODEL, *both_ways("map50"), *both_ways("map50_95"))
    yield Table(
        "leakage", "What augmenting before the split adds", scores["leakage"], columns, note
    )


def tables_by_section(scores: Scores) -> dict[str, list[Table]]:
    sections = {
        "ablations": _ablations,
        "comparison": _comparison,
        "inspection": _inspection,
        "robustness": _robustness,
        "leakage": _leakage,
    }
    return {"results": headline_tables(scores)} | {
        name: [_marked(table, scores) for table in tables(scores) if table.rows]
        for name, tables in sections.items()
    }
