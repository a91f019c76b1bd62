"""Whether a difference is more than the noise of seeds and of test photos.

docs/statistics.md gives the reasoning, and benchmarks/calibration.py checks the error rates.
"""

from collections.abc import Mapping, Sequence
from math import hypot, inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from railfast.evaluation.contrasts import Contrast

TABLE_ERROR_RATE, POWER = 0.05, 0.8
UNUSUAL_SPREAD = 0.03  # the p-value at which a contrast stops sharing its family's seed variance
LARGEST_DIFFERENCE = 1.0  # scores are fractions
MORE_SEEDS, MORE_PHOTOS = (3, 5, 10, 20, 50), (2, 3, 5, 10)

# By model, (seeds, 1 + resamples): the score on the whole test set, then on each resample.
Resampled = Mapping[str, np.ndarray]


class Noise(NamedTuple):
    """The variance of a contrast, in parts."""

    training: float  # between seeds, for one seed on this test set
    photo_luck: float  # the part of that which is a seed's luck with these photos
    photos: float  # between test sets, for the mean of endless seeds
    freedom_per_seed: int  # the degrees of freedom that each further seed brings
    seeds: int
    groups: int

    def scaled(self, seeds: int, times_the_photos: int) -> Noise:
        luck = min(self.photo_luck, self.training)
        return self._replace(
            training=self.training - luck + luck / times_the_photos,
            photos=self.photos / times_the_photos,
            seeds=seeds,
            groups=self.groups * times_the_photos,
        )

    def half_width(self, error_rate: float) -> float:
        """Banerjee's rule: each part takes its own t, which holds whichever of them dominates."""
        freedoms = [self.freedom_per_seed * (self.seeds - 1), self.groups - 1]
        if min(freedoms) < 1:
            return inf
        t = stdtrit(freedoms, 1 - error_rate / 2)
        return sqrt(t**2 @ [self.training / self.seeds, self.photos])

    def detectable(self, error_rate: float) -> float:
        error = sqrt(self.training / self.seeds + self.photos)
        return self.half_width(error_rate) + float(ndtri(POWER)) * error


def _seed_variance(contrast: Contrast, own: float, scores: Resampled) -> tuple[float, int]:
    """Few seeds say little about one pair, so a family's model × seed residuals are pooled."""
    freedom = len(contrast.family) - 1
    if freedom < 2:
        return own, 1
    whole = np.array([scores[name][:, 0] for name in contrast.family])
    residual = (whole - whole.mean(0)).var(1, ddof=1).sum() / freedom
    pooled = residual * sum(weight**2 for weight in contrast.weights.values())
    others, extra_seeds = (freedom * pooled - own) / (freedom - 1), whole.shape[1] - 1
    chance = fdtrc(extra_seeds, extra_seeds * (freedom - 1), own / max(others, 1e-30))
    return (own, 1) if chance < UNUSUAL_SPREAD else (pooled, freedom)


def _measure(contrast: Contrast, scores: Resampled, groups: int) -> tuple[float, Noise]:
    differences = np.sum([weight * scores[name] for name, weight in contrast.weights.items()], 0)
    whole, resampled, seeds = differences[:, 0], differences[:, 1:], len(differences)
    unbiasing = groups / max(1, groups - 1)
    of_mean = unbiasing * resampled.mean(0).var()
    if seeds == 1:
        return float(whole[0]), Noise(0, 0, of_mean, 1, 1, groups)
    luck = unbiasing * (resampled - resampled.mean(0)).var(1).sum() / (seeds - 1)
    training, freedom = _seed_variance(contrast, whole.var(ddof=1), scores)
    # Both the seeds' spread and the resamples' hold that luck. It is counted once.
    photos = max(0, of_mean - min(luck, training) / seeds)
    return float(whole.mean()), Noise(training, luck, photos, freedom, seeds, groups)


def interval_around(difference: float, reach: float | None) -> dict[str, float | None]:
    """It ends where scores do, and has no ends if the noise is unknown."""
    if reach is None:
        return {"low": None, "high": None}
    return {
        "low": max(difference - reach, -LARGEST_DIFFERENCE),
        "high": min(difference + reach, LARGEST_DIFFERENCE),
    }


def unpaired_reach(*sides: tuple[np.ndarray, int]) -> float | None:
    """Half the 95% interval of a gap between scores that share no training and no test set.

    Each side is (seeds, 1 + resamples), with its number of test groups.
    """
    alone = Contrast("", "", {"": 1})
    noises = (_measure(alone, {"": scores}, groups)[1] for scores, groups in sides)
    reach = hypot(*(noise.half_width(TABLE_ERROR_RATE) for noise in noises))
    return reach if reach < inf else None


def _remedy(difference: float, noise: Noise, error_rate: float) -> str:
    """The smallest study that would probably show a true difference of this size."""
    if noise.seeds == 1:
        return "3 or more seeds"
    more = [seeds for seeds in MORE_SEEDS if seeds > noise.seeds]
    plans = [
        *((seeds, 1) for seeds in more),
        *((seeds, times) for seeds in (noise.seeds, *more) for times in MORE_PHOTOS),
    ]
    for seeds, times in plans:
        if noise.scaled(seeds, times).detectable(error_rate) <= abs(difference):
            needs = [f"{seeds} seeds"] * (seeds > noise.seeds) + [f"{times}× the test photos"] * (
                times > 1
            )
            return " and ".join(needs)
    return "too small to settle"


def judge(
    contrasts: Sequence[Contrast], scores: Resampled, groups: int, *, tables: int = 1
) -> list[dict[str, Any]]:
    """One table of verdicts, whose intervals all hold together (Šidák's correction).

    `tables` is the number of such calls that make up one table.
    """
    error_rate = 1 - (1 - TABLE_ERROR_RATE) ** (1 / max(1, tables * len(contrasts)))
    rows = []
    for contrast in contrasts:
        difference, noise = _measure(contrast, scores, groups)
        reach = noise.half_width(error_rate)
        settled = abs(difference) > reach > 0
        detectable = noise.detectable(error_rate)
        rows.append(
            {
                "model": contrast.name,
                "against": contrast.against,
                "difference": difference,
                **interval_around(difference, reach if reach < inf else None),
                "verdict": ("better" if difference > 0 else "worse") if settled else "inconclusive",
                "detectable": detectable if detectable < LARGEST_DIFFERENCE else None,
                "to_settle": _remedy(difference, noise, error_rate) if not settled else "",
            }
        )
    return rows
