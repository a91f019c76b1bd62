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
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import psutil
from filelock import FileLock

from railfast.errors import RailfastError
from railfast.startup import collect_garbage_seldom
from railfast.storage import write_text
from railfast.workspace import served_prefect, state

POLL_SECONDS, STOP_SECONDS = 0.1, 5
WITHOUT_BLOCKS = {  # no stage uses one, and registering their types slows the start
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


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


def _announce_then_stop(server: Any, owner: psutil.Process) -> None:
    address = _address_file(owner)
    while not server.started:
        time.sleep(POLL_SECONDS)
    host, port = server.servers[0].sockets[0].getsockname()
    write_text(address, f"http://{host}:{port}/api")
    with suppress(psutil.NoSuchProcess):
        while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    with _in_use(address):  # a stage can outlive an interrupted dvc
        address.unlink()
        server.should_exit = True


def _serve_while_needed(owner: psutil.Process) -> None:
    """Prefect's own temporary server is a further process, which imports all of it again."""
    os.environ.update(WITHOUT_BLOCKS)
    import uvicorn
    from prefect.server.api.server import create_app

    app, address = create_app(ephemeral=True, final=True), _address_file(owner)
    settings = uvicorn.Config(
        app, port=0, log_level="error", lifespan="on", timeout_graceful_shutdown=STOP_SECONDS
    )
    server = uvicorn.Server(settings)
    Thread(target=_announce_then_stop, args=(server, owner), daemon=True).start()
    try:
        server.run()
    finally:
        for file in (address, address.with_suffix(".lock")):
            file.unlink(missing_ok=True)


if __name__ == "__main__":
    collect_garbage_seldom()
    _serve_while_needed(psutil.Process(int(sys.argv[1])))
