"""The trial function: answer the questions with one config, and score the answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from colavision.clues.plans import Plan
from colavision.clues.session import InProcess, Session
from colavision.config import ModelSpec
from colavision.coordinator.panel import Panel
from colavision.errors import ColaError
from colavision.metrics.benchmarks import Answer, metric_for
from colavision.records import Call, Prediction, Question, Reply
from colavision.reports.sweep import Outcome
from tune_spaces.extraction import Failures
from tune_spaces.tasks import run_rows

_models = InProcess()  # outlives a trial, since Tune reuses the process


class Data(NamedTuple):
    splits: Sequence[Sequence[Question]]
    datasets: Sequence[str | None]
    cache: str


def score_trial(job: tuple[list[Panel], Failures], data: Data) -> Outcome:
    panels, failures = job
    models, experts = panels[0].models, panels[0].config.experts
    # A failure is never cached, so asking again would load the expert here.
    splits = [
        [replace(it, error=failures[split, row]) if (split, row) in failures else it for row, it in enumerate(rows)]
        for split, rows in enumerate(data.splits)
    ]
    kept = {name: runner for name, runner in _models.runners.items() if models.get(name, runner.spec) == runner.spec}
    _models.runners = dict(kept)
    session = Session(models, data.cache, _models)

    answers: list[list[Answer]] = [[] for _ in splits]
    used: dict[Call, Reply] = {}
    errors = []
    for split, _, (prediction, replies) in run_rows(session, splits, lambda at, it: _metered(panels[at].answer(it))):
        answers[split].append(Answer(None if prediction.error else prediction.prediction, prediction.probabilities))
        used |= replies
        if prediction.error:
            errors.append(f"id {prediction.id}: {prediction.error}")
    rows = sum(map(len, splits))
    if len(errors) == rows:
        raise ColaError(f"Every row failed. The first: {errors[0]}")
    scored = zip(data.datasets, splits, answers, strict=True)
    computed = {name: usage.computed for name, usage in session.usage.items()}
    return Outcome(
        scores=[metric_for(dataset, asked).score(asked, said).official for dataset, asked, said in scored],
        seconds=_cold_seconds(used, models) / rows,
        failed_rows=len(errors),
        first_error=next(iter(errors), None),
        expert_calls=sum(count for name, count in computed.items() if name in experts),
        other_calls=sum(count for name, count in computed.items() if name not in experts),
        loaded=[name for name in _models.runners if name not in kept],
    )


def _metered(plan: Plan[Prediction]) -> Plan[tuple[Prediction, dict[Call, Reply]]]:
    """With every reply that it read, keyed so that one shared by many rows counts once."""
    used: dict[Call, Reply] = {}
    replies: Any = None
    try:
        while True:
            calls = plan.send(replies)
            replies = yield calls
            used.update(zip(calls, replies, strict=True))
    except StopIteration as end:
        return end.value, used


def _cold_seconds(used: Mapping[Call, Reply], models: Mapping[str, ModelSpec]) -> float:
    """What these replies took, and once each, the encodings that were timed with replies that are not among them."""
    owed: dict[tuple[str, bool, str], float] = {}
    for (name, task, query), reply in used.items():
        for picture in query.pictures:
            encoding = name, task == "caption" and bool(models[name].caption_model), picture.digest
            owed[encoding] = min(owed.get(encoding, math.inf), reply.reused_seconds / len(query.pictures))
    return sum(reply.seconds for reply in used.values()) + sum(owed.values())
