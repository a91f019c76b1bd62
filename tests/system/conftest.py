import os
import shutil
import signal
from contextlib import suppress

import pytest
from distributed import Client
from helpers import free_port
from studies import SMALL, commit, new_study, repro, start


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """An undisturbed study, to compare with. Tests leave it as it is."""
    study = new_study(tmp_path_factory.mktemp("finished") / "study", SMALL)
    repro(study)
    commit(study)
    return study


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy", ignore=shutil.ignore_patterns("prefect"))


@pytest.fixture
def untrained(study):
    for folder in (".railfast/runs", "data/runs", ".dvc/cache/runs"):
        shutil.rmtree(study / folder, ignore_errors=True)
    return study


@pytest.fixture
def background():
    """Like `start`, but what it starts ends with the test."""
    processes = []

    def started(*arguments, **settings):
        processes.append(start(*arguments, **settings))
        return processes[-1]

    yield started
    for process in reversed(processes):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.communicate(timeout=90)


@pytest.fixture
def cluster(tmp_path, background):
    """A Dask scheduler's address, and its two workers."""
    port = free_port()
    address, quiet = f"tcp://127.0.0.1:{port}", ("--host=127.0.0.1", "--no-dashboard")
    background(
        tmp_path, "dask", "scheduler", f"--port={port}", "--dashboard-address=127.0.0.1:0", *quiet
    )
    # Our runs are shorter than a worker's imports, so both must be ready for them to overlap.
    ready = ("--nthreads=1", "--no-nanny", "--preload=flows.train")
    workers = [background("/", "dask", "worker", address, *ready, *quiet) for _ in range(2)]
    with Client(address, timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
    return address, workers
