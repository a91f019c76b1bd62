"""What a model gets wrong at its threshold, with each object reported once, by its best class."""

from typing import Any

import numpy as np

from railfast.data.detections import Found
from railfast.evaluation.matching import match_as_one
from railfast.evaluation.resampling import ScoredSet

EXAMPLES = 5


class Mistakes:
    def __init__(self, test: ScoredSet, found: Found, threshold: float) -> None:
        self.dataset, self.truth = test.dataset, test.truth
        found, nothing = found.take(found.scores >= threshold), self.truth.classes
        matches = match_as_one(self.truth, found, range(nothing))
        self.found, self.stray, hit = (
            found.take(matches.detection),
            matches.false_alarm[0],
            matches.hit[0],
        )
        self.called = np.full(len(self.truth.labels), nothing)  # for each labelled box
        self.called[matches.taken[hit]] = self.found.labels[hit]
        self.missed = (self.called != self.truth.labels) & ~self.truth.ignored
        self.wrong = self.stray | (hit & np.append(self.missed, False)[matches.taken])

    def confusion(self) -> np.ndarray:
        """Rows are the labelled class and columns the detected one. The last of each is none."""
        counted, size = ~self.truth.ignored, self.truth.classes + 1
        table = np.zeros((size, size), int)
        np.add.at(table, (self.truth.labels[counted], self.called[counted]), 1)
        np.add.at(table[-1], self.found.labels[self.stray], 1)
        return table

    def per_photo(self) -> np.ndarray:
        photos = np.append(self.truth.photo[self.missed], self.found.photo[self.stray])
        return np.bincount(photos, minlength=self.truth.photos)

    def worst_misses(self) -> list[int]:
        """Photos, those with a defect that raised no alarm first."""
        defect = np.array([*(name in self.dataset.defects for name in self.dataset.classes), False])
        harm = self.missed * (1 + 100 * (defect[self.truth.labels] & ~defect[self.called]))
        totals = np.bincount(self.truth.photo, harm, self.truth.photos)
        return [int(i) for i in np.argsort(-totals, kind="stable")[:EXAMPLES] if totals[i]]

    def worst_false_alarms(self) -> list[int]:
        """Photos, by their most confident wrong detection."""
        return list(dict.fromkeys(self.found.photo[self.wrong].tolist()))[:EXAMPLES]

    def picture(self, photo: int) -> dict[str, Any]:
        """What to draw on a photo: each detection, right or wrong, and each box that was missed."""
        names, found, truth = self.dataset.classes, self.found, self.truth
        boxes = [
            ("missed", names[truth.labels[i]], None, truth.boxes[i].tolist())
            for i in np.flatnonzero(self.missed & (truth.photo == photo))
        ] + [
            (
                "wrong" if self.wrong[i] else "right",
                names[found.labels[i]],
                float(found.scores[i]),
                found.boxes[i].tolist(),
            )
            for i in np.flatnonzero(found.photo == photo)
        ]
        return {"file": self.dataset.photos[photo].file, "boxes": boxes}


def disagreements(first: Mistakes, second: Mistakes) -> list[int]:
    """The photos where two models differ most, whichever is ahead."""
    gaps = np.abs(first.per_photo() - second.per_photo())
    return np.argsort(-gaps, kind="stable")[:EXAMPLES].tolist()
