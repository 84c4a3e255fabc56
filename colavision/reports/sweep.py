"""The figures of a sweep. Scores are percentages with two decimals, as they are printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray

from colavision.metrics.benchmarks import metric_for
from colavision.metrics.intervals import image_groups, interval, paired_interval
from colavision.records import Question
from colavision.reports.evaluation import without_secrets
from colavision.reports.summary import Report, data_hash, estimate_fields

FORMAT_VERSION = 1

_NAMED_BY_VALUE = ("variant", "experts", "coordinator.model")


class Split(NamedTuple):
    name: str
    dataset: str | None
    questions: Sequence[Question]


@dataclass
class Outcome:
    scores: list[NDArray]  # for each split, of each row
    seconds: float  # model time for a row, had nothing been cached
    failed_rows: int
    first_error: str | None
    expert_calls: int  # computed by this trial, not found in the cache
    other_calls: int  # the same, of the coordinator and the matcher
    loaded: list[str]  # the models that this trial had to load


@dataclass
class Result:
    labels: dict[str, Any]
    outcome: Outcome | None = None
    error: str | None = None
    stopped: str | None = None  # where early stopping ended its training
    training: dict[str, Any] | None = None

    @property
    def settings(self) -> dict[str, str]:
        return {key: _as_text(value) for key, value in without_secrets(self.labels).items()}

    @property
    def name(self) -> str:
        return trial_name(self.settings) or "as configured"

    @property
    def problem(self) -> str | None:
        return f"failed: {self.error}" if self.error else self.stopped and f"stopped early {self.stopped}"

    @property
    def pending(self) -> bool:
        return not (self.outcome or self.problem)


def trial_name(settings: dict[str, str]) -> str:
    return ", ".join(text if key in _NAMED_BY_VALUE else f"{key}={text}" for key, text in settings.items())


def best_of[Scored: Result](results: Sequence[Scored]) -> Scored:
    """The highest score. A tie goes to the cheapest."""
    scored = [(it, it.outcome) for it in results if it.outcome]
    return max(scored, key=lambda pair: (round(np.nanmean(np.concatenate(pair[1].scores)), 9), -pair[1].seconds))[0]


def sweep_report(
    results: Sequence[Result], splits: Sequence[Split], confirmed: Sequence[Result], second_splits: Sequence[Split]
) -> Report:
    """`confirmed` holds the first trial and the best, or one that is both, scored on `second_splits`."""
    best = best_of(results)
    report = {"format_version": FORMAT_VERSION, **_table(results, splits)}
    report["best"] = next(at for at, it in enumerate(results) if it is best)
    report["confirmation"] = _table(confirmed, second_splits) if confirmed else None
    return report | {"verdict": _verdict(report)}


def _table(results: Sequence[Result], splits: Sequence[Split]) -> Report:
    """A trial's score is over the rows of all the splits, and its gain is over the first trial that has a score."""
    metrics = [metric_for(split.dataset, split.questions) for split in splits]
    most = max(metric.most for metric in metrics)
    groups = image_groups(question for split in splits for question in split.questions)
    split_groups = [image_groups(split.questions) for split in splits]
    first = next((it.outcome for it in results if it.outcome), None)

    def row(result: Result) -> Report:
        described = {"name": result.name, "settings": result.settings, "problem": result.problem}
        described |= {"status": "failed" if result.error else "stopped" if result.stopped else "done"}
        if not (outcome := result.outcome) or not first:
            return described
        scores = np.concatenate(outcome.scores)
        gain = paired_interval(scores, np.concatenate(first.scores), groups, most)
        each = zip(splits, outcome.scores, split_groups, strict=True)
        return {
            **described,
            **estimate_fields(interval(scores, groups, (0, most))),
            "gain": None if outcome is first else estimate_fields(gain),
            "by_file": {split.name: estimate_fields(interval(its, images, (0, most))) for split, its, images in each},
            **{key: value for key, value in vars(outcome).items() if key != "scores"},
            "seconds": round(outcome.seconds, 6),
            "training": result.training,
        }

    return {
        "metric": " and ".join(dict.fromkeys(metric.name for metric in metrics)),
        "files": [{"name": it.name, "rows": len(it.questions), "data_hash": data_hash(it.questions)} for it in splits],
        "trials": [row(result) for result in results],
    }


def _verdict(report: Report) -> str:
    best = report["trials"][report["best"]]
    text = f"The best trial is {best['name']}, at {_standing(best, report)}."
    if not (second := report["confirmation"]):
        return f"{text} It was chosen on these rows, which favours it."
    again, files = second["trials"][-1], ", ".join(file["name"] for file in second["files"])
    if again["problem"]:
        return f"{text} On {files} it {again['problem']}"
    return f"{text} On {files}, which had no part in the choice, it scores {_standing(again, second)}."


def _standing(trial: Report, table: Report) -> str:
    score = "no score" if trial["score"] is None else f"{trial['score']:.2f}"
    if not (gain := trial["gain"]) or gain["score"] is None:
        return score
    first = next(it["name"] for it in table["trials"] if not it["problem"])
    if not gain["interval"]:
        return f"{score}: {gain['score']:+.2f} against {first} (too few images for an interval)"
    low, high = gain["interval"]
    clarity = "a clear difference" if low > 0 or high < 0 else "no clear difference"
    return f"{score}: {gain['score']:+.2f} against {first} ({low:+.2f} to {high:+.2f}, {clarity})"


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return yaml.safe_dump(value, default_flow_style=True, width=10**6).removesuffix("...\n").strip()
