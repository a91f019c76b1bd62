from pathlib import Path

import numpy as np

from railfast.data.annotations import Box, Dataset, Photo
from railfast.data.augmenting.conditions import CONDITIONS, WORSENED
from railfast.data.detections import Found, save_found
from railfast.evaluation.resampling import ScoredSet
from railfast.evaluation.study import StudyScorer
from railfast.models.catalogue import ablation_names, find_variant

PHOTOS, SEEDS = 60, 3


def test_a_module_that_helps_only_in_rain_gets_a_verdict_only_there(tmp_path):
    photos = (Photo(f"{i}.jpg", 64, 64, (Box("clip", 8, 8, 40, 40),)) for i in range(PHOTOS))
    scored_set = ScoredSet(Dataset(Path(), ("clip",), tuple(photos)), range(PHOTOS))
    truth, rng = scored_set.truth, np.random.default_rng(0)
    everything = Found(truth.photo, truth.boxes, np.ones(PHOTOS), truth.labels)
    views = {view: [scored_set] for view in ("val", "test", *WORSENED)}

    def stored(model, seed):
        def found(view):
            recall = 0.4 if view.startswith("rain") and "dhsa" not in model else 0.8
            return everything.take(rng.random(PHOTOS) < recall)

        save_found(file := tmp_path / f"{model}-{seed}", {view: found(view) for view in views})
        return [file]

    models = ablation_names("yolo11n", ["dhsa", "bra"], factorial=True)
    scorer = StudyScorer(views, budget=None)
    scored = scorer.score_models({m: [stored(m, seed) for seed in range(SEEDS)] for m in models})
    verdicts = scorer.verdicts([find_variant(model) for model in models], scored)

    by_condition = verdicts["condition_effects"]["yolo11n"]
    assert by_condition.keys() == CONDITIONS.keys()
    settled = [
        (condition, row["model"], row["verdict"], round(row["difference"], 1))
        for condition, rows in {"clear": verdicts["effects"]["yolo11n"], **by_condition}.items()
        for row in rows
        if row["verdict"] != "inconclusive"
    ]
    assert settled == [("rain", "dhsa", "better", 0.4)]
