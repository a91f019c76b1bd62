"""Frames per second, one frame at a time."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

WARM_UP_FRAMES, ROUNDS = 5, 5


def measure_fps(
    detectors: Mapping[str, Callable[[np.ndarray], object]], frames: Sequence[np.ndarray]
) -> dict[str, float]:
    """One over each detector's median latency. They take turns, so a busy spell hits them all."""
    latencies: dict[str, list[float]] = {name: [] for name in detectors}
    for detect in detectors.values():
        for _ in range(WARM_UP_FRAMES):
            detect(frames[0])
    for _ in range(ROUNDS):
        for name, detect in detectors.items():
            for frame in frames:
                started = time.perf_counter()
                detect(frame)
                latencies[name].append(time.perf_counter() - started)
    return {name: float(1 / np.median(seconds)) for name, seconds in latencies.items()}
