"""From one drawn row to one MIC example: its instruction, crops, dialogue and exemplars."""

import random
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from colavision.errors import ColaError, SetupError
from colavision.inputs.images import identify_all, load_image
from colavision.mmicl.mixing import Draw
from colavision.mmicl.prompts import Example, in_words, passage, passages, turn
from colavision.mmicl.sources import HISTORY
from colavision.mmicl.templates import TEMPLATES, fill
from colavision.records import Picture, Query, Question

_MENTION = re.compile(r"\[(\d+)\]")


class Builder:
    def __init__(self) -> None:
        self._sound: dict[Picture, Picture] = {}

    def __call__(self, draw: Draw) -> Example | str:
        """The example, or why there is none."""
        try:
            example = self._build(draw)._replace(source=draw.source.path, id=str(draw.item.id))
            "".join([example.target, *(part.text for part in example.passages)]).encode()
            return example
        except SetupError:
            raise
        except UnicodeEncodeError:  # JSON can spell half an emoji, which Parquet cannot hold
            return f"{draw.source.path}, id {draw.item.id}: The text holds half of a Unicode character. Remove it."
        except ColaError as error:
            return f"{draw.source.path}, id {draw.item.id}: {error}"

    def _build(self, draw: Draw) -> Example:
        item = draw.item
        if isinstance(item, Example):
            checked = (part._replace(pictures=self._checked(part.pictures)) for part in item.passages)
            return item._replace(passages=tuple(checked))
        task = draw.source.task_of(item)
        template = random.Random(draw.seed).choice(TEMPLATES[task])
        if HISTORY in item.extra:
            return self._dialogue(item, template)
        query, answer = self._solved(item, template)
        # As in the paper, rows that already have many related images get no exemplars.
        if task != "dialogue" and all(picture.frame is None and not picture.box for picture in query.pictures):
            query = query._replace(shots=self._exemplars(draw, query, template))
        return Example(passages(query), in_words(answer, query))

    def _solved(self, question: Question, template: str) -> tuple[Query, str]:
        question = with_crops(replace(question, text=fill(template, question.text, len(question.pictures))))
        return Query(question.text, self._checked(question.pictures), question.choices), question.target or ""

    def _exemplars(self, draw: Draw, query: Query, template: str) -> tuple[tuple[Query, str], ...]:
        """Images are told apart by content, since a copy under another name would give the answer away too."""
        shown = _digests(query.pictures)
        shots: list[tuple[Query, str]] = []
        for candidate in draw.candidates:
            if isinstance(candidate, Question) and len(shots) < draw.shots:
                with suppress(ColaError):  # it is reported when it is drawn itself
                    asked, answer = self._solved(candidate, template)
                    passages(Query(shots=((asked, answer),)))  # checks its references
                    if shown.isdisjoint(_digests(asked.pictures)):
                        shown |= _digests(asked.pictures)
                        shots.append((asked, answer))
        return tuple(shots)

    def _dialogue(self, question: Question, template: str) -> Example:
        pairs: list[tuple[str, str]] = [*question.extra[HISTORY], (question.text, "")]
        (opening, reply), *rest = pairs
        turns = [turn(fill(template, opening, len(question.pictures)), reply), *(turn(*pair) for pair in rest)]
        return Example((passage("\n".join(turns), self._checked(question.pictures)),), question.target or "")

    def _checked(self, pictures: tuple[Picture, ...]) -> tuple[Picture, ...]:
        """With digests. Each is decoded now, so that a damaged file cannot stop training hours in."""
        new = [picture for picture in pictures if picture not in self._sound]
        for picture, identified in zip(new, identify_all(new), strict=True):
            load_image(identified)
            self._sound[picture] = identified
        return tuple(self._sound[picture] for picture in pictures)


def with_crops(question: Question) -> Question:
    """VCR's mentions, such as `[2]`, replaced by the crop of that entry of the row's `boxes`."""
    boxes = question.extra.get("boxes")
    if not isinstance(boxes, list | tuple) or not boxes:
        return question
    pictures, numbers = list(question.pictures), {}

    def crop(match: re.Match[str]) -> str:
        if (index := int(match[1])) not in numbers:
            try:
                left, top, right, bottom = (round(edge) for edge in boxes[index][:4])
            except IndexError, KeyError, TypeError, ValueError, OverflowError:
                raise ColaError(f"{match[0]} has no [left, top, right, bottom] in `boxes`. Add it.") from None
            numbers[index] = len(pictures)
            pictures.append(pictures[0]._replace(box=(left, top, right, bottom), digest=""))
        return f"{{image{numbers[index]}}}"

    text, answer, *choices = (
        _MENTION.sub(crop, part) for part in (question.text, question.target or "", *question.choices)
    )
    return replace(question, text=text, answer=answer, choices=tuple(choices), pictures=tuple(pictures))


def _digests(pictures: Iterable[Picture]) -> set[str]:
    return {picture.digest for picture in pictures}
