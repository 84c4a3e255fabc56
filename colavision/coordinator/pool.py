"""The log-linear pool: each candidate's signals, weighed and turned into its chance of being right."""

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from colavision.config import COORDINATOR, Config
from colavision.config.panel import Form
from colavision.coordinator.consulting import softmax
from colavision.coordinator.ensembles import plain
from colavision.coordinator.wording_prior import wording_score
from colavision.models.wording import is_yes_or_no
from colavision.records import Clue

SECOND_OPINION = "second opinion"

# Models are far surer of their rejections than they should be, so no signal may count for more than this.
_FLOOR = -6.0
_SURE_PICK = 0.8  # what a pick counts as when its model gives no probabilities

Signals = dict[str, list[float]]  # by name, a value for each candidate


class Evidence(NamedTuple):
    form: Form
    candidates: Sequence[str]
    signals: Signals


def form_of(choices: Sequence[str]) -> Form:
    return "open" if not choices else "yes/no" if is_yes_or_no(choices) else "choices"


def chances(evidence: Evidence, weights: Mapping[str, float]) -> dict[str, float]:
    """Choices share a probability of 1. An open question's candidates do not, as all or none may be right."""
    logits = {
        candidate: sum(weights.get(name, 0.0) * values[at] for name, values in evidence.signals.items())
        for at, candidate in enumerate(evidence.candidates)
    }
    if evidence.form == "open":
        return {candidate: 1 / (1 + math.exp(-logit)) for candidate, logit in logits.items()}
    return softmax(logits)


def log_signal(probabilities: Mapping[str, float]) -> list[float]:
    return [max(math.log(probability), _FLOOR) if probability else _FLOOR for probability in probabilities.values()]


def from_pick(pick: str, choices: Sequence[str]) -> dict[str, float]:
    return {choice: _SURE_PICK if choice == pick else (1 - _SURE_PICK) / (len(choices) - 1) for choice in choices}


def choice_evidence(choices: Sequence[str], opinions: Mapping[str, Mapping[str, float]]) -> Evidence:
    """`opinions` are probabilities by choice, under the name of whoever holds them."""
    signals = {name: log_signal(probabilities) for name, probabilities in opinions.items()}
    if (form := form_of(choices)) == "yes/no":
        signals["yes"] = [float(choice.lower() == "yes") for choice in choices]
    else:
        signals["wording"] = [wording_score(choice) for choice in choices]
    return Evidence(form, choices, signals)


def open_evidence(proposals: Mapping[str, Clue], checks: Mapping[str, Mapping[str, float]]) -> Evidence:
    """Each distinct proposal is a candidate. It gains by who made it and how surely, and loses by its rivals.

    `checks` holds, by expert, the log-likelihood that it gave to other answers. Those are candidates too.
    """
    said = {name: clue for name, clue in proposals.items() if clue.answer}
    answers = {plain(clue.answer or ""): clue.answer or "" for clue in reversed(said.values())}
    others = {plain(text): text for scores in checks.values() for text in scores if plain(text) not in answers}
    candidates = answers | others
    signals = {"bias": [1.0] * len(candidates), "runner-up": [float(it in others) for it in candidates]}
    for name, clue in said.items():
        own = [float(candidate == plain(clue.answer or "")) for candidate in candidates]
        sure = 0.0 if clue.confidence is None else clue.confidence - 0.5
        signals |= {name: own, f"{name} sure": [4 * sure * it for it in own]}
        signals[f"{name} sure of another"] = [4 * sure * (1 - it) for it in own]
        if checks.get(name) or name == next(iter(proposals)):  # the first has no earlier answer to check
            backed = {plain(text): score for text, score in sorted(checks.get(name, {}).items(), key=itemgetter(1))}
            backed |= {plain(clue.answer or ""): math.log(clue.confidence)} if clue.confidence else {}
            signals[f"{name} backs"] = [max(backed.get(candidate, _FLOOR) - _FLOOR, 0.0) for candidate in candidates]
    return Evidence("open", list(candidates.values()), signals)


def starting_weights(form: Form, experts: Sequence[str]) -> dict[str, float]:
    """For a panel that was never calibrated: equal, modest trust, which is also where a fit starts."""
    share = 1 / len(experts)
    if form != "open":
        return dict.fromkeys(experts, 0.65 * share) | {COORDINATOR: 0.1, SECOND_OPINION: 0.1}
    weights = {"bias": -1.8, "runner-up": -1.0, COORDINATOR: 0.3, SECOND_OPINION: 0.1}
    for name in experts:
        weights |= {name: 2 * share, f"{name} sure": 0.8 * share, f"{name} sure of another": -0.3 * share}
    return weights


def identities(config: Config) -> list[str]:
    return [f"{name}: {spec.model or spec.kind}" for name, spec in config.experts.items()]


def fitted_weights(config: Config, form: Form, heard: int) -> dict[str, float] | None:
    """The weights of the stage that has heard the first `heard` experts, if they were fitted for those experts."""
    now, then, stages = identities(config), config.pool.fitted_for, config.pool.weights.get(form, [])
    same_role = (heard == len(now)) == (heard == len(then))  # only the last stage has the coordinator
    return stages[heard - 1] if heard <= len(stages) and same_role and now[:heard] == then[:heard] else None


def stage_weights(config: Config, form: Form) -> dict[int, dict[str, float]]:
    """The weights of each stage, by the number of experts it hears. Only a calibrated stage may settle a row."""
    last = len(config.experts)
    fitted = {count: weights for count in range(1, last + 1) if (weights := fitted_weights(config, form, count))}
    return fitted | {last: fitted.get(last) or starting_weights(form, list(config.experts))}


def settles(confidence: float, threshold: float) -> bool:
    return threshold < 1 and confidence >= threshold
