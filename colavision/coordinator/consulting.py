"""Getting one expert's clue about one question."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from colavision.clues.plans import Plan, ask
from colavision.config import ModelSpec
from colavision.models.wording import CAPTION_REQUEST, aimed_caption
from colavision.records import Call, Clue, Picture, Query, Question, Reply


class Wanted(NamedTuple):
    caption: bool = True
    answer: bool = True
    scores: bool = True
    aimed: bool = False  # the caption is about the question, if the expert takes requests
    checks: tuple[str, ...] = ()  # others' answers to an open question, each to be scored alone


class Testimony(NamedTuple):
    clue: Clue
    seconds: float
    checks: Mapping[str, float]  # the log-likelihood of each of its runners-up, and of each answer in `Wanted.checks`


def consult(
    name: str, spec: ModelSpec, question: Question, wanted: Wanted, shots: tuple[tuple[Query, str], ...] = ()
) -> Plan[Testimony]:
    pictures, wants_caption = seen_by(spec, question), question.text == CAPTION_REQUEST
    calls: dict[str | int | tuple[str], Call] = {}
    if wanted.caption and spec.captions:
        request = aimed_caption(question.text) if wanted.aimed and spec.traits.instructable else ""
        calls |= {at: Call(name, "caption", Query(request, (one,))) for at, one in enumerate(question.pictures)}
    if wanted.answer and pictures and wants_caption:
        calls["answer"] = Call(name, "caption", Query(pictures=pictures, shots=shots))
    elif wanted.answer and pictures:
        calls["answer"] = Call(name, "answer", Query(question.text, pictures, shots=shots))
    if wanted.scores and pictures and question.choices:
        calls["score"] = Call(name, "score", Query(question.text, pictures, question.choices, shots))
    calls |= {(text,): Call(name, "score", Query(question.text, pictures, (text,))) for text in wanted.checks}
    replies = dict(zip(calls, (yield from ask(list(calls.values()))), strict=True))
    if "score" in replies and not replies["score"].scores and not wanted.answer:  # its free answer must stand in
        return (yield from consult(name, spec, question, wanted._replace(answer=True), shots))

    captions = [reply.text for key, reply in replies.items() if isinstance(key, int)]
    clue = Clue(_described(captions, question), truncated=any(reply.truncated for reply in replies.values()))
    if scores := replies.get("score", Reply()).scores:
        clue.probabilities = softmax(dict(zip(question.choices, scores, strict=True)))
        clue.answer, clue.confidence = best(clue.probabilities)
    if answer := replies.get("answer"):
        clue.answer, clue.confidence = answer.text if wants_caption else as_label(answer.text), answer.confidence
    checks = {as_label(text): score for text, score in reversed(answer.runners_up if answer else ()) if text}
    checks |= {text: score for text in wanted.checks for score in replies[text,].scores}
    return Testimony(clue, sum(reply.seconds for reply in replies.values()), checks)


def is_usual(question: Question) -> bool:
    """Whether it is of the kind that a pool is fitted on and holds for: a question about one picture."""
    return len(question.pictures) == 1 and question.text != CAPTION_REQUEST


def seen_by(spec: ModelSpec, question: Question) -> tuple[Picture, ...]:
    """An expert that takes one picture is asked about a video's middle frame, and only describes a set of images."""
    pictures = question.pictures
    if question.text == CAPTION_REQUEST and not spec.captions:
        return ()
    if spec.traits.interleaved or len(pictures) == 1:
        return pictures
    return () if pictures[0].frame is None else (pictures[len(pictures) // 2],)


def clues_of(heard: Mapping[str, Testimony]) -> dict[str, Clue]:
    return {name: testimony.clue for name, testimony in heard.items()}


def as_label(answer: str) -> str:
    """Chat models start with a capital, which the official scorers count as wrong. "New York" and "BMW" keep theirs."""
    return answer.lower() if len(answer) > 1 and answer[1:] == answer[1:].lower() else answer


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
