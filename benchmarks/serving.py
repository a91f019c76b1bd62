"""Loads `railfast serve` with 16 clients for a minute, and follows its memory.

uv run python benchmarks/serving.py MODEL PHOTO
"""

import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

CLIENTS, SECONDS, SAMPLES = 16, 60, 6


def keep_posting(address: str, photo: bytes, until: float) -> Counter[int]:
    statuses: Counter[int] = Counter()
    with httpx.Client(timeout=60) as client:
        while time.monotonic() < until:
            statuses[client.post(address, files={"file": photo}).status_code] += 1
    return statuses


if __name__ == "__main__":
    model, photo = sys.argv[1], Path(sys.argv[2]).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(["railfast", "serve", model, f"--port={port}"])
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
            client.get(f"http://127.0.0.1:{port}/health")
        address, until = f"http://127.0.0.1:{port}/predict", time.monotonic() + SECONDS
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(keep_posting, address, photo, until) for _ in range(CLIENTS)]
            megabytes = []
            for _ in range(SAMPLES):
                time.sleep(SECONDS / SAMPLES)
                megabytes.append(round(psutil.Process(server.pid).memory_info().rss / 1e6))
        print("Replies by status:", dict(sum((own.result() for own in clients), Counter())))
        print(f"Memory every {SECONDS // SAMPLES} s, in MB:", *megabytes)
    finally:
        server.terminate()
