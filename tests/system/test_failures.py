import os
import signal

import pytest
from helpers import free_port, wait_until, write
from studies import edit, mlflow_runs, output_of, repro, results, run, start, weights

pytestmark = pytest.mark.slow

FRAGILE = """
import os
from torch import nn

class Fragile(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return x * (1 / int(os.environ["DIVISOR"]))
"""


def test_ctrl_c_stops_calmly_and_a_lost_mlflow_server_loses_nothing(untrained, finished):
    process = start(untrained, "dvc", "repro")
    wait_until(lambda: any(untrained.glob(".railfast/runs/*/checkpoint.safetensors")))
    os.killpg(process.pid, signal.SIGINT)
    assert "Stopped." in output_of(process, succeeds=False)

    (untrained / "mlflow.db").unlink()
    output = repro(untrained, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{free_port()}")
    assert "Nothing is lost" in output
    assert weights(untrained) == weights(finished)
    run(untrained, "railfast", "record")
    assert len(mlflow_runs(untrained)) == 3


def test_a_failing_variant_is_named_and_only_it_is_trained_again(untrained):
    write(untrained, {"blocks.py": FRAGILE})
    module = "modules: {own: {block: 'blocks.py:Fragile', slots: [c5]}}"
    edit(
        untrained / "params.yaml",
        "train: {models: [",
        module + "\ntrain: {models: [yolox-nano-own, ",
    )
    output = repro(untrained, "train", succeeds=False, DIVISOR="0")
    assert "yolox-nano-own: " in output
    assert "division by zero" in output
    assert "4 runs, 2 to train" in repro(untrained, "train", DIVISOR="1")


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(untrained, finished, cluster):
    address, workers = cluster
    edit(untrained / "params.yaml", "threads: 1", f"threads: 1, scheduler: '{address}'")
    process = start(untrained, "dvc", "repro")
    checkpoints = ".railfast/runs/*/checkpoint.*"
    wait_until(lambda: len([*untrained.glob(checkpoints)]) == 2 or process.poll() is not None)
    workers[0].kill()
    assert len([*untrained.glob(".railfast/runs/*/run.json")]) < 2
    assert "2 at a time" in output_of(process)
    assert weights(untrained) == weights(finished)
    assert results(untrained).map50_95.equals(results(finished).map50_95)
