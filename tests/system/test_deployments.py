import httpx
import psutil
import pytest
from helpers import free_port, is_listening, wait_until
from studies import edit, results, run

pytestmark = pytest.mark.slow


def test_deployments_queue_report_cancel_and_follow_a_schedule(study, background):
    ports = free_port(), free_port()
    api = httpx.Client(base_url=f"http://127.0.0.1:{ports[1]}/api", timeout=60)

    def search(kind, **filters):
        return api.post(f"/{kind}/filter", json=filters).json()

    def prefect(*arguments):
        settings = {"PREFECT_API_URL": str(api.base_url), "PREFECT_HOME": str(study / "client")}
        return run(study, "prefect", *arguments, DO_NOT_TRACK="1", **settings)

    def trigger(name, deployment, *parameters):
        prefect("deployment", "run", deployment, f"--flow-run-name={name}", *parameters)

    def flow_run(name):
        return search("flow_runs", flow_runs={"name": {"any_": [name]}})[0]

    def ended(name):
        wait_until(
            lambda: flow_run(name)["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        )
        return flow_run(name)

    def study_processes():
        found = psutil.process_iter(["cmdline", "cwd"])
        lines = (" ".join(p.info["cmdline"]) for p in found if p.info["cwd"] == str(study))
        return [line for line in lines if "flows train" in line or "spawn_main" in line]

    server = background(
        study, "railfast", "deploy", f"--port={ports[0]}", f"--prefect-port={ports[1]}"
    )
    wait_until(lambda: is_listening(ports[1]) and len(search("deployments")) == 5)
    assert httpx.get(f"http://127.0.0.1:{ports[0]}/health").is_success

    before = (study / "dvc.lock").read_text()
    (pipeline,) = (own for own in search("deployments") if own["name"] == "pipeline")
    path = f"/deployments/{pipeline['id']}/schedules"
    (schedule,) = api.post(path, json=[{"schedule": {"interval": 20}, "active": True}]).json()
    done = {"state": {"type": {"any_": ["COMPLETED"]}}, "deployment_id": {"is_null_": False}}
    wait_until(lambda: search("flow_runs", flow_runs=done))
    api.delete(f"{path}/{schedule['id']}")
    for overdue in search("flow_runs", flow_runs={"state": {"type": {"any_": ["SCHEDULED"]}}}):
        api.delete(f"/flow_runs/{overdue['id']}")
    assert (study / "dvc.lock").read_text() == before

    trigger("first", "study/evaluate", "--param=seeds=3")
    photos, model = "data/ingested/images", "data/runs/yolox-nano-seed0"
    trigger("second", "inspection/batch", f"--param=source={photos}", f"--param=model={model}")
    first, second = ended("first"), ended("second")
    assert first["state_type"] == second["state_type"] == "COMPLETED"
    assert first["end_time"] <= second["start_time"]
    assert list(results(study).seeds) == [3]
    assert any(study.glob("inspections/*/inspection.csv"))
    assert {"results", "mlflow", "inspection"} <= {own["key"] for own in search("artifacts")}
    (task,) = search("task_runs", task_runs={"name": {"any_": ["yolox-nano-seed2"]}})
    logs = search("logs", logs={"task_run_id": {"any_": [task["id"]]}})
    assert any("epoch 4/4" in line["message"] for line in logs)

    idle = len(study_processes())
    edit(study / "params.yaml", "epochs: 4", "epochs: 5000")
    trigger("endless", "study/train")
    wait_until(lambda: any(study.glob(".railfast/runs/*/checkpoint.safetensors")))
    prefect("flow-run", "cancel", flow_run("endless")["id"])
    assert ended("endless")["state_type"] == "CANCELLED"
    wait_until(lambda: len(study_processes()) <= idle, 60)
    assert not search("flow_runs", flow_runs={"state": {"type": {"any_": ["RUNNING"]}}})

    server.terminate()
    server.wait(90)
    assert not any(map(is_listening, ports))
