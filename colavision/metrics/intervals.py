"""95% intervals that resample images, since questions about one image tend to be right or wrong together."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from colavision.records import Question

FEWEST_IMAGES = 10  # with fewer, a resampled interval is far too narrow
_RESAMPLES = 2000
_MANY_IMAGES = 2000  # from here on the resampled mean is normal, and its spread has a formula


class Estimate(NamedTuple):
    """A mean and its interval, which is None when there are too few images."""

    mean: float
    low: float | None = None
    high: float | None = None


def image_groups(questions: Iterable[Question]) -> NDArray[np.int64]:
    """For each question, a number that it shares with the others on the same (first) image or video."""
    numbers: dict[object, int] = {}
    keys = (
        (first.digest or first.data or first.location) if (first := next(iter(question.pictures), None)) else row
        for row, question in enumerate(questions)
    )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def interval(scores: ArrayLike, groups: ArrayLike, bounds: tuple[float, float] = (0, 1)) -> Estimate:
    """The mean of `scores`, leaving out None and NaN. The same input always gives the same interval."""
    values = np.asarray(scores, dtype=float)
    scored = ~np.isnan(values)
    if not scored.any():
        return Estimate(float("nan"))
    values, images = values[scored], np.unique(np.asarray(groups)[scored], return_inverse=True)[1]
    totals, counts, mean = np.bincount(images, values), np.bincount(images), float(values.mean())
    if len(counts) < FEWEST_IMAGES:
        return Estimate(mean)
    if np.ptp(values) == 0:  # resampling would claim certainty, so use the exact bound on a share never seen
        margin = 1 - 0.025 ** (1 / len(counts))
        low, high = mean - margin, mean + margin
    elif len(counts) > _MANY_IMAGES:
        margin = 1.96 * np.linalg.norm(totals - mean * counts) / counts.sum()
        low, high = mean - margin, mean + margin
    else:
        drawn = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)), dtype=np.int16)
        low, high = np.quantile(totals[drawn].sum(1) / counts[drawn].sum(1), [0.025, 0.975])
    return Estimate(mean, max(bounds[0], float(low)), min(bounds[1], float(high)))


def paired_interval(scores: ArrayLike, baseline: ArrayLike, groups: ArrayLike, most: float = 1) -> Estimate:
    """The gain of `scores` over `baseline`, both being on the same rows and no more than `most`."""
    return interval(np.asarray(scores, dtype=float) - np.asarray(baseline, dtype=float), groups, (-most, most))
