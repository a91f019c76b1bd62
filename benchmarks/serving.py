"""Loads `railfast serve` with 16 clients for a minute, and follows its memory.

uv run python benchmarks/serving.py MODEL PHOTO
"""

import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

CLIENTS, SECONDS, SAMPLES = 16, 60, 6


def post_until(address: str, photo: bytes, until: float) -> Counter[int]:
    statuses: Counter[int] = Counter()
    with httpx.Client(timeout=60) as client:
        while time.monotonic() < until:
            statuses[client.post(address, files={"file": photo}).status_code] += 1
    return statuses


@contextmanager
def served(model: Path) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(["railfast", "serve", model, f"--port={port}"])
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
            client.get(f"http://127.0.0.1:{port}/health")
        yield f"http://127.0.0.1:{port}/predict", psutil.Process(server.pid)
    finally:
        server.terminate()


if __name__ == "__main__":
    model, photo = Path(sys.argv[1]), Path(sys.argv[2]).read_bytes()
    with served(model) as (address, server), ThreadPoolExecutor(CLIENTS) as pool:
        until, megabytes = time.monotonic() + SECONDS, []
        clients = [pool.submit(post_until, address, photo, until) for _ in range(CLIENTS)]
        for _ in range(SAMPLES):
            time.sleep(SECONDS / SAMPLES)
            megabytes.append(round(server.memory_info().rss / 1e6))
        print("Replies by status:", dict(sum((own.result() for own in clients), Counter())))
    print(f"Memory every {SECONDS // SAMPLES} s, in MB:", *megabytes)
