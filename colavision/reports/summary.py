"""The figures of a report. Scores are percentages with two decimals, as they are printed."""

import hashlib
import json
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from colavision.metrics import confidence
from colavision.metrics.benchmarks import Answer, Scores, metric_for
from colavision.metrics.intervals import FEWEST_IMAGES, Estimate, image_groups, interval, paired_interval
from colavision.records import ENSEMBLES, Prediction, Question, Stage

FORMAT_VERSION = 1
CEILING = "any expert right"
RIGHT = 0.5  # an answer with partial credit counts as right from here on

_SCORED = " (scored)"
_ERRORS_KEPT = 5

Report = dict[str, Any]


class Comparison:
    """The final answers, called `name`, and every baseline, scored on the same rows."""

    def __init__(
        self, questions: Sequence[Question], predictions: Sequence[Prediction], dataset: str | None, name: str
    ) -> None:
        self.questions, self.predictions, self.dataset, self.name = questions, predictions, dataset, name
        self.metric = metric_for(dataset, questions)
        self.final = self._score([Answer(it.prediction, it.probabilities) for it in predictions])
        self.is_scored = not np.isnan(self.final.official).all()
        names = dict.fromkeys(name for it in predictions for name in it.baselines) if self.is_scored else {}
        answers = {name: [_baseline(it, name) for it in predictions] for name in names}
        self.baselines = {name: self._score(answers[name]) for name in sorted(names, key=ENSEMBLES.__contains__)}
        experts = [name for name in self.baselines if name not in ENSEMBLES]
        self.best = max(experts, key=lambda name: np.nanmean(self.baselines[name].official), default=None)
        if len(experts) > 1 and not self.metric.ranks:
            winners = np.nan_to_num([self.baselines[name].rows for name in experts]).argmax(0)
            self.baselines[CEILING] = self._score([answers[experts[it]][row] for row, it in enumerate(winners)])

    @cached_property
    def changes(self) -> np.ndarray:
        """1 for a row that is right though the best expert is wrong, -1 for the reverse, and otherwise 0."""
        expert = self.baselines[self.best] if self.best else self.final
        return (self.final.rows >= RIGHT).astype(int) - (expert.rows >= RIGHT)

    def report(self) -> Report:
        groups, most = image_groups(self.questions), self.metric.most
        failures = [it for it in self.predictions if it.error is not None]
        methods = [
            {"name": name, "role": role}
            | estimate_fields(interval(scores.official, groups, (0, most)))
            | {"details": {key: _percent(value) for key, value in scores.details.items()}}
            for name, role, scores in self._methods()
        ]
        gain = None
        if self.best:
            estimate = paired_interval(self.final.official, self.baselines[self.best].official, groups, most)
            counts = {"rescued": int((self.changes > 0).sum()), "spoiled": int((self.changes < 0).sum())}
            gain = {"over": self.best} | estimate_fields(estimate) | counts
        report = {
            "format_version": FORMAT_VERSION,
            "dataset": self.dataset,
            "metric": self.metric.name,
            "score": methods[0]["score"] if methods else None,
            "interval": methods[0]["interval"] if methods else None,
            "rows": len(self.questions),
            "labelled": int((~np.isnan(self.final.rows)).sum()),
            "failed": len(failures),
            "images": int(groups.max(initial=-1)) + 1,
            "data_hash": data_hash(self.questions),
            "methods": methods,
            "gain": gain,
            "confidence": self._confidence(),
            "cascade": self._cascade(),
            "first_errors": [f"id {it.id}: {it.error}" for it in failures[:_ERRORS_KEPT]],
        }
        return report | {"verdict": _verdict(report)}

    def _score(self, answers: Sequence[Answer]) -> Scores:
        pairs = zip(answers, self.predictions, strict=True)
        return self.metric.score(self.questions, [it if row.error is None else Answer(None) for it, row in pairs])

    def _methods(self) -> list[tuple[str, str, Scores]]:
        roles = {CEILING: "ceiling"} | dict.fromkeys(ENSEMBLES, "ensemble")
        baselines = [(name, roles.get(name, "expert"), scores) for name, scores in self.baselines.items()]
        return [(self.name, "final", self.final), *baselines] if self.is_scored else []

    def _confidence(self) -> Report | None:
        """Failed rows are the least sure. Calibration is over the rows that state a confidence."""
        scored = ~np.isnan(self.final.rows)
        scores = self.final.rows[scored]
        sure = np.array([it.confidence if it.error is None else None for it in self.predictions], dtype=float)[scored]
        if not (stated := ~np.isnan(sure)).any():
            return None
        error = confidence.calibration_error(scores[stated], sure[stated]) if self.metric.most == 1 else math.nan
        sure = np.nan_to_num(sure)
        return {
            "calibration_error": _percent(error),
            "surest_half": _percent(confidence.surest_score(scores, sure)),
            "coverage": [
                {"threshold": cut.threshold, "coverage": _percent(cut.coverage), "score": _percent(cut.score)}
                for cut in confidence.coverage_curve(scores, sure)
            ],
        }

    def _cascade(self) -> list[Report] | None:
        depth = max((len(it.stages) for it in self.predictions), default=0)
        if depth < 2 or not self.is_scored:
            return None
        failed = Stage("", math.nan, 0.0)  # `_score` counts it as wrong
        stages = [[*it.stages, *it.stages[-1:] * depth][:depth] or [failed] * depth for it in self.predictions]
        scores = np.stack(
            [self._score([Answer(row[at].prediction) for row in stages]).rows for at in range(depth)], axis=1
        )
        scored = ~np.isnan(self.final.rows)
        sure, seconds = (np.array([[stage[field] for stage in row] for row in stages], dtype=float) for field in (1, 2))
        sure[np.arange(depth) >= np.array([len(it.stages) for it in self.predictions])[:, None] - 1] = math.nan
        return [
            {
                "threshold": stop.threshold if stop.threshold <= 1 else None,
                "score": _percent(stop.score),
                "seconds": round(float(stop.seconds), 6),
                "stopped_early": _percent(stop.early),
            }
            for stop in confidence.cascade_curve(scores[scored], sure[scored], seconds[scored])
        ]


