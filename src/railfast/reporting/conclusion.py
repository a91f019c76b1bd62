"""What a study found, in plain words."""

from collections.abc import Iterator

from railfast.reporting.results import METRIC_NAMES, Scores, interval, labelled, leader
from railfast.reporting.tables import per_cent


def _on_differences(scores: Scores) -> Iterator[str]:
    rows, metric = scores["comparisons"], METRIC_NAMES[scores["metric"]]
    names = {row["model"]: labelled(row) for row in scores["models"]}
    open_rows = [row for row in rows if row["verdict"] == "inconclusive"]
    for row in rows:
        if row not in open_rows:
            yield (
                f"{names[row['model']]} is {row['verdict']} than {names[row['against']]}, by "
                f"{per_cent(abs(row['difference']))} points of {metric} ({interval(row)})."
            )
    seeds = scores["models"][0]["seeds"]
    if open_rows and seeds == 1:
        yield "One seed gives no verdict on any difference. Set train.seeds to 3 or more."
    elif open_rows:
        sizes = [row["detectable"] for row in open_rows if row["detectable"]]
        reach = (
            f": these would need {per_cent(min(sizes))} points of {metric} or more to show reliably"
            if sizes
            else ": this study is too small to settle these"
        )
        yield (
            f"{len(open_rows)} of {len(rows)} differences may be noise{reach}. "
            "That does not show the models to be equal."
            + " Two seeds rarely settle a difference: set train.seeds to 5."
            * (seeds == 2)
        )


def conclusion(scores: Scores) -> list[str]:
    best = leader(scores)
    sentences = [
        f"{labelled(best)} scored highest on validation. On test it reaches "
        f"{per_cent(best['map50'])}% mAP50 and {per_cent(best['map50_95'])}% mAP50:95, at "
        f"{best['fps']:.3g} frames per second."
    ]
    if "defect_recall" in best:
        low, high = (per_cent(best[f"defect_recall_{end}"]) for end in ("low", "high"))
        sentences.append(
            f"It catches {per_cent(best['defect_recall'])}% of defects ({low} to {high}), with "
            f"{best['false_alarms']:.2g} false alarms per photo."
        )
    return [*sentences, *_on_differences(scores), *scores["advice"]]
