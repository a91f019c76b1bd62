"""The model card that goes with a release."""

from collections.abc import Sequence

from railfast.reporting.results import Scores, labelled
from railfast.reporting.tables import Row, markdown_text, per_cent


def model_card(export: Row, scores: Scores, passed_over: Sequence[str]) -> str:
    row = next(row for row in scores["models"] if row["model"] == export["model"])
    trace, precision = scores["provenance"], "INT8" if export["int8"] else "float32"
    facts = {
        "Format": f"{export['format']}, {precision}, {export['size_kb']:,} KB",
        "Input": export["input"],
        "Classes": ", ".join(export["classes"]),
        "Threshold": f"{export['threshold']:.3f}, the best F1 on validation",
        "Validation, exported": f"mAP50 {per_cent(export['map50'])}%, mAP50:95 "
        f"{per_cent(export['map50_95'])}% on {export['photos']} photos. It was chosen on these",
        "Test, in PyTorch": f"mAP50 {per_cent(row['map50'])}%, mAP50:95 "
        f"{per_cent(row['map50_95'])} ± {per_cent(row['map50_95_sd'])}%, over {row['seeds']} seeds",
        "Speed, exported": f"{export['fps']:.3g} FPS on {scores['hardware']}",
        "Run": f"{export['name']}, fingerprint {export['fingerprint']}",
        "Data": f"{trace['data_hash']}; training and validation photos {export['data_hash']}",
        "Commit": trace["commit"],
        "Software": ", ".join(f"{name} {version}" for name, version in trace["versions"].items()),
    }
    if export["defect_recall"] is not None:
        facts["Alarms"] = (
            f"{', '.join(export['defects'])}, from a score of {export['alarm_threshold']:.3f}. On "
            f"validation that catches {per_cent(export['defect_recall'])}% within "
            f"{export['false_alarm_budget']:.3g} false alarms per photo"
        )
    scope = (
        "**Trained and scored on synthetic scenes. Do not use it on real track.**"
        if export["synthetic"]
        else "The scores hold for photos like the study's. Test again for another camera or line."
    )
    lines = [
        *(f"# {markdown_text(labelled(row))}", "", scope, "", "| | |", "|---|---|"),
        *(f"| {name} | {markdown_text(text)} |" for name, text in facts.items()),
        *(["", "Higher on validation, but passed over:", ""] if passed_over else []),
        *(f"- {markdown_text(reason)}" for reason in passed_over),
    ]
    return "\n".join(lines) + "\n"
