"""The inspection list as CSV, GeoJSON and a page."""

import json
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader

from railfast.data.tables import write_table
from railfast.inference.inspection import DEFECT, Inspection, Row
from railfast.storage import write_text

PAGE = "inspection.html"
COLUMNS = (
    *("status", "label", "score", "run", "run_length", "file", "frame", "time", "until", "taken"),
    *("chainage_m", "latitude", "longitude", "x1", "y1", "x2", "y2", "crop", "reason"),
)


def _located(row: Row, first_taken: float | None, speed_kmh: float | None, start_m: float) -> Row:
    taken, seconds = row.get("taken"), row.get("time")
    if taken is not None:
        seconds = taken - (first_taken or taken)
        row = row | {"taken": f"{datetime.fromtimestamp(taken, UTC):%Y-%m-%d %H:%M:%S}"}
    if speed_kmh and seconds is not None:
        row = row | {"chainage_m": round(start_m + seconds * speed_kmh / 3.6, 1)}
    return {key: row[key] for key in COLUMNS if row.get(key) is not None}


def write_inspection(
    inspection: Inspection, source: str, speed_kmh: float | None = None, start_m: float = 0
) -> str:
    """Returns a summary of one sentence."""
    folder = inspection.folder
    rows = [_located(row, inspection.first_taken, speed_kmh, start_m) for row in inspection.rows]
    write_table(folder / "inspection.csv", COLUMNS, ([row.get(k) for k in COLUMNS] for row in rows))
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]},
            "properties": row,
        }
        for row in rows
        if "latitude" in row
    ]
    if features:
        collection = {"type": "FeatureCollection", "features": features}
        write_text(folder / "inspection.geojson", json.dumps(collection, indent=1))

    defects = sorted((r for r in rows if r["status"] == DEFECT), key=lambda row: -row["score"])
    unassessed = [row for row in rows if row["status"] != DEFECT]
    runs = sorted({(-row["run_length"], row["run"]) for row in defects if "run" in row})
    summary = (
        f"Defective: {len(defects)} of {inspection.fasteners} fasteners, in {inspection.frames} "
        f"images. Runs of consecutive defects: {len(runs)}. "
        f"Photos or stretches not assessed: {len(unassessed)}."
    )
    templates = Environment(loader=PackageLoader("railfast.reporting", "."), autoescape=True)
    page = templates.get_template(PAGE).render(
        source=source,
        summary=summary,
        defects=defects,
        unassessed=unassessed,
        runs=[[r for r in rows if r.get("run") == number] for _, number in runs],
        predictor=inspection.predictor,
        alarm=inspection.alarm,
    )
    write_text(folder / PAGE, page)
    return summary