def data_hash(questions: Sequence[Question]) -> str:
    """Of ids, wording, choices and labels. Paths are left out, so it is the same on every machine."""
    digest = hashlib.sha256()
    for start in range(0, len(questions), 1000):
        rows = [(str(it.id), it.text, it.choices, it.answer, it.answers) for it in questions[start : start + 1000]]
        digest.update(json.dumps(rows).encode())
    return digest.hexdigest()[:16]


def _baseline(prediction: Prediction, name: str) -> Answer:
    """On a row without choices a scored pick is the free answer, and an ensemble of one is that expert."""
    if name in ENSEMBLES and name not in prediction.baselines:
        return Answer(next(iter(prediction.baselines.values()), None))
    expert = name.removesuffix(_SCORED)
    chances = prediction.clues[expert].probabilities if expert != name and expert in prediction.clues else None
    return Answer(prediction.baselines.get(name, prediction.baselines.get(expert)), chances)


def _percent(fraction: float) -> float | None:
    return None if math.isnan(fraction) else round(100 * float(fraction), 2) + 0.0  # never -0.0


def estimate_fields(estimate: Estimate) -> Report:
    mean, low, high = estimate
    return {
        "score": _percent(mean),
        "interval": None if low is None or high is None else [_percent(low), _percent(high)],
    }


def _verdict(report: Report) -> str:
    if not report["methods"]:
        if report["labelled"]:
            return f"These rows are too few or too alike to have a {report['metric']}."
        return "No row has a right answer to compare with, so nothing was scored."
    if not (gain := report["gain"]):
        details = report["methods"][0]["details"]
        totals = "".join(
            f" The {key} score is {details[key]:.2f}." for key in ("perception", "cognition") if key in details
        )
        return f"The {report['metric']} is {report['score']:.2f}.{totals}"
    points, expert = gain["score"], f"the best single expert, {gain['over']}"
    gap = f"{abs(points):.2f} points {'above' if points > 0 else 'below'}" if points else "the same as"
    if not gain["interval"]:
        return f"Too few images (under {FEWEST_IMAGES}) to tell whether coordinating helped. It scored {gap} {expert}."
    low, high = gain["interval"]
    finding = f"it scored {gap} {expert} (95% interval {low:+.2f} to {high:+.2f})"
    if low > 0:
        return f"Coordinating helped: {finding}."
    return f"Coordinating hurt: {finding}." if high < 0 else f"Coordinating made no clear difference: {finding}."
