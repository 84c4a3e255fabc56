"""Getting one expert's clue about one question."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from colavision.clues.plans import Plan, ask
from colavision.config import ModelSpec
from colavision.models.wording import CAPTION_REQUEST
from colavision.records import Call, Clue, Query, Question, Reply


class Wanted(NamedTuple):
    caption: bool = True
    answer: bool = True
    scores: bool = True


class Testimony(NamedTuple):
    clue: Clue
    scores: dict[str, float]  # log-probabilities, by choice or candidate
    seconds: float


def consult(
    name: str,
    spec: ModelSpec,
    question: Question,
    wanted: Wanted,
    candidates: Sequence[str] = (),
    shots: tuple[tuple[Query, str], ...] = (),
) -> Plan[Testimony]:
    """`candidates` are scored in place of choices, for an open question."""
    pictures = seen_by(spec, question)
    options = question.choices or tuple(candidates)
    calls: dict[str | int, Call] = {}
    if wanted.caption and spec.captions:
        calls |= {at: Call(name, "caption", Query(pictures=(one,))) for at, one in enumerate(question.pictures)}
    if wanted.answer and pictures and question.text == CAPTION_REQUEST and spec.captions:
        calls["answer"] = Call(name, "caption", Query(pictures=pictures, shots=shots))
    elif wanted.answer and pictures:
        calls["answer"] = Call(name, "answer", Query(question.text, pictures, shots=shots))
    if wanted.scores and pictures and options:
        calls["score"] = Call(name, "score", Query(question.text, pictures, options, shots))
    replies = dict(zip(calls, (yield from ask(list(calls.values()))), strict=True))

    captions = [reply.text for key, reply in replies.items() if isinstance(key, int)]
    clue = Clue(_described(captions, question), truncated=any(reply.truncated for reply in replies.values()))
    if answer := replies.get("answer"):
        clue.answer, clue.confidence = answer.text, answer.confidence
    scores = dict(zip(options, replies.get("score", Reply()).scores, strict=False))
    if question.choices and scores:
        clue.probabilities = softmax(scores)
        if answer is None:
            clue.answer, clue.confidence = best(clue.probabilities)
    return Testimony(clue, scores, sum(reply.seconds for reply in replies.values()))


def seen_by(spec: ModelSpec, question: Question) -> tuple:
    """An expert that takes one picture is asked about a video's middle frame, and only describes a set of images."""
    pictures = question.pictures
    if spec.traits.interleaved or len(pictures) == 1:
        return pictures
    return () if pictures[0].frame is None else (pictures[len(pictures) // 2],)


def softmax(scores: dict[str, float]) -> dict[str, float]:
    top = max(scores.values())
    weights = {key: math.exp(score - top) for key, score in scores.items()}
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items()}


def best(scores: dict[str, float]) -> tuple[str, float]:
    return max(scores.items(), key=lambda item: item[1])


def _described(captions: list[str], question: Question) -> str | None:
    if len(captions) < 2:
        return captions[0] if captions else None
    if question.pictures[0].frame is not None:
        return ", then ".join(dict.fromkeys(caption.removesuffix(".") for caption in captions))
    return " ".join(f"Image {at}: {caption.removesuffix('.')}." for at, caption in enumerate(captions))
