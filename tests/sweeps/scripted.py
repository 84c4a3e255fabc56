"""Models whose accuracy is known beforehand, and which import no torch. Question N's right answer is `a`."""

import os
import re
from pathlib import Path

from colavision.errors import ColaError, SetupError
from colavision.models.base import Model
from colavision.records import Reply


class Scripted(Model):
    def __init__(self, spec, log, right=0, fault=None):
        super().__init__(spec)
        self.log, self.right, self.fault = Path(log), right, fault
        self.note(f"load {right}")
        if fault == "setup":
            raise SetupError("These weights are missing.")
        if fault == "crash":
            os._exit(1)

    def note(self, event):
        with self.log.open("a") as file:
            print(type(self).__name__, event, file=file)


class Expert(Scripted):
    def caption(self, queries):
        return self.answer(queries)

    def answer(self, queries):
        if any("unreadable" in query.text for query in queries):
            raise ColaError("This image is damaged.")
        for _ in queries:
            self.note("call")
        return [Reply("b", 0.5) for _ in queries]


class Coordinator(Scripted):
    def answer(self, queries):
        """Right on the first `right` questions, and on one more for each exemplar."""
        numbers = [int(re.search(r"Q: Question (\d+)", query.text)[1]) - len(query.shots) for query in queries]
        return [Reply("a" if number < self.right else "b", 0.5) for number in numbers]
