"""Draws a run along the track with known defects, and checks that `inspect` lists each once.

    uv run python benchmarks/video.py MODEL FOLDER

MODEL must have learnt from the drawn sample, as `release` has after the default study.
"""

import csv
import subprocess
import sys
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from railfast.data.sample import track
from railfast.data.sample.canvas import Canvas
from railfast.data.sample.fastener import STATES, Finish, clip_pieces, draw_fastener
from railfast.data.sample.scene import CLIP_COLOURS, PLATE_COLOURS, SIDE

SLEEPERS, SPACING, VIEW = 14, 540, 930  # the last two in millimetres
STEPS = (10, 25, 60)  # pixels a frame
SEED = 0


def drawn_track() -> tuple[np.ndarray, list[tuple[np.ndarray, str]]]:
    """A strip that runs downwards, and each fastener's centre and state."""
    rng, length = np.random.default_rng(SEED), (SLEEPERS + 3) * SPACING
    canvas, fasteners = Canvas(round(length * SIDE / VIEW), length, 0, np.zeros(2)), []
    places = (np.arange(SLEEPERS) - (SLEEPERS - 1) / 2) * SPACING
    track.FAR = length
    track.draw_ballast(canvas, rng)
    for along in places:
        track.draw_sleeper(canvas, along, np.array([180, 176, 168]))
    track.draw_rail(canvas, rng)
    for along, side in product(places, (-1, 1)):
        state = str(rng.choice(STATES, p=(0.6, 0.1, 0.1, 0.1, 0.1)))
        finish = Finish(CLIP_COLOURS[2], PLATE_COLOURS[0], np.full(3, 105), rng.uniform(0, 60))
        box = draw_fastener(canvas, side, along, clip_pieces(state, rng), finish)
        fasteners.append((box.reshape(2, 2).mean(0) - ((canvas.side - SIDE) // 2, 0), state))
    lit = (canvas.colour * canvas.illumination(40, 0.3)[..., None]).clip(0, 255).astype(np.uint8)
    return lit[:, (canvas.side - SIDE) // 2 :][:, :SIDE], fasteners


if __name__ == "__main__":
    model, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir()
    strip, fasteners = drawn_track()
    centres = np.array([centre for centre, _ in fasteners])
    defects = [index for index, (_, state) in enumerate(fasteners) if state != STATES[0]]
    for step in STEPS:
        video, out = folder / f"{step}.mp4", folder / str(step)
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 25, (SIDE, SIDE))
        for top in range(0, len(strip) - SIDE, step):
            writer.write(cv2.cvtColor(strip[top : top + SIDE], cv2.COLOR_RGB2BGR))
        writer.release()
        flags = [f"--defect={state}" for state in STATES[1:]]
        subprocess.run(["railfast", "inspect", model, video, "--out", out, *flags], check=True)
        with (out / "inspection.csv").open(encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row["status"] == "defect"]
        listed = []
        for row in rows:
            box = np.array([row[key] for key in ("x1", "y1", "x2", "y2")], float)
            centre = box.reshape(2, 2).mean(0) + np.array([0, step * int(row["frame"])])
            listed.append(np.linalg.norm(centres - centre, axis=1).argmin())
        once = sum(listed.count(index) == 1 for index in defects)
        print(
            f"Synthetic, {step} px a frame: {once} of {len(defects)} defects listed once, and "
            f"{len(listed) - once} other rows."
        )
