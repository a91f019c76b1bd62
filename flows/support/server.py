"""One temporary Prefect server for a whole `dvc repro`, since starting one takes seconds.

The first stage that needs it starts this module as a process, which ends when `dvc` does.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from filelock import FileLock

from railfast.errors import RailfastError
from railfast.storage import write_text
from railfast.workspace import served_prefect, state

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


def _start(owner: psutil.Process, address: Path) -> None:
    log = state("prefect") / "server.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", __name__, str(owner.pid)]
        # In its own session it survives Ctrl-C, so the stage can still report that it was stopped.
        server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    while not address.exists():
        if server.poll() is not None:
            raise RailfastError(f"The local Prefect server did not start. See {log}.")
        time.sleep(POLL_SECONDS)


def _served_by_railfast_ui() -> str | None:
    with suppress(OSError):
        address = served_prefect().read_text()
        socket.create_connection(
            (urlsplit(address).hostname, urlsplit(address).port or 80), 1
        ).close()
        return address
    return None


@contextmanager
def shared_server() -> Iterator[None]:
    """Point Prefect at the shared server, unless the user has one. Enter before importing it."""
    if not os.environ.get("PREFECT_API_URL") and (served := _served_by_railfast_ui()):
        os.environ["PREFECT_API_URL"] = served
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    owner = _owner()
    address = _address_file(owner)
    with _in_use(address):
        # Two servers that create the database at once race on its migrations.
        with FileLock(state("locks") / "prefect"):
            if not address.exists():
                _start(owner, address)
        os.environ["PREFECT_API_URL"] = address.read_text()
        yield


def _in_use(address: Path) -> FileLock:
    return FileLock(address.with_suffix(".lock"))


def _serve_while_needed(owner: psutil.Process) -> None:
    from prefect.server.api.server import SubprocessASGIServer

    address = _address_file(owner)
    try:
        with SubprocessASGIServer() as server:
            write_text(address, server.api_url)
            with suppress(psutil.NoSuchProcess):
                while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(POLL_SECONDS)
            _in_use(address).acquire()  # a stage can outlive an interrupted dvc
    finally:
        for file in (address, address.with_suffix(".lock")):
            file.unlink(missing_ok=True)


if __name__ == "__main__":
    _serve_while_needed(psutil.Process(int(sys.argv[1])))
