"""Fitting the pool's weights and the cascade's threshold to labelled questions."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, get_args

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from colavision.clues.session import Session
from colavision.config import Config
from colavision.config.panel import Form
from colavision.coordinator import pool
from colavision.coordinator.consulting import best, is_usual
from colavision.coordinator.ensembles import plain
from colavision.coordinator.panel import Panel
from colavision.coordinator.pool import Evidence
from colavision.errors import ColaError
from colavision.metrics.rows import is_labelled, row_score
from colavision.records import Question

FEWEST = 20  # questions of one form
MOST = 20_000  # more change nothing in a dozen weights
_PULL = 5.0  # towards the weights that the fit starts from, so that few labels do no harm
_AFFORDABLE_LOSS = 0.001  # of expected accuracy, for settling rows early
_FOLDS = 5


class Case(NamedTuple):
    question: Question
    stages: list[Evidence]


class Outcome(NamedTuple):
    score: float
    settled_early: float


def gather(panel: Panel, session: Session, questions: Iterable[Question]) -> tuple[list[Case], list[str]]:
    """The evidence for each labelled question about one picture, and the errors of the rows that failed."""
    usable = (it for it in questions if it.error or (is_labelled(it) and is_usual(it)))
    cases, errors = [], []
    for question, stages in session.run(islice(usable, MOST), panel.cascade.evidence):
        if isinstance(stages, ColaError):
            errors.append(f"id {question.id}: {stages}")
        else:
            cases.append(Case(question, stages))
    return cases, errors


def calibrate(config: Config, cases: Sequence[Case]) -> Config:
    """A form with too few cases keeps its weights, if they were fitted for the same experts."""
    experts = list(config.experts)
    weights = dict(config.pool.weights) if config.pool.fitted_for == pool.identities(config) else {}
    for form in get_args(Form):
        if len(alike := [case for case in cases if case.stages[0].form == form]) >= FEWEST:
            starts = [
                pool.fitted_weights(config, form, count) or pool.starting_weights(form, experts[:count])
                for count in range(1, len(experts) + 1)
            ]
            weights[form] = [_fit(alike, stage, start) for stage, start in enumerate(starts)]
    fitted = _with_pool(config, weights=weights, fitted_for=pool.identities(config))
    return _with_pool(fitted, settle_at=_threshold(fitted, cases))


def outcome(config: Config, cases: Sequence[Case]) -> Outcome:
    stops = [_stop(chances, config.pool.settle_at) for chances in _chances(config, cases)]
    scores = [row_score(case.question, pick) or 0.0 for case, (pick, _) in zip(cases, stops, strict=True)]
    return Outcome(float(np.mean(scores)), float(np.mean([early for _, early in stops])))


def cross_validated(config: Config, cases: Sequence[Case]) -> Outcome:
    """What calibrating can be expected to give on other pictures."""
    folds = [zlib.crc32(case.question.pictures[0].digest.encode()) % _FOLDS for case in cases]
    outcomes, sizes = [], []
    for fold in set(folds):
        held = [case for case, own in zip(cases, folds, strict=True) if own == fold]
        rest = [case for case, own in zip(cases, folds, strict=True) if own != fold]
        outcomes.append(outcome(calibrate(config, rest), held))
        sizes.append(len(held))
    return Outcome(*np.average(outcomes, 0, sizes).tolist())


def _fit(cases: Sequence[Case], stage: int, start: dict[str, float]) -> dict[str, float]:
    evidence = [case.stages[stage] for case in cases]
    names = list({name: None for one in evidence for name in one.signals})
    width = max(len(one.candidates) for one in evidence)
    signals, right = np.zeros((len(cases), width, len(names))), np.zeros((len(cases), width))
    real = np.arange(width) < np.array([len(one.candidates) for one in evidence])[:, None]
    for row, (case, one) in enumerate(zip(cases, evidence, strict=True)):
        right[row, real[row]] = [row_score(case.question, candidate) for candidate in one.candidates]
        for name, values in one.signals.items():
            signals[row, real[row], names.index(name)] = values
    origin = np.array([start.get(name, 0.0) for name in names])

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = signals @ weights
        if evidence[0].form == "open":
            loss, slopes = (np.logaddexp(0, logits) - right * logits) * real, (expit(logits) - right) * real
        else:
            logs = log_softmax(np.where(real, logits, -1e4), 1)
            loss, slopes = -right * logs, np.exp(logs) * right.sum(1, keepdims=True) - right
        away = weights - origin
        return loss.sum() + _PULL / 2 * away @ away, np.einsum("rc,rcs->s", slopes, signals) + _PULL * away

    fitted = minimize(loss_and_gradient, origin, jac=True, method="L-BFGS-B").x
    return dict(zip(names, fitted.round(3).tolist(), strict=True))


def _threshold(config: Config, cases: Sequence[Case]) -> float:
    """The lowest whose loss is affordable. The last stage's chances judge that, as a few labels are too noisy to."""
    rows = [stages for stages in _chances(config, cases) if len(stages) > 1 and stages[-1]]
    if len(rows) < FEWEST:
        return config.pool.settle_at
    finals = [{plain(candidate): chance for candidate, chance in stages[-1].items()} for stages in rows]
    for threshold in np.arange(0.5, 1, 0.01).round(2).tolist():
        picks = [plain(_stop(stages, threshold)[0] or "") for stages in rows]
        if np.mean([max(it.values()) - it[pick] for it, pick in zip(finals, picks, strict=True)]) <= _AFFORDABLE_LOSS:
            return threshold
    return 1.0


def _chances(config: Config, cases: Sequence[Case]) -> list[list[dict[str, float]]]:
    stages = {form: pool.stage_weights(config, form) for form in get_args(Form)}
    return [
        [pool.chances(case.stages[count - 1], weights) for count, weights in stages[case.stages[0].form].items()]
        for case in cases
    ]


def _stop(stages: list[dict[str, float]], threshold: float) -> tuple[str | None, bool]:
    """The cascade's pick, and whether it came early."""
    for chances in stages[:-1]:
        if chances and pool.settles(best(chances)[1], threshold):
            return best(chances)[0], True
    return best(stages[-1])[0] if stages[-1] else None, False


def _with_pool(config: Config, **changes: object) -> Config:
    return config.model_copy(update={"pool": config.pool.model_copy(update=changes)})
