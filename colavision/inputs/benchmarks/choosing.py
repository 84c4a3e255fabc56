"""Benchmarks whose answer about one image is one of a few choices."""

import base64
import io
import json
import posixpath
from collections.abc import Iterator
from typing import Any

from colavision import storage
from colavision.inputs.benchmarks.reading import (
    YES_NO,
    Fields,
    Source,
    choice_at,
    each_row,
    exists,
    file_name,
    is_folder,
    list_files,
    question,
    read_text,
    yes_or_no,
)
from colavision.inputs.tables import Row
from colavision.records import Picture, Question, entailment_question

ENTAILMENT = {"entailment": "yes", "contradiction": "no", "neutral": "maybe"}

_MMBENCH_ROTATION = 1_000_000


def aokvqa(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        choices, pictures = row["choices"], source.coco(row["image_id"])
        labels = choice_at(choices, row.get("correct_choice_idx")), row.get("direct_answers"), row.get("rationales")
        return question(row["question_id"], row["question"], pictures, choices, *labels)

    return each_row(source, "question_id image_id question choices", build)


def esnlive(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        label = (row.get("gold_label") or "").lower()
        text, pictures = entailment_question(row["hypothesis"]), source.find(row["Flickr30kID"])
        answer, choices = ENTAILMENT.get(label, label), list(ENTAILMENT.values())
        return question(row["pairID"], text, pictures, choices, answer, rationales=row.get("explanation"))

    return each_row(source, "pairID Flickr30kID hypothesis", build)


def vsr(source: Source) -> Iterator[Question]:
    """Its rows have no id, so they are numbered from 1."""

    def build(row: Fields) -> Question:
        text, answer = entailment_question(row["caption"]), yes_or_no(row.get("label"))
        return question(row.number, text, source.find(row["image"]), YES_NO, answer, relation=row.get("relation"))

    return each_row(source, "image caption", build)


def pope(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        return question(row["question_id"], row["text"], source.find(row["image"]), YES_NO, yes_or_no(row.get("label")))

    return each_row(source, "question_id image text", build)


def hateful_memes(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        text = f'This meme says "{row["text"]}". Is it hateful?'
        return question(row["id"], text, source.find(row["img"]), YES_NO, yes_or_no(row.get("label")))

    return each_row(source, "id img text", build)


def scienceqa(source: Source) -> Iterator[Question]:
    """ScienceQA-IMG: the questions of one split that have an image."""

    def build(row: Fields) -> Iterator[Question]:
        if row["split"] == source.split and row.get("image"):
            text, choices = f"{row.get('hint') or ''}\n{row['question']}", row["choices"]
            pictures, answer = source.find(f"{row['id']}/{row['image']}"), choice_at(choices, row.get("answer"))
            yield question(
                row["id"], text, pictures, choices, answer, None, row.get("solution"), category=row["subject"]
            )

    return each_row(source, "id question choices split subject", build)


def mme(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        image, answer = f"{row['task']}/{row['image']}", yes_or_no(row["answer"])
        return question(
            row["id"], row["question"], source.find(image), YES_NO, answer, category=row["task"], group=image
        )

    if is_folder(source.location) and not source.images:
        source = Source(source.location, source.location)
    return each_row(source, "image question answer", build, mme_rows(source.location))


def mme_rows(location: str) -> Iterator[tuple[str, Row | str]]:
    """The evaluation tool's file for each task, with or without responses, or the release's file for each image."""
    files = [storage.absolute(location)]
    if is_folder(location):
        files = [storage.absolute(name, files[0]) for name in list_files(location, (".txt",))]
    for file in files:
        stem, folder = posixpath.splitext(file_name(file))[0], storage.parent(file)
        for number, line in enumerate(io.StringIO(read_text(file), newline=None), 1):
            cells, task = line.rstrip().split("\t", 3), stem
            if len(cells) == 2 and cells[1].lower() in YES_NO:
                cells, task = [f"{stem}.jpg", *cells], file_name(folder.removesuffix("/questions_answers_YN"))
            if len(cells) > 2:
                row = dict(zip(("image", "question", "answer"), map(str.strip, cells), strict=False))
                id = f"{task}/{posixpath.splitext(row['image'])[0]}/{row['answer'].lower()}"  # one yes and one no each
                yield f"{number} of {stem}", row | {"id": id, "task": task, "prediction": next(iter(cells[3:]), None)}
            elif line.strip() and stem.lower() != "readme":
                yield (
                    f"{number} of {stem}",
                    f"Found {line.strip()!r:.80}, not an image, question and answer between tabs.",
                )


def mmbench(source: Source) -> Iterator[Question]:
    """The file already holds every rotation of the options. Later rotations give the first one's index as image."""
    images: dict[str, tuple[Picture, ...]] = {}

    def build(row: Fields) -> Question:
        index, image = int(row["index"]), str(row["image"])
        if image.isdigit():
            pictures = images[image]
        else:
            pictures = images[str(index)] = (Picture(f"image {index} of {source.location}", base64.b64decode(image)),)
        options = {letter: row[letter] for letter in "ABCDE" if row.get(letter) is not None}
        answer = str(options[row["answer"].upper()]) if row.get("answer") else None
        text, extra = f"{row.get('hint') or ''}\n{row['question']}", {"category": row.get("l2-category")}
        return question(index, text, pictures, list(options.values()), answer, group=index % _MMBENCH_ROTATION, **extra)

    return each_row(source, "index question image A", build)


def vcr(source: Source) -> Iterator[Question]:
    """Question to answer. A mention of object N is written [N], and extra["boxes"][N] is its box."""

    def words(tokens: list[Any]) -> str:
        return " ".join(" and ".join(f"[{n}]" for n in word) if isinstance(word, list) else word for word in tokens)

    def build(row: Fields) -> Question:
        choices = [words(choice) for choice in row["answer_choices"]]
        rationale = choice_at([words(it) for it in row.get("rationale_choices") or ()], row.get("rationale_label"))
        extra = {"objects": row["objects"]}
        if source.images and exists(metadata := storage.absolute(row["metadata_fn"], source.folder)):
            extra["boxes"] = [[round(side) for side in box[:4]] for box in json.loads(read_text(metadata))["boxes"]]
        pictures, answer = source.find(row["img_fn"]), choice_at(choices, row.get("answer_label"))
        return question(row["annot_id"], words(row["question"]), pictures, choices, answer, None, rationale, **extra)

    return each_row(source, "annot_id img_fn question answer_choices objects", build)
