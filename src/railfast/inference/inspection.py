"""From a day's photos or video to a list of defective fasteners, and of what was not assessed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railfast.data.detections import SAME_OBJECT_IOU, Detections
from railfast.data.images import fitted, write_jpeg
from railfast.inference.postprocess import one_per_object, overlaps
from railfast.inference.predictor import Predictor, Result
from railfast.inference.sources import Frame

DEFECT, NOT_ASSESSED, NOTHING_FOUND = "defect", "not assessed", "no fastener was found"
CROP_MARGIN, CROP_SIDE = 0.4, 320
EDGE = 0.02  # of the frame; a fastener this near it may be cut, and look broken

Row = dict[str, Any]


class Sighting(NamedTuple):
    box: np.ndarray
    scores: np.ndarray  # for each class


@dataclass
class Track:
    """One fastener in a video."""

    place: np.ndarray
    width: float
    last_frame: int = 0
    # Sums of scores, and counts, for the views that may be cut and for the whole ones.
    sums: list[Any] = field(default_factory=lambda: [0, 0])
    views: list[int] = field(default_factory=lambda: [0, 0])
    best: tuple[float, Frame, np.ndarray] | None = None  # the view nearest to the middle


def _where(frame: Frame) -> Row:
    if not frame.header:
        return dict(frame.place)
    latitude, longitude = frame.header.position or (None, None)
    return {
        **frame.place,
        "taken": frame.header.taken,
        "latitude": latitude,
        "longitude": longitude,
    }


def _mark_runs(lanes: Iterable[Sequence[list[Row]]]) -> None:
    """A lane lists the defects at each place along the track. A run is two or more with no gap."""
    stretches = (
        [row for rows in places for row in rows]
        for lane in lanes
        for _, places in groupby(lane, bool)
    )
    for number, run in enumerate((rows for rows in stretches if len(rows) > 1), 1):
        for row in run:
            row |= {"run": number, "run_length": len(run)}


class Inspection:
    """`rows` holds a row per defect, and per photo or stretch of video that was not assessed."""

    def __init__(self, predictor: Predictor, folder: Path) -> None:
        self.predictor, self.folder = predictor, folder
        self.alarm = (
            predictor.threshold if predictor.alarm_threshold is None else predictor.alarm_threshold
        )
        self.is_defect = np.isin(predictor.classes, predictor.defects)
        self.rows: list[Row] = []
        self.frames = self.fasteners = 0
        self.first_taken: float | None = None

    @property
    def confidence(self) -> float:
        """The lowest score that can matter."""
        return min(self.alarm, self.predictor.threshold)

    def _sightings(self, found: Detections) -> Iterator[Sighting]:
        for box, best, _ in zip(*one_per_object(found), strict=True):
            same, scores = (
                overlaps(box, found.boxes) > SAME_OBJECT_IOU,
                np.zeros(len(self.is_defect)),
            )
            np.maximum.at(scores, found.labels[same], found.scores[same])
            if best >= self.predictor.threshold or self._is_alarming(scores):
                yield Sighting(box, scores)

    def _is_alarming(self, scores: np.ndarray) -> bool:
        worst = scores[self.is_defect].max()
        return bool(worst > 0 and worst >= self.alarm)

    def _add_defect(self, frame: Frame, pixels: np.ndarray, sighting: Sighting) -> Row:
        box, label = sighting.box, (sighting.scores * self.is_defect).argmax()
        margin = 1 + CROP_MARGIN * (box[2:] - box[:2]).max()
        x1, y1, x2, y2 = (box + np.array([-1, -1, 1, 1]) * margin).clip(0).astype(int)
        crop = f"crops/{len(self.rows) + 1:06}.jpg"
        write_jpeg(self.folder / crop, fitted(pixels[y1:y2, x1:x2], CROP_SIDE).pixels)
        corners = dict(zip(("x1", "y1", "x2", "y2"), box.round(1).tolist(), strict=True))
        about = {
            "label": self.predictor.classes[label],
            "score": round(float(sighting.scores[label]), 4),
        }
        self.rows.append({"status": DEFECT, **about, **_where(frame), **corners, "crop": crop})
        return self.rows[-1]

    def _look_at(self, result: Result) -> list[Sighting]:
        frame, self.frames = result.frame, self.frames + 1
        sightings = list(self._sightings(result.found)) if result.found else []
        # A faint alarm alone does not show that the track was in view.
        if not any(sighting.scores.max() >= self.predictor.threshold for sighting in sightings):
            reason, number = frame.problem or NOTHING_FOUND, frame.place.get("frame")
            last = next((row for row in reversed(self.rows) if row["status"] == NOT_ASSESSED), {})
            if not (number and last.get("last_frame") == number - 1 and last["reason"] == reason):
                self.rows.append(
                    last := {"status": NOT_ASSESSED, **_where(frame), "reason": reason}
                )
            if number is not None:
                last |= {"last_frame": number, "until": frame.place["time"]}
        return sightings

    def of_photos(self, results: Iterable[Result]) -> None:
        lane = []
        for result in results:
            frame, sightings = result.frame, self._look_at(result)
            if frame.header and frame.header.taken is not None:
                self.first_taken = min(self.first_taken or np.inf, frame.header.taken)
            self.fasteners += len(sightings)
            alarming = [sighting for sighting in sightings if self._is_alarming(sighting.scores)]
            pixels = frame.whole() if alarming and frame.whole else np.zeros(0)
            lane.append([self._add_defect(frame, pixels, sighting) for sighting in alarming])
        _mark_runs([lane])

    def of_video(self, results: Iterable[Result]) -> None:
        from railfast.inference.tracks import MEMORY, FastenerTracker

        tracker, in_view, passed = FastenerTracker(), dict[int, Track](), []
        for result in results:
            frame, sightings = result.frame, self._look_at(result)
            if frame.whole:
                boxes = np.array([sighting.box for sighting in sightings]).reshape(-1, 4)
                for (number, place), sighting in zip(
                    tracker.link(frame.whole(), boxes), sightings, strict=True
                ):
                    width = float((sighting.box[2:] - sighting.box[:2]).min())
                    self._see(in_view.setdefault(number, Track(place, width)), frame, sighting)
            gone = [n for n, track in in_view.items() if track.last_frame < self.frames - MEMORY]
            passed += [self._judge(in_view.pop(number)) for number in gone]
        passed += map(self._judge, in_view.values())
        self.fasteners = len(passed)
        _mark_runs(_lanes(passed, int(np.abs(tracker.travel).argmax())))

    def _see(self, track: Track, frame: Frame, sighting: Sighting) -> None:
        assert frame.photo
        corners = sighting.box.reshape(2, 2) / frame.photo.full
        whole = int(corners.min() > EDGE and corners.max() < 1 - EDGE)
        track.sums[whole] += sighting.scores
        track.views[whole] += 1
        track.last_frame = self.frames
        off_centre = float(np.abs(corners.mean(0) - 0.5).sum())
        if track.best is None or off_centre < track.best[0]:
            track.best = off_centre, frame, sighting.box

    def _judge(self, track: Track) -> tuple[Track, list[Row]]:
        """By its mean score over the whole views, if there were any."""
        assert track.best
        (_, frame, box), track.best, whole = track.best, None, int(track.views[1] > 0)
        scores = track.sums[whole] / track.views[whole]
        if frame.whole and self._is_alarming(scores):
            return track, [self._add_defect(frame, frame.whole(), Sighting(box, scores))]
        return track, []


def _lanes(fasteners: list[tuple[Track, list[Row]]], along: int) -> list[list[list[Row]]]:
    """The rows of fasteners that line up along the direction of travel."""
    lanes: list[tuple[float, list[list[Row]]]] = []
    for track, rows in sorted(fasteners, key=lambda fastener: fastener[0].place[along]):
        across = track.place[1 - along]
        nearest = min(range(len(lanes)), key=lambda i: abs(lanes[i][0] - across), default=None)
        if nearest is None or abs(lanes[nearest][0] - across) > track.width:
            lanes.append((across, [rows]))
        else:
            lanes[nearest][1].append(rows)
            lanes[nearest] = across, lanes[nearest][1]
    return [places for _, places in lanes]
