"""Pair questions with the predictions that any tool made for them."""

import json
from collections.abc import Sequence
from typing import Any

from colavision.errors import ColaError
from colavision.inputs.benchmarks import benchmark_name
from colavision.inputs.benchmarks.choosing import ENTAILMENT
from colavision.inputs.cells import as_text
from colavision.inputs.tables import Row
from colavision.metrics.rows import tidy
from colavision.outputs.submissions import read_results
from colavision.records import Clue, Prediction, Question, Stage

_TRUTH = {"true": "yes", "1": "yes", "false": "no", "0": "no"}
_LABELS = {"esnlive": ENTAILMENT, "nlvr2": _TRUTH, "vsr": _TRUTH}  # the benchmarks' own words for our choices
_BY_PLACE = ("aokvqa", "iconqa-img", "iconqa-text", "nextqa", "scienceqa", "vcr")  # their results number from 0


def match_predictions(
    questions: Sequence[Question], location: str, dataset: str | None
) -> tuple[list[Prediction], list[str]]:
    """One prediction for each question, failed where there is none, and the ids that matched no question."""
    name = benchmark_name(dataset) if dataset else None
    rows: dict[str, Row] = {}
    for place, row in enumerate(read_results(location, dataset)):
        id = questions[place].id if row["id"] is None and place < len(questions) and name == "pope" else row["id"]
        key = f"number {place + 1}" if id is None else _key(id)
        if rows.setdefault(key, row) is not row:
            raise ColaError(f"{location} has two predictions with the id {key!r}. Keep one.")
    given = len(rows)
    predictions = [_prediction(question, rows.pop(_key(question.id), None), name, location) for question in questions]
    if len(rows) == given:
        raise ColaError(
            f"No id in {location} matches a question. Its ids begin {list(rows)[:3]}, and the questions' begin "
            f"{[question.id for question in questions[:3]]}. Check that the two files belong together."
        )
    return predictions, list(rows)


def strays(questions: Sequence[Question], predictions: Sequence[Prediction]) -> list[str]:
    """The answers that are none of their question's choices, such as a letter where the text belongs."""
    pairs = ((it.prediction, question.choices) for question, it in zip(questions, predictions, strict=True))
    return [text for text, choices in pairs if text and choices and tidy(text) not in map(tidy, choices)]


def without_confidence(predictions: Sequence[Prediction]) -> list[Prediction]:
    """The answers that state none, if others do."""
    answered = [it for it in predictions if it.error is None]
    missing = [it for it in answered if it.confidence is None]
    return missing if len(missing) < len(answered) else []


def _key(id: Any) -> str:
    return str(id).strip().removesuffix(".0")  # pandas writes 2.0 for 2


def _prediction(question: Question, row: Row | None, dataset: str | None, location: str) -> Prediction:
    if row is None:
        return Prediction(question.id, error=question.error or f"{location} has no prediction for this id.")
    if not all(map(str.islower, row)):
        row = {name.lower(): value for name, value in row.items()} | row
    if row["prediction"] is None or row.get("error") or question.error:
        return Prediction(question.id, error=question.error or str(row.get("error") or "The prediction is empty."))
    try:
        prediction = Prediction(
            question.id, _text(row["prediction"], question, dataset), _chance(row.get("confidence"))
        )
        if probabilities := _nested(row.get("probabilities")):
            prediction.probabilities = {choice: float(value) for choice, value in dict(probabilities).items()}
        elif dataset == "hateful-memes" and (chance := _chance(row.get("proba"))) is not None:
            prediction.prediction, prediction.probabilities = "yes" if chance >= 0.5 else "no", {"yes": chance}
        if baselines := _nested(row.get("baselines")):
            prediction.baselines = {name: None if text is None else str(text) for name, text in baselines.items()}
            prediction.clues = {
                name: Clue(probabilities=dict(clue["probabilities"]))
                for name, clue in (row.get("clues") or {}).items()
                if clue and clue.get("probabilities")
            }
        prediction.stages = [Stage(**stage) for stage in _nested(row.get("stages")) or ()]
    except (AttributeError, ColaError, TypeError, ValueError) as error:
        return Prediction(question.id, error=f"{location} has a value that cannot be read: {error}")
    return prediction


def _text(value: Any, question: Question, dataset: str | None) -> str:
    text = value if isinstance(value, str) else as_text(value)
    if dataset in _BY_PLACE and (type(value) is int or text not in question.choices) and text.isdecimal():
        choices = question.extra.get("choices", question.choices)
        return choices[int(text)] if int(text) < len(choices) else text
    return _LABELS[dataset].get(text.lower(), text) if dataset in _LABELS else text


def _chance(value: Any) -> float | None:
    """Another tool's confidence may be on another scale or a word, which is no reason to lose its answer."""
    try:
        text = value.strip().replace(",", ".") if isinstance(value, str) else ""
        chance = float(text[:-1]) / 100 if text.endswith("%") else float(text or value)
        return chance if 0 <= chance <= 1 else None
    except TypeError, ValueError:
        return None


def _nested(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value  # a CSV cell holds it as JSON
