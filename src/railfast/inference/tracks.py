"""Follows fasteners through a video, so that each counts once.

They look alike and can move by more than their size between frames, so overlap cannot link them.
The camera's motion is measured from the ballast and taken out; trackpy links what stands still.
"""

import cv2
import numpy as np
from trackpy.linking import Linker

from railfast.data.images import fitted

MOTION_SIDE = 256
REACH = 0.6  # of a fastener's size
MEMORY = 10  # frames for which one may go unseen


class FastenerTracker:
    def __init__(self) -> None:
        self.travel = np.zeros(2)  # of the camera, in pixels
        self._previous: np.ndarray | None = None
        self._linker: Linker | None = None
        self._frames = 0

    def _follow_camera(self, pixels: np.ndarray) -> None:
        small = fitted(pixels, MOTION_SIDE).pixels
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
        if self._previous is not None:
            window = cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F)
            shift, _ = cv2.phaseCorrelate(
                grey - grey.mean(), self._previous - self._previous.mean(), window
            )
            self.travel += np.nan_to_num(shift) * max(pixels.shape[:2]) / MOTION_SIDE
        self._previous = grey

    def link(self, pixels: np.ndarray, boxes: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """For each box in the next frame, its fastener's number and its place along the track."""
        self._follow_camera(pixels)
        self._frames += 1
        places = (boxes[:, :2] + boxes[:, 2:]) / 2 + self.travel
        if self._linker:
            self._linker.next_level(places, self._frames)
        elif len(boxes):
            reach = REACH * np.median((boxes[:, 2:] - boxes[:, :2]).max(1))
            self._linker = Linker(
                reach, memory=MEMORY, link_strategy="recursive", adaptive_stop=reach / 20
            )
            self._linker.init_level(places, self._frames)
        else:
            return []
        return list(zip(self._linker.particle_ids, places, strict=True))
