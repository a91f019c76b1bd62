"""How far a study has come, from the notes that its runs leave in their folders."""

import time
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from statistics import mean

from railfast.storage import write_text
from railfast.training.planning import in_words

EPOCHS_DONE = "epochs-done"
MIN_INTERVAL_SECONDS, MAX_LINES = 45, 200


def note_progress(folder: Path, history: Sized) -> None:
    write_text(folder / EPOCHS_DONE, str(len(history)))


def describe_epoch(history: Sequence[Mapping[str, float]], epochs: int) -> str:
    row = history[-1]
    left = mean(recent["seconds"] for recent in history[-5:]) * (epochs - len(history))
    return (
        f"epoch {len(history):>{len(str(epochs))}}/{epochs}  loss {row['loss']:7.2f}  "
        f"val mAP50 {row['val_map50']:6.1%}  mAP50:95 {row['val_map50_95']:6.1%}  "
        f"{in_words(left)} left"
    )


class StudyProgress:
    """`costs` holds each run's estimated seconds and its epochs, by its folder."""

    def __init__(self, costs: Mapping[Path, tuple[float, int]], workers: int) -> None:
        self.costs, self.workers = costs, workers
        self.started = self.last_line = time.monotonic()
        self.work_at_start = self._work_left()
        self.interval = max(MIN_INTERVAL_SECONDS, self.work_at_start / workers / MAX_LINES)

    def _work_left(self) -> float:
        notes = ((folder / EPOCHS_DONE, *cost) for folder, cost in self.costs.items())
        return sum(
            cost * (1 - int(note.read_text()) / epochs) if note.exists() else cost
            for note, cost, epochs in notes
        )

    def time_left(self) -> str:
        """The first estimate, giving way to the pace actually seen."""
        left = self._work_left()
        done, elapsed = self.work_at_start - left, time.monotonic() - self.started
        prior = 0.2 * self.work_at_start + 1e-9
        return f"about {in_words(left * (elapsed + prior / self.workers) / (done + prior))}"

    def line_if_due(self) -> str | None:
        if time.monotonic() - self.last_line < self.interval:
            return None
        self.last_line = time.monotonic()
        done = 1 - self._work_left() / sum(cost for cost, _ in self.costs.values())
        return f"  ... {done:.0%} done, {self.time_left()} left"
