"""Benchmarks that relate several images, which their questions call image 0, image 1 and so on."""

import json
import random
from collections.abc import Iterator
from itertools import product

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs.benchmarks.reading import (
    YES_NO,
    Fields,
    Source,
    choice_at,
    each_row,
    image_names,
    list_files,
    question,
    read_text,
    yes_or_no,
)
from colavision.inputs.pictures import IMAGE_SUFFIXES
from colavision.records import Picture, Question, entailment_question

_OPEN_IMAGES_SCALE = 1.6  # Bongard-HOI's boxes were drawn on smaller copies of these photos


def nlvr2(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        split, group, pair, sentence = row["identifier"].split("-")
        pictures = [source.find(f"{split}-{group}-{pair}-img{side}.png")[0] for side in (0, 1)]
        text = f'The left image is image 0 and the right image is image 1. Is it true that "{row["sentence"]}"?'
        answer = yes_or_no(row.get("label"))
        return question(row["identifier"], text, pictures, YES_NO, answer, group=f"{split}-{group}-{sentence}")

    return each_row(source, "identifier sentence", build)


def winoground(source: Source) -> Iterator[Question]:
    """Each caption against each image. The metric compares the four probabilities of yes."""

    def build(row: Fields) -> Iterator[Question]:
        for caption, image in product((0, 1), repeat=2):
            text, pictures = entailment_question(row[f"caption_{caption}"]), source.find(f"{row[f'image_{image}']}.png")
            answer = yes_or_no(caption == image)
            yield question(f"{row['id']}_c{caption}_i{image}", text, pictures, YES_NO, answer, group=row["id"])

    return each_row(source, "id caption_0 caption_1 image_0 image_1", build)


def iconqa(source: Source, kind: str) -> Iterator[Question]:
    def build(row: Fields) -> Iterator[Question]:
        if row["ques_type"] == kind and row["split"] == source.split:
            pictures, choices = source.find(f"{row['id']}/image.png"), row["choices"]
            if kind == "choose_img":
                pictures += tuple(source.find(f"{row['id']}/{name}")[0] for name in choices)
                choices = image_names(1, len(choices))
            yield question(row["id"], row["question"], pictures, choices, choice_at(choices, row.get("answer")))

    return each_row(source, "id question ques_type split", build)


def raven(source: Source) -> Iterator[Question]:
    """The right candidate is always answer-a, so each puzzle's candidates are shuffled, the same way every time."""
    for name, files in _pictures_by_folder(source.location).items():
        panels = [picture for file, picture in files.items() if file.startswith("query")]
        candidates = [file for file in files if file.startswith("answer")]
        if panels and candidates:
            random.Random(name).shuffle(candidates)
            choices = image_names(len(panels), len(candidates))
            right = [it for it, file in zip(choices, candidates, strict=True) if file.startswith("answer-a.")]
            text = f"{_span(0, len(panels))} follow a pattern. Which of {_span(len(panels), len(choices))} comes next?"
            pictures = panels + [files[file] for file in candidates]
            yield question(name, text, pictures, choices, next(iter(right), None))


def bongard_rwr(source: Source) -> Iterator[Question]:
    folders = _pictures_by_folder(source.location)
    for name, left in folders.items():
        if name.endswith("left") and (right := folders.get(name.removesuffix("left") + "right")):
            yield from _bongard(name.removesuffix("left").rstrip("/"), list(left.values()), list(right.values()))


def bongard_hoi(source: Source) -> Iterator[Question]:
    def crop(entry: dict) -> Picture:
        scale = _OPEN_IMAGES_SCALE if "openimages" in entry["im_path"] else 1
        left, top, right, bottom = (int(scale * side) for side in entry["crop_bbox"])
        return Picture(storage.absolute(entry["im_path"], source.folder), box=(left, top, right, bottom))

    def build(row: Fields) -> Iterator[Question]:
        return _bongard(str(row.number), list(map(crop, row["positive"])), list(map(crop, row["negative"])))

    try:
        problems = [
            dict(zip(("positive", "negative"), it, strict=False)) for it in json.loads(read_text(source.location))
        ]
    except (TypeError, ValueError) as error:
        raise ColaError(f"{source.location} is not a JSON list of Bongard-HOI problems ({error}).") from None
    return each_row(source, "positive negative", build, enumerate(problems, 1))


def _bongard(name: str, positive: list[Picture], negative: list[Picture]) -> Iterator[Question]:
    """The last picture of each side is held out and asked about."""
    shown = positive[:-1] + negative[:-1]
    text = (
        f"{_span(0, len(positive) - 1)} share a concept that {_span(len(positive) - 1, len(negative) - 1)} lack. "
        f"Does image {len(shown)} show that concept?"
    )
    yield question(f"{name}_positive", text, [*shown, positive[-1]], YES_NO, "yes")
    yield question(f"{name}_negative", text, [*shown, negative[-1]], YES_NO, "no")


def _span(start: int, count: int) -> str:
    return f"image {start} to image {start + count - 1}"


def _pictures_by_folder(root: str) -> dict[str, dict[str, Picture]]:
    folders: dict[str, dict[str, Picture]] = {}
    for name in list_files(root, IMAGE_SUFFIXES):
        folder, _, file = name.rpartition("/")
        folders.setdefault(folder, {})[file] = Picture(storage.absolute(name, storage.absolute(root)))
    return folders
