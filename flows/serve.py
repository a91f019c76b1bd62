"""Serves the deployments of prefect.yaml, one run at a time, so that triggers queue.

The file named on the command line is made once they can be triggered.
"""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import yaml
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.utilities.importtools import import_object

POLL_SECONDS = 3

if __name__ == "__main__":
    entries = yaml.safe_load(Path("prefect.yaml").read_bytes())["deployments"]
    deployments = [
        import_object(entry["entrypoint"]).to_deployment(
            entry["name"],
            parameters=entry.get("parameters"),
            schedules=[
                {"active": timing.pop("active", True), "schedule": timing}
                for timing in entry.get("schedules", ())
            ],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for entry in entries
    ]
    runner = Runner(limit=1, query_seconds=POLL_SECONDS, prefetch_seconds=POLL_SECONDS)
    for deployment in deployments:
        runner.add_deployment(deployment)
    Path(sys.argv[1]).touch()
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())
