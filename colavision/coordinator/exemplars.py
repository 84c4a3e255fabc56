"""Seeded exemplars for k-shot prompts."""

import heapq
import random
from itertools import islice
from typing import Any

from colavision.clues.session import identified
from colavision.errors import ColaError
from colavision.inputs.questions import read_questions
from colavision.records import Question

_SPARE = 64  # beyond the shots, to stand in for those that show the question's own image or are of another form


class Exemplars:
    """Every question gets the same exemplars where it can, so their clues and features are computed once."""

    def __init__(self, location: str, shots: int, seed: int, **reading: Any) -> None:
        self.shots = shots
        draw = random.Random(seed)
        labelled = (
            question for question in read_questions(location, **reading) if question.target and not question.error
        )
        drawn = heapq.nsmallest(shots + _SPARE, labelled, key=lambda _: draw.random())
        self._drawn = [question for question in identified(drawn) if not question.error]
        if len(self._drawn) < shots:
            raise ColaError(f"{location} has {len(self._drawn)} usable labelled questions, fewer than shots={shots}.")

    def for_question(self, question: Question) -> list[Question]:
        own = {picture.digest for picture in question.pictures}
        others = [other for other in self._drawn if own.isdisjoint(picture.digest for picture in other.pictures)]
        alike_first = sorted(others, key=lambda other: bool(other.choices) != bool(question.choices))
        return list(islice(alike_first, self.shots))
