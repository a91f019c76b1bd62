"""One temporary Prefect server for a whole `dvc repro`, since starting one takes seconds.

The first stage that needs it starts this module as a process, which ends when `dvc` does.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from railfast.errors import RailfastError
from railfast.storage import write_text
from railfast.workspace import state

POLL_SECONDS = 0.2


def _owner() -> psutil.Process:
    """The `dvc` command that this stage runs under, or else the stage itself."""
    stage = psutil.Process()
    with suppress(psutil.Error):
        for ancestor in stage.parents()[:3]:
            if "dvc" in (Path(word).stem for word in ancestor.cmdline()[:3]):
                return ancestor
    return stage


def _address_file(owner: psutil.Process) -> Path:
    return state("prefect") / f"server-{owner.pid}-{owner.create_time():.0f}.url"


def shared_server() -> None:
    """Point Prefect at the shared server, unless the user has one. Call before importing it."""
    if os.environ.get("PREFECT_API_URL"):
        return
    owner, log = _owner(), state("prefect") / "server.log"
    address = _address_file(owner)
    # Two servers that create the database at once race on its migrations.
    with FileLock(state("locks") / "prefect"):
        if not address.exists():
            with log.open("w") as output:
                command = [sys.executable, "-m", __name__, str(owner.pid)]
                server = subprocess.Popen(command, stdout=output, stderr=output)
            while not address.exists():
                if server.poll() is not None:
                    raise RailfastError(f"The local Prefect server did not start. See {log}.")
                time.sleep(POLL_SECONDS)
    os.environ["PREFECT_API_URL"] = address.read_text()


def _serve_while_alive(owner: psutil.Process) -> None:
    from prefect.server.api.server import SubprocessASGIServer

    address = _address_file(owner)
    try:
        with SubprocessASGIServer() as server, suppress(psutil.NoSuchProcess):
            write_text(address, server.api_url)
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
    finally:
        address.unlink(missing_ok=True)


if __name__ == "__main__":
    _serve_while_alive(psutil.Process(int(sys.argv[1])))
