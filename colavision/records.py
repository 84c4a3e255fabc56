"""The small records that pass through every stage."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

VIDEO_FRAMES = 8

Task = Literal["score", "caption", "answer"]  # a batch runs in this order, so the first bears the pictures' cost


class Picture(NamedTuple):
    """Where to find one picture. `inputs.images.load_image` turns it into pixels."""

    location: str  # an absolute path or URI; only a name for messages when `data` is given
    data: bytes | None = None
    frame: int | None = None  # which of a video's VIDEO_FRAMES evenly spaced frames
    box: tuple[int, int, int, int] | None = None  # crop: left, top, right, bottom
    digest: str = ""  # of content, frame and box; set by `inputs.images.identify`


@dataclass(frozen=True)
class Question:
    id: str | int
    text: str
    pictures: tuple[Picture, ...]
    choices: tuple[str, ...] = ()
    answer: str | None = None
    answers: tuple[str, ...] = ()
    rationales: tuple[str, ...] = ()
    extra: dict[str, Any] = field(default_factory=dict)  # carried through to the output
    error: str | None = None  # why this row cannot be answered

    @property
    def target(self) -> str | None:
        """What a model should learn to say: the right answer, or else the most frequent reference."""
        return self.answer if self.answer is not None else most_frequent(self.answers)


class Query(NamedTuple):
    """One input for one model. Language models get no pictures."""

    text: str = ""
    pictures: tuple[Picture, ...] = ()
    choices: tuple[str, ...] = ()
    shots: tuple[tuple[Query, str], ...] = ()  # solved examples; the first ones go if the prompt is too long


class Reply(NamedTuple):
    """One model's output for one query."""

    text: str = ""
    confidence: float | None = None  # the probability of `text`, where the model can tell
    scores: tuple[float, ...] = ()  # for each choice: a log-probability, which need not be normalised
    truncated: bool = False  # `text` stopped at the length limit
    seconds: float = 0.0  # this reply's share of its batch's time
    error: str | None = None
    reused_seconds: float = 0.0  # what encoding its pictures took, where that is in another reply's `seconds`
    runners_up: tuple[tuple[str, float], ...] = ()  # other answers with their log-probabilities, the likeliest first


class Call(NamedTuple):
    model: str  # a key of `Config.models`
    task: Task
    query: Query


@dataclass
class Clue:
    """What one expert said. A field is None when the expert was not asked for it."""

    caption: str | None = None
    answer: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None  # by choice
    truncated: bool = False
    error: str | None = None


class Stage(NamedTuple):
    """What a cascade would answer if it stopped here, and the model time spent up to here."""

    prediction: str
    confidence: float
    seconds: float


@dataclass
class Prediction:
    id: str | int
    prediction: str | None = None
    confidence: float | None = None
    clues: dict[str, Clue] = field(default_factory=dict)
    error: str | None = None
    probabilities: dict[str, float] | None = None  # by choice
    review: bool | None = None  # set when `min_confidence` is
    rationale: str | None = None
    baselines: dict[str, str | None] = field(default_factory=dict)  # by method; set by `Panel.compare`
    stages: list[Stage] = field(default_factory=list)  # set by `Panel.compare`
    extra: dict[str, Any] = field(default_factory=dict)

    def as_row(self) -> dict[str, Any]:
        """The row that files and the HTTP API hold. An input column with one of our names gets the prefix `input_`."""
        clues = {
            name: {key: value for key, value in vars(clue).items() if value or key in _CLUE_COLUMNS}
            for name, clue in self.clues.items()
        }
        row = {key: value for key, value in vars(self).items() if key in _COLUMNS or value not in (None, {}, [])}
        row |= {"clues": clues}
        row.pop("extra", None)
        if self.stages:
            row["stages"] = [stage._asdict() for stage in self.stages]
        return row | {
            f"input_{key}" if key in vars(self) and key != "extra" else key: value for key, value in self.extra.items()
        }


_COLUMNS = {"id", "prediction", "confidence", "clues", "error"}
_CLUE_COLUMNS = {"caption", "answer", "confidence"}

ENSEMBLES = ("average ensemble", "majority vote")  # the keys of `Prediction.baselines` that are not one expert's


def most_frequent(texts: Sequence[str]) -> str | None:
    """Ties go to the earliest."""
    return max(texts, key=texts.count, default=None)


def entailment_question(hypothesis: str) -> str:
    """The Cola paper's wording for e-SNLI-VE and VSR (section 2.1)."""
    return f'does the image describe "{hypothesis}"?'


def hypothesis_of(question: str) -> str | None:
    """The statement in an `entailment_question`, however that is spaced or capitalised."""
    match = re.fullmatch(r'does the image describe ?"(.*)" ?\??', " ".join(question.split()), re.IGNORECASE)
    return match[1].strip() if match else None
