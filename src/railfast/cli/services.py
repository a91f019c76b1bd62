"""Commands that run a study's servers until Ctrl-C."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from railfast import workspace
from railfast.cli.options import remark
from railfast.cli.study import require_study
from railfast.errors import RailfastError
from railfast.storage import write_text

MlflowPort = Annotated[int, typer.Option(help="MLflow's.")]
STOP_SECONDS = 30


def _is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


def _log() -> Path:
    return workspace.state("logs") / "servers.log"


@contextmanager
def _running(
    command: Sequence[str], environment: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    with _log().open("a") as log:
        # In a session of its own, so that Ctrl-C reaches the servers only after their clients.
        process = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _wait_for(process: subprocess.Popen[bytes], name: str, is_ready: Callable[[], bool]) -> None:
    while not is_ready():
        if process.poll() is not None:
            raise RailfastError(f"{name} did not start. See {_log()}.")
        time.sleep(0.2)


def _start_deployments(stack: ExitStack, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Returns once they can be triggered."""
    ready = Path(stack.enter_context(TemporaryDirectory()), "ready")
    command = [sys.executable, "-m", "flows.serve", str(ready)]
    process = stack.enter_context(_running(command, environment))
    _wait_for(process, "The deployments' runner", ready.exists)
    return process


def _serve(host: str, port: int, prefect_port: int, *, deployments: bool) -> None:
    from filelock import FileLock

    from railfast.tracking import store

    environment = workspace.prefect_settings() | os.environ
    own_api, own_mlflow = environment.get("PREFECT_API_URL"), store.own_tracking_uri() or ""
    mlflow_ui = own_mlflow if own_mlflow.startswith("http") else f"http://{host}:{port}"
    api = own_api or f"http://{host}:{prefect_port}/api"
    environment |= {"PREFECT_API_URL": api, "RAILFAST_MLFLOW_UI": mlflow_ui}
    for number in [port] * (mlflow_ui != own_mlflow) + [prefect_port] * (not own_api):
        if _is_listening(host, number):
            raise RailfastError(
                f"Port {number} is in use. Choose others with --port and --prefect-port."
            )

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        processes = []
        # The locks keep a `dvc repro` from creating the same databases at the same time.
        with (
            FileLock(workspace.state("locks") / "mlflow"),
            FileLock(workspace.state("locks") / "prefect"),
        ):
            starting = []
            if mlflow_ui != own_mlflow:
                store.follow_move()
                starting.append(
                    (stack.enter_context(_running(*store.ui_command(host, port))), "MLflow", port)
                )
            if not own_api:
                command = [
                    sys.executable,
                    "-m",
                    "prefect",
                    "server",
                    "start",
                    f"--host={host}",
                    f"--port={prefect_port}",
                ]
                starting.append(
                    (stack.enter_context(_running(command, environment)), "Prefect", prefect_port)
                )
            for process, name, number in starting:
                _wait_for(process, name, partial(_is_listening, host, number))
                processes.append(process)
        write_text(workspace.served_prefect(), api)
        stack.callback(workspace.served_prefect().unlink, missing_ok=True)
        remark(f"MLflow   {mlflow_ui}\nPrefect  {api.removesuffix('/api')}")
        if deployments:
            processes.append(_start_deployments(stack, environment))
            settings = f"DO_NOT_TRACK=1 PREFECT_API_URL={api}"
            remark(f"Trigger  {settings} prefect deployment run study/pipeline")
        remark("Ctrl-C stops them.")
        while processes and all(process.poll() is None for process in processes):
            time.sleep(0.5)
        if processes:
            raise RailfastError(
                f"One server has stopped, so the others were stopped. See {_log()}."
            )


def ui(host: str = "127.0.0.1", port: MlflowPort = 5000, prefect_port: int = 4200) -> None:
    """Serve the MLflow and Prefect UIs for the study in this folder."""
    from railfast.tracking.store import has_store

    if not has_store():
        raise RailfastError("There is no mlflow.db here. Run `dvc repro`, or go to a study folder.")
    _serve(host, port, prefect_port, deployments=False)


def deploy(host: str = "127.0.0.1", port: MlflowPort = 5000, prefect_port: int = 4200) -> None:
    """Serve both UIs, and run the deployments of prefect.yaml when they are triggered."""
    require_study()
    _serve(host, port, prefect_port, deployments=True)
