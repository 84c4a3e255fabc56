"""Benchmarks on video."""

from collections.abc import Callable, Iterator
from typing import Any

from colavision.errors import ColaError
from colavision.inputs.benchmarks.open_ended import CAPTION_QUESTION
from colavision.inputs.benchmarks.reading import Fields, Source, choice_at, each_row, question, read_text
from colavision.inputs.tables import read_rows
from colavision.records import Question

_NEXTQA_CATEGORIES = {"C": "causal", "T": "temporal", "D": "descriptive"}


def msvd_qa(source: Source) -> Iterator[Question]:
    """Clips are named for their YouTube ids, and youtube_mapping.txt says which of them is vidN."""
    mapping = source.beside("youtube_mapping.txt")
    lines = [line.split() for line in read_text(mapping).splitlines()] if mapping else []
    clips = {line[1]: line[0] for line in lines if len(line) == 2}
    return _numbered_clips(source, lambda number: f"{clips.get(f'vid{number}', f'vid{number}')}.avi")


def msrvtt_qa(source: Source) -> Iterator[Question]:
    return _numbered_clips(source, lambda number: f"video{number}.mp4")


def _numbered_clips(source: Source, clip: Callable[[int], str]) -> Iterator[Question]:
    """The authors' JSON (video_id, id) or the widely shared CSV (video, qid)."""

    def build(row: Fields) -> Question:
        video, id = ("video", "qid") if row.get("video_id") is None else ("video_id", "id")
        return question(int(row[id]), row["question"], source.find(clip(int(row[video]))), answer=row.get("answer"))

    return each_row(source, "question", build)


def msvd_captions(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        return question(row["id"], CAPTION_QUESTION, source.find(row["id"]), answers=row["caption"])

    return each_row(source, "id caption", build)


def nextqa(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        choices = [row[f"a{number}"] for number in range(5)]
        return _nextqa_question(source, row, choices=choices, answer=choice_at(choices, row.get("answer")))

    return each_row(source, "video qid question type a0", build)


def nextqa_open(source: Source) -> Iterator[Question]:
    """The test split has second references, in a file of their own."""
    split = source.location.rpartition("/")[2].partition(".")[0]
    location = source.beside(f"add_reference_answer_{split}.json")
    second = {row.get("id"): row for _, row in read_rows(location)} if location else {}

    def build(row: Fields) -> Question:
        if row.get("a0") is not None:
            raise ColaError(f"{source.location} has choices. Use --dataset nextqa, or give the open-ended file.")
        answers = row.get("answer"), second.get(str(row["video"]), {}).get(str(row["qid"]))
        return _nextqa_question(source, row, answers=list(filter(None, answers)))

    return each_row(source, "video qid question type", build)


def _nextqa_question(source: Source, row: Fields, **labels: Any) -> Question:
    kind, pictures = row["type"].upper(), source.find(f"{row['video']}.mp4")
    id, category = f"{row['video']}_{row['qid']}", _NEXTQA_CATEGORIES.get(kind[0])
    return question(id, row["question"], pictures, **labels, type=kind, category=category)


def ivqa(source: Source) -> Iterator[Question]:
    def build(row: Fields) -> Question:
        clip = f"{row['video_id']}_{int(float(row['start']))}_{int(float(row['end']))}"
        answers = list(filter(None, (row.get(f"answer{number}") for number in range(1, 6))))
        return question(clip, row["question"], source.find(f"{clip}.webm"), answers=answers)

    return each_row(source, "video_id start end question", build)
