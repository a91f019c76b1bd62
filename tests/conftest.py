import os
import re
import shutil

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from railfast.data.ingest.convert import convert
from railfast.data.sample.scene import draw_sample
from railfast.training.runs import TrainingData

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Test processes share the cores, and a thread that spins while it waits would starve the others.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@pytest.fixture(autouse=True)
def outside_any_study(tmp_path, monkeypatch):
    """No test may find, or write to, the checkout's own MLflow store or a server of the user's."""
    monkeypatch.chdir(tmp_path)
    for name in ("DVC_ROOT", "MLFLOW_TRACKING_URI", "PREFECT_API_URL", "PREFECT_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return draw_sample(tmp_path_factory.mktemp("sample"), 30)


@pytest.fixture(scope="session")
def yolo_folder(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("yolo")
    convert(sample, "yolo", folder)
    return folder


@pytest.fixture(scope="session")
def training_data(sample):
    train, val = sample.with_photos(sample.photos[:9]), sample.with_photos(sample.photos[9:12])
    return TrainingData((train,), val)


@pytest.fixture(scope="module")  # its event loop would get in the way of other modules
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        if not program:
            pytest.skip("Chromium is not installed")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails the test if the page has a script error, or asks another machine for anything."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda r: (faults.append(r), r.abort()))
    yield page
    page.close()
    assert faults == []
