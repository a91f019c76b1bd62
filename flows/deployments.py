"""The flows that prefect.yaml deploys. Each runs a command, so it does what a user's would."""

import json
import os
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact
from pydantic import Field

from flows.support.artifacts import publish_results
from railfast import workspace
from railfast.config import OVERRIDES
from railfast.errors import RailfastError
from railfast.reporting.tables import markdown_text
from railfast.storage import read_record

STOP_SECONDS = 10


def _run(command: list[str], **environment: str) -> list[str]:
    """Logs the output, and returns the end of it. Cancelling the flow ends every child process."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # The stages are flow runs of their own, and must not take themselves for this one.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT__")}
    last_lines: deque[str] = deque(maxlen=8)
    with subprocess.Popen(
        command,
        env={**inherited, **environment, "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            for line in filter(None, map(str.rstrip, process.stdout or ())):
                get_run_logger().info("%s", line)
                last_lines.append(line)
            process.wait()
        finally:
            # Asked first, so that the stage's own flow run does not show as running for ever.
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.communicate(timeout=STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RailfastError("\n".join(last_lines))
    return list(last_lines)


@flow(name="study")
def reproduce(
    stage: Literal["tune", "train", "report", "release"] = "release",
    study: Literal["quick", "paper1", "paper2", "full"] | None = None,
    models: list[str] | None = None,
    seeds: Annotated[int, Field(ge=1)] | None = None,
) -> None:
    """Bring the study up to date, as far as `stage`. What is left empty comes from params.yaml."""
    train = {key: value for key, value in {"models": models, "seeds": seeds}.items() if value}
    overrides = {"train": train} | ({"study": study} if study else {})
    _run(["dvc", "repro", stage], **{OVERRIDES: json.dumps(overrides)})
    if stage in ("report", "release"):
        publish_results(read_record(workspace.SCORES))


@flow(name="inspection")
def inspection(
    source: str,
    model: str = "models:/railfast@champion",
    defects: list[str] | None = None,
    speed_kmh: float | None = None,
    start_m: float = 0,
) -> None:
    """List the defects in a folder or video, in a new folder under `inspections`."""
    options = [f"--out=inspections/{datetime.now():%Y-%m-%d_%H%M%S}", f"--start-m={start_m}"]
    options += [f"--defect={name}" for name in defects or ()] + [f"--speed-kmh={speed_kmh}"] * bool(
        speed_kmh
    )
    lines = _run(["railfast", "inspect", *options, "--", model, source])
    create_markdown_artifact("\n\n".join(map(markdown_text, lines)), "inspection")
