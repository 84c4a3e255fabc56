"""How far confidence can be trusted. Scores and confidences are arrays over the same scored rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Cut(NamedTuple):
    """What is left when only the answers at least as sure as `threshold` are kept."""

    threshold: float
    coverage: float
    score: float


class Stop(NamedTuple):
    """What a cascade gives when each row stops at its first stage that is at least as sure as `threshold`."""

    threshold: float
    score: float
    seconds: float  # a row
    early: float  # the share of rows that stop before their last stage


def calibration_error(scores: ArrayLike, confidences: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error: the mean gap between confidence and score, over bins of equal width."""
    sure = np.asarray(confidences, dtype=float)
    which = np.clip((sure * bins).astype(int), 0, bins - 1)
    return float(np.abs(np.bincount(which, np.asarray(scores, dtype=float) - sure)).sum() / len(sure))


def surest_score(scores: ArrayLike, confidences: ArrayLike, share: float = 0.5) -> float:
    """The mean score of the surest `share` of the rows. Equally sure rows count alike, so their order is immaterial."""
    _, kept, totals = _cumulative(scores, confidences)
    wanted = share * kept[-1]
    return float(np.interp(wanted, [0, *kept], [0, *totals]) / wanted)


def coverage_curve(scores: ArrayLike, confidences: ArrayLike, points: int = 20) -> list[Cut]:
    thresholds, kept, totals = _cumulative(scores, confidences)
    chosen = np.unique(np.searchsorted(kept, np.arange(1, points + 1) * kept[-1] / points))
    return [Cut(float(thresholds[at]), float(kept[at] / kept[-1]), float(totals[at] / kept[at])) for at in chosen]


def cascade_curve(scores: NDArray, confidences: NDArray, seconds: NDArray) -> list[Stop]:
    """Each array is [rows, stages], a row with fewer stages repeating its last. The final point never stops early."""
    rows, curve = np.arange(len(scores)), []
    for threshold in (*np.arange(20) / 20, 0.98, 0.99, np.inf):
        sure = confidences >= threshold
        sure[:, -1] = True
        stage = sure.argmax(1)
        score, spent = scores[rows, stage], seconds[rows, stage]
        curve.append(Stop(float(threshold), score.mean(), spent.mean(), (stage < scores.shape[1] - 1).mean()))
    return curve


def _cumulative(scores: ArrayLike, confidences: ArrayLike) -> tuple[NDArray, NDArray, NDArray]:
    """For each distinct confidence, from the highest: it, and the number and total score of the rows that reach it."""
    negated, level = np.unique(-np.asarray(confidences, dtype=float), return_inverse=True)
    return -negated, np.bincount(level).cumsum(), np.bincount(level, np.asarray(scores, dtype=float)).cumsum()
