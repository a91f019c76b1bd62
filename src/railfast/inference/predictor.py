"""The one path from photos to detections, for validation, testing and prediction alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from os import PathLike
from typing import IO, Any, NamedTuple

import numpy as np

from railfast.data.detections import Detections
from railfast.data.images import Resized, fitted, pad_to_square
from railfast.inference.postprocess import (
    REPORTING_CONFIDENCE,
    SCORING_CONFIDENCE,
    onto_photo,
    select_detections,
)
from railfast.inference.sources import Frame, Source
from railfast.inference.tiling import merge_tiles, tile_windows
from railfast.parallel import core_count, map_threads

MANY_FRAMES = 64  # enough to repay compiling the network again, for one frame on each core

# RGB bytes (batch, size, size, 3) to boxes (batch, A, 4) and scores (batch, A, classes).
Network = Callable[[np.ndarray], Iterable[np.ndarray]]


class Result(NamedTuple):
    frame: Frame
    found: Detections | None  # None if the frame could not be read


@dataclass(frozen=True)
class Predictor:
    network: Network
    classes: tuple[str, ...]
    size: int
    needs_nms: bool = True
    batch: int = 1
    threshold: float = REPORTING_CONFIDENCE
    defects: tuple[str, ...] = ()
    alarm_threshold: float | None = None
    synthetic: bool = False  # whether it learnt from drawn scenes
    network_for: Callable[[int], Network] | None = None  # so many threads, which call it at once

    def detect(
        self, photos: Iterable[Resized], confidence: float = SCORING_CONFIDENCE
    ) -> Iterator[Detections]:
        for batch in batched(photos, self.batch, strict=False):
            dense = self.network(np.stack([pad_to_square(photo.pixels) for photo in batch]))
            for photo, boxes, scores in zip(batch, *dense, strict=True):
                height, width = photo.pixels.shape[:2]
                found = select_detections(boxes, scores, confidence, self.needs_nms)
                yield onto_photo(found, (width, height), photo.full)

    def detect_frame(self, pixels: np.ndarray, confidence: float) -> Detections:
        """For one RGB image that is already in memory."""
        return next(self.detect([fitted(pixels, self.size)], confidence))

    def detect_tiled(self, pixels: np.ndarray, confidence: float, tile: int) -> Detections:
        windows = tile_windows(pixels.shape[1], pixels.shape[0], tile)
        tiles = (fitted(pixels[y1:y2, x1:x2], self.size) for x1, y1, x2, y2 in windows)
        return merge_tiles(windows, list(self.detect(tiles, confidence)))

    def results(
        self, source: Source, confidence: float | None = None, tile: int | None = None
    ) -> Iterator[Result]:
        """One for each frame, in order, holding only a few at a time."""
        confidence = self.threshold if confidence is None else confidence
        frames = source.frames(None if tile else self.size)
        batches = batched(frames, 1 if tile or source.rate else self.batch, strict=False)
        if self.network_for and source.length >= MANY_FRAMES and not tile:
            shared = replace(self, network=self.network_for(core_count()))
            work = partial(shared._results_of, confidence=confidence, tile=tile)
            done = map_threads(work, batches, ahead=2)
        else:
            done = (self._results_of(batch, confidence, tile) for batch in batches)
        return chain.from_iterable(done)

    def _results_of(
        self, frames: Sequence[Frame], confidence: float, tile: int | None
    ) -> list[Result]:
        photos = [frame.photo for frame in frames if frame.photo]
        found = (
            (self.detect_tiled(photo.pixels, confidence, tile) for photo in photos)
            if tile
            else self.detect(photos, confidence)
        )
        return [Result(frame, next(found) if frame.photo else None) for frame in frames]

    def rows(self, result: Result) -> list[dict[str, Any]]:
        """The form in which detections are exchanged."""
        frame, found = result
        if found is None:
            return [{**frame.place, "error": frame.problem}]
        columns = (found.boxes.round(3).tolist(), found.scores.round(7).tolist(), found.labels)
        return [
            {**frame.place, "label": self.classes[label], "score": score, "box": box}
            for box, score, label in zip(*columns, strict=True)
        ]

    def predict(
        self,
        source: str | PathLike[str] | np.ndarray | IO[bytes],
        confidence: float | None = None,
        tile: int | None = None,
    ) -> list[dict[str, Any]]:
        """Detections in a photo, folder, glob, video, open file or RGB array.

        A photo that cannot be read gives one row with an `error`.
        """
        results = self.results(Source.of(source), confidence, tile)
        return [row for result in results for row in self.rows(result)]
