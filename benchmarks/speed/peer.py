"""The peers' side, run in their own environment: `peer.py FUNCTION SETTINGS`.

Ultralytics (AGPL) is only called, through its documented interface.
"""

import json
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

CORES = int(os.environ["OMP_NUM_THREADS"])


def _yolo(model: str) -> Any:
    import torch
    import ultralytics

    ultralytics.settings.update(sync=False)
    yolo = ultralytics.YOLO(model, task="detect")
    for event in ("on_train_start", "on_predict_start"):  # by default it leaves one core idle
        yolo.add_callback(event, lambda _: torch.set_num_threads(CORES))
    return yolo


def train(**settings: Any) -> float:
    """The best validation mAP50:95."""
    fixed = {"batch": 16, "pretrained": False, "cache": "ram", "plots": False}
    return float(_yolo("yolo11n.yaml").train(**fixed, **settings).box.map)


def export(model: str, **settings: Any) -> str:
    return str(_yolo(model).export(format="openvino", int8=True, **settings))


def predict(model: str, **settings: Any) -> list[list[Any]]:
    return [
        [result.path, *row]
        for result in _yolo(model).predict(stream=True, verbose=False, **settings)
        for row in result.boxes.data.tolist()
    ]


def evaluate(package: str, truth: str, found: str, resamples: str) -> dict[str, Any]:
    """One evaluation for each list of photos. Reading the files is not timed."""
    nested = package == "pycocotools"
    labels = import_module(package + ".coco" * nested).COCO(truth)
    detections, evaluator = labels.loadRes(found), import_module(package + ".cocoeval" * nested)
    samples = json.loads(Path(resamples).read_text())
    started, scores = time.perf_counter(), []
    for photos in samples:
        evaluation = evaluator.COCOeval(labels, detections, "bbox")
        params = evaluation.params
        # Only what mAP needs: the default would also score three sizes and three limits.
        params.imgIds, params.maxDets = photos, [100]
        params.areaRng, params.areaRngLbl = [[0, 1e10]], ["all"]
        evaluation.params = params
        evaluation.evaluate()
        evaluation.accumulate()
        scores.append(float(evaluation.eval["precision"].mean()))
    return {"seconds": time.perf_counter() - started, "scores": scores}


if __name__ == "__main__":
    Path("peer.json").write_text(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
