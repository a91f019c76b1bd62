import os
import shutil
import signal
from contextlib import suppress

import pytest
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
