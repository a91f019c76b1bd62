"""Latency and frames per second, one frame at a time."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from railfast.data.annotations import Dataset
from railfast.data.images import read_image

WARM_UP_FRAMES, ROUNDS, TIMED_FRAMES = 5, 5, 10


def frames_of(dataset: Dataset) -> list[np.ndarray]:
    """A few photos, decoded at their full size."""
    photos = dataset.photos[:TIMED_FRAMES]
    return [read_image(dataset.path(photo), None)[0] for photo in photos]


def measure_speed(
    detectors: Mapping[str, Callable[[np.ndarray], object]], frames: Sequence[np.ndarray]
) -> dict[str, dict[str, float]]:
    """FPS is one over the median latency. Detectors take turns, so a busy spell hits them all."""
    latencies: dict[str, list[float]] = {name: [] for name in detectors}
    for detect in detectors.values():
        for _ in range(WARM_UP_FRAMES):
            detect(frames[0])
    for _ in range(ROUNDS):
        for name, detect in detectors.items():
            for frame in frames:
                started = time.perf_counter()
                detect(frame)
                latencies[name].append(1000 * (time.perf_counter() - started))
    return {
        name: {"fps": 1000 / p50, "latency_p50_ms": p50, "latency_p95_ms": p95}
        for name, times in latencies.items()
        for p50, p95 in [np.percentile(times, [50, 95]).tolist()]
    }
