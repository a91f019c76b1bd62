import io
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace

import httpx
import pytest
import uvicorn
from helpers import free_port, wait_until
from painted import BROKEN, CLASSES, NORMAL, PREDICTOR, track
from PIL import Image

from railfast.inference.server import create_app

Image.fromarray(track(400, 300, [(40, 60, NORMAL), (200, 150, BROKEN)])).save(
    _file := io.BytesIO(), "PNG"
)
PHOTO = _file.getvalue()


@contextmanager
def serving(app):
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="critical"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def address():
    with serving(create_app(PREDICTOR, megabytes=1)) as address:
        yield address


def post(address, content, **parameters):
    return httpx.post(f"{address}/predict", files={"file": content}, params=parameters, timeout=60)


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"", 422, "is not a JPEG"),
        (PHOTO[:2000], 422, "cannot be read"),
        (bytes(2 * 10**6), 413, "limit of 1 MB"),
    ],
    ids=["empty", "cut short", "too large"],
)
def test_a_bad_upload_gets_a_clear_answer(content, status, words, address):
    reply = post(address, content)
    assert reply.status_code == status
    assert words in reply.json()["detail"]
    assert len(post(address, PHOTO).json()["detections"]) == 2


def test_overload_is_refused_while_health_still_answers():
    may_finish = threading.Event()

    def slow(squares):
        may_finish.wait(60)
        return PREDICTOR.network(squares)

    app = create_app(replace(PREDICTOR, network=slow), megabytes=1, waiting=2)
    with serving(app) as address, ThreadPoolExecutor(5) as clients:
        replies = as_completed([clients.submit(post, address, PHOTO) for _ in range(5)])
        assert [next(replies).result().status_code for _ in range(3)] == [429] * 3
        assert httpx.get(f"{address}/health").json()["status"] == "ok"
        may_finish.set()
        assert [reply.result().status_code for reply in replies] == [200] * 2


def test_the_page_draws_boxes_on_a_chosen_photo(address, page):
    page.goto(address)
    page.set_input_files("input", {"name": "a.png", "mimeType": "image/png", "buffer": PHOTO})
    box, image = (page.wait_for_selector(name).bounding_box() for name in (".defect", "img"))
    assert (box["x"] - image["x"]) / image["width"] == pytest.approx(200 / 400, abs=0.01)
    assert page.inner_text(".defect") == f"{CLASSES[BROKEN]} 0.90"

    page.set_input_files("input", {"name": "b.png", "mimeType": "image/png", "buffer": b"text"})
    page.wait_for_selector("text=Not assessed. The upload is not")
    page.click("text=The API")
    page.wait_for_selector("text=/predict")
