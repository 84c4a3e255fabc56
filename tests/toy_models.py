"""Models without torch, whose replies are known and whose faults can be staged."""

import json
import os
import signal
import time
from pathlib import Path

import yaml
from PIL import Image

from colavision.inputs.images import load_image
from colavision.models.base import Model
from colavision.records import Reply

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


class ColourExpert(Model):
    """Names a picture's colour, by the margin in log-probability that the question asks for: "gap 5"."""

    def __init__(self, spec, log=None, says=None, gate=None, gate_after=0, meet=0, or_else=None):
        """It answers only once `meet` experts have logs, and past `gate_after` batches only once `gate` exists."""
        super().__init__(spec)
        self.log, self.says, self.gate, self.free_batches, self.meet = log, says, gate, gate_after, meet
        self.runners_up = ((or_else, -1.5),) if or_else else ()
        self._note("load", [])

    def caption(self, queries):
        self._note("caption", queries)
        return [Reply(f"a {self._colour(query)} square") for query in queries]

    def answer(self, queries):
        self._note("answer", queries)
        self.free_batches -= 1
        while self.meet and len(list(Path(self.log).parent.glob("*.log"))) < self.meet:
            time.sleep(0.05)
        while self.gate and self.free_batches < 0 and not Path(self.gate).exists():
            time.sleep(0.05)
        if any(query.text == "crash" for query in queries):
            os.kill(os.getpid(), signal.SIGKILL)
        return [Reply(self._colour(query), 0.75, runners_up=self.runners_up) for query in queries]

    def score(self, queries):
        self._note("score", queries)
        gaps = [float(query.text.partition("gap ")[2] or 2) for query in queries]
        return [
            Reply(scores=tuple(-0.1 - gap * (choice != self._colour(query)) for choice in query.choices))
            for query, gap in zip(queries, gaps, strict=True)
        ]

    def _colour(self, query):
        pixel = load_image(query.pictures[0]).getpixel((0, 0))
        return self.says or list(COLOURS)[pixel.index(max(pixel))]

    def _note(self, task, queries):
        if self.log:
            entry = {"task": task, "texts": [query.text for query in queries], "pid": os.getpid()}
            entry |= {"node": os.environ.get("TOY_NODE"), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}
            with Path(self.log).open("a") as file:
                file.write(json.dumps(entry) + "\n")


class OtherExpert(ColourExpert):
    pass


class Parrot(Model):
    """A coordinator that repeats the last expert's answer."""

    def answer(self, queries):
        return [Reply(query.text.rpartition("'s answer: ")[2].partition(".")[0], 0.5) for query in queries]

    def score(self, queries):
        pairs = zip(queries, self.answer(queries), strict=True)
        return [Reply(scores=tuple(-1.0 + reply.text.startswith(c) for c in query.choices)) for query, reply in pairs]


class Overlap(Model):
    """A matcher that counts shared letters."""

    def score(self, queries):
        return [
            Reply(scores=tuple(len(set(q.text) & set(c)) / len(set(q.text + c)) for c in q.choices)) for q in queries
        ]


def toy_config(folder, experts=("A",), spec=None, options=None, **settings):
    """Writes a config whose experts log to `folder/NAME.log`, and returns its path."""
    expert = {"kind": "toy_models:ColourExpert", **(spec or {})}
    tree = {
        "experts": {
            name: expert | {"options": {"log": str(folder / f"{name}.log"), **(options or {})}} for name in experts
        },
        "coordinator": {"kind": "toy_models:Parrot"},
        "matcher": {"kind": "toy_models:Overlap"},
    }
    (folder / "toy.yaml").write_text(yaml.safe_dump(tree | settings, sort_keys=False))
    return str(folder / "toy.yaml")


def toy_questions(folder, count, pictures=None, **changes):
    """Writes `count` questions about `pictures` distinct squares. `changes` replace the text of row_N."""
    names, pictures = list(COLOURS), pictures or count
    for number in range(pictures):
        image = Image.new("RGB", (2, 2), COLOURS[names[number % 3]])
        image.putpixel((1, 1), (number % 256, number // 256, 0))
        image.save(folder / f"{number}.png")
    rows = [
        {"id": row, "image": f"{row % pictures}.png", "question": changes.get(f"row_{row}", f"Colour {row}?")}
        | {"choices": names, "answer": names[row % pictures % 3]}
        for row in range(count)
    ]
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder / "questions.jsonl")


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()] if Path(path).exists() else []


def asked(log, task="answer"):
    return [text for entry in read_lines(log) if entry["task"] == task for text in entry["texts"]]
