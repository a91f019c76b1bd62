from railfast.recipe import Recipe
from railfast.tracking.tracker import Tracker
from railfast.training.loop import train
from railfast.training.runs import Run

AWKWARD = ["clip (broken)", "clip [broken]", "mAP@0.5", "a//b", "..", "टूटा", "划痕", "x" * 300]


def test_a_run_is_recorded_once_whatever_its_classes_are_called(training_data, tmp_path):
    run = Run("yolox-nano", 0, Recipe(size=64, epochs=2, batch=4), training_data)
    train(run, tmp_path / "run", tmp_path)
    tracker = Tracker()
    run_id = tracker.record_training(tmp_path / "run", "quick")
    assert Tracker().record_training(tmp_path / "run", "quick") == run_id

    test = {"map50": 0.5, "map50_95": 0.2, "ap50": dict.fromkeys(AWKWARD, 0.5)}
    tracker.record_evaluation(run_id, {"test": test, "fps": 9, "gflops": 1})
    (recorded,) = tracker.client.search_runs([tracker.experiment])
    assert sum(key.startswith("test_ap50/") for key in recorded.data.metrics) == len(AWKWARD)
    assert recorded.info.run_name == "yolox-nano-seed0 (synthetic)"
