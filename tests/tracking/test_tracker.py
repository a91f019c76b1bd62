import socket

from railfast.recipe import Recipe
from railfast.tracking.tracker import Tracker, metric_key, surviving_outage
from railfast.training.loop import train
from railfast.training.runs import Run

AWKWARD = ["clip (broken)", "clip [broken]", "mAP@0.5", "a//b", "..", "टूटा", "划痕", "x" * 300]


def test_a_run_is_recorded_once_whatever_its_classes_are_called(training_data, tmp_path):
    run = Run("yolox-nano", 0, Recipe(size=64, epochs=2, batch=4), training_data)
    train(run, tmp_path / "run", tmp_path)
    tracker = Tracker()
    tracker.record_training(tmp_path / "run", "quick")
    again = Tracker().record_training(tmp_path / "run", "quick")
    tracker.update(again, {f"test_ap50/{metric_key(name)}": 0.5 for name in AWKWARD})

    (recorded,) = tracker.client.search_runs([tracker.experiment])
    assert sum(key.startswith("test_ap50/") for key in recorded.data.metrics) == len(AWKWARD)
    assert recorded.info.run_name == "yolox-nano-seed0 (synthetic)"


def test_a_lost_server_is_reported_and_raises_nothing(monkeypatch):
    said = []
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        with surviving_outage(said.append):
            Tracker()
    assert "railfast record" in said[0]
