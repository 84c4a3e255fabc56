"""What MIC data is built from: any reader's questions, LLaVA's dialogues, and the MMICL authors' own rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import yaml
from pydantic import Field, TypeAdapter, ValidationError

from colavision import storage
from colavision.config import Settings
from colavision.errors import ColaError
from colavision.inputs.pictures import as_pictures
from colavision.inputs.questions import read_questions
from colavision.inputs.tables import Row, read_rows_or_faults
from colavision.mmicl.prompts import PICTURE, Example, Passage
from colavision.mmicl.templates import Task, guess_task
from colavision.models.wording import CAPTION_REQUEST
from colavision.records import Question

Item = Question | Example  # an Example is already written out

HISTORY = "colavision.history"  # a key of `Question.extra`: a dialogue's earlier (question, answer) pairs


class Source(Settings):
    path: str
    dataset: str | None = None  # a benchmark's name, `llava` or `mic`
    images: str | None = None
    task: Task | None = None  # None is guessed from the dataset and the row
    limit: int | None = Field(default=None, ge=1)

    def task_of(self, question: Question) -> Task:
        return self.task or guess_task(self.dataset, question)


def read_mix(location: str) -> list[Source]:
    """A YAML list of sources, whose paths are taken from the file's folder."""
    with storage.reading(location) as file:
        try:
            sources = TypeAdapter(list[Source]).validate_python(yaml.safe_load(file))
        except yaml.YAMLError as error:
            raise ColaError(f"{location} is not valid YAML: {error}") from error
        except ValidationError as error:
            problem = error.errors()[0]
            place = "".join(f", entry {key + 1}" if isinstance(key, int) else f", {key}" for key in problem["loc"])
            keys = ", ".join(Source.model_fields)
            raise ColaError(f"{location}{place}: {problem['msg']}. Give a list of entries with: {keys}.") from None
    folder = storage.parent(location)
    return [
        source.model_copy(
            update={
                key: storage.absolute(value, folder) for key in ("path", "images") if (value := getattr(source, key))
            }
        )
        for source in sources
    ]


def read_items(source: Source, skip: Callable[[str], None]) -> list[Item]:
    """One item for each thing to learn: each caption of an image, each reply of a dialogue. Bad rows go to `skip`."""
    own = {"llava": _dialogue_items, "mic": _authors_items}.get((source.dataset or "").lower())
    return list(_own_items(source, own, skip) if own else _question_items(source, skip))


def _question_items(source: Source, skip: Callable[[str], None]) -> Iterator[Item]:
    text = CAPTION_REQUEST if source.task in ("caption", "video-caption") else None
    options: dict[str, Any] = {"dataset": source.dataset, "images": source.images, "limit": source.limit}
    for question in read_questions(source.path, question=text, **options):
        if question.error or not question.target:
            skip(question.error or f"{source.path}, id {question.id}: There is no `answer` or `answers` to learn.")
        elif question.answers and source.task_of(question).endswith("caption"):
            yield from (replace(question, answer=caption, answers=()) for caption in question.answers)
        else:
            yield question


def _own_items(
    source: Source, convert: Callable[[Row, str, str], list[Item]], skip: Callable[[str], None]
) -> Iterator[Item]:
    folder = storage.absolute(source.images) if source.images else storage.parent(source.path)
    for number, row in islice(read_rows_or_faults(source.path), source.limit):
        try:
            if isinstance(row, str):
                raise ColaError(row)
            yield from convert(row, str(row.get("id", number)), folder)
        except ColaError as error:
            skip(f"{source.path}, row {number}: {error}")


def _dialogue_items(row: Row, id: str, folder: str) -> list[Item]:
    try:
        speakers, texts = zip(
            *((turn["from"], turn["value"].replace("<image>", "").strip()) for turn in row["conversations"]),
            strict=True,
        )
    except KeyError, TypeError, AttributeError, ValueError:
        raise ColaError("A LLaVA row needs `conversations`, a list of turns with `from` and `value`.") from None
    if speakers != ("human", "gpt") * (len(speakers) // 2):
        raise ColaError("The turns must go from `human` to `gpt` in pairs.")
    if not (pictures := as_pictures(row.get("image") or row.get("video"), folder)):
        raise ColaError("There is no image or video. Give one.")
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    return [
        Question(f"{id}-{number + 1}", text, pictures, answer=answer, extra={HISTORY: pairs[:number]})
        for number, (text, answer) in enumerate(pairs)
    ]


def _authors_items(row: Row, id: str, folder: str) -> list[Item]:
    text, target = row.get("input_text"), row.get("output_text")
    pictures = as_pictures(row.get("input_image"), folder)
    if not (isinstance(text, str) and isinstance(target, str) and target.strip() and pictures):
        raise ColaError("A MIC row needs `input_text`, `input_image` and `output_text`.")
    text = re.sub("图{32}|图", PICTURE, text.replace(PICTURE, " "))  # some of their files have it already repeated
    if text.count(PICTURE) != len(pictures):
        raise ColaError(f"`input_text` has 图 for {text.count(PICTURE)} images, but `input_image` has {len(pictures)}.")
    remaining = iter(pictures)
    passages = tuple(Passage(block, tuple(islice(remaining, block.count(PICTURE)))) for block in _blocks(text))
    return [Example(passages, target.strip(), id=id)]


def _blocks(text: str) -> list[str]:
    """A blank line ends an exemplar only after an image and some words, and before another image."""
    blocks: list[str] = []
    for paragraph in text.split("\n\n"):
        if not blocks or (PICTURE in paragraph and re.search(rf"{PICTURE}\W*\w[^{PICTURE}]*$", blocks[-1])):
            blocks.append(paragraph)
        else:
            blocks[-1] += f"\n\n{paragraph}"
    return blocks
