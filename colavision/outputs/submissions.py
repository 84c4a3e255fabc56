"""The benchmarks' own result files: written for their leaderboards, and read for scoring."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs import tables
from colavision.inputs.benchmarks import benchmark_name
from colavision.inputs.benchmarks.choosing import mme_rows
from colavision.inputs.benchmarks.reading import is_folder
from colavision.inputs.tables import Row
from colavision.outputs.predictions import read_predictions
from colavision.records import Prediction

Answers = list[tuple[str | int, str]]

LEADERBOARDS: dict[str, Callable[[Answers], Any]] = {
    "aokvqa": lambda answers: {id: {"multiple_choice": text} for id, text in answers},
    "aokvqa-direct": lambda answers: {id: {"direct_answer": text} for id, text in answers},
    "vqav2": lambda answers: [{"question_id": id, "answer": text} for id, text in answers],
    "vizwiz": lambda answers: [{"image": id, "answer": text} for id, text in answers],
}

# The keys of the id and of the answer. With no id, rows stand in the order of the questions.
_VQA, _CAPTIONS = ("question_id", "answer"), ("image_id", "caption")
_RESULT_KEYS: dict[str | None, list[tuple[str | None, str]]] = {
    "aokvqa": [("id", "multiple_choice")],
    "aokvqa-direct": [("id", "direct_answer")],
    "coco-captions": [_CAPTIONS],
    "flickr30k": [_CAPTIONS],
    "hateful-memes": [("id", "proba")],
    "mmbench": [("index", "prediction")],
    "nocaps": [_CAPTIONS],
    "okvqa": [_VQA],
    "pope": [_VQA, ("question_id", "text"), (None, "answer")],
    "textvqa": [_VQA],
    "vizwiz": [("image", "answer")],
    "vqav2": [_VQA],
    None: [_VQA],
}
# Beside one of these, `answer` or `text` belongs to the question, and scoring it would give full marks.
_NOT_RESULTS = ("prediction", "pred", "predicted_answer", "label", "image", "image_id", "images", "video")


def has_leaderboard(dataset: str | None) -> bool:
    return dataset is not None and benchmark_name(dataset) in LEADERBOARDS


def write_submission(predictions: Iterable[Prediction], dataset: str | None, location: storage.Location) -> None:
    """A failed row gets an empty answer, since the servers refuse a file that lacks a question."""
    if dataset is None or not has_leaderboard(dataset):
        raise ColaError(f"A submission file needs --dataset to be one of {', '.join(LEADERBOARDS)}.")
    answers = [(prediction.id, prediction.prediction or "") for prediction in predictions]
    with storage.replacing(location) as file:
        file.write(json.dumps(LEADERBOARDS[benchmark_name(dataset)](answers)).encode())


def read_results(location: str, dataset: str | None) -> Iterator[Row]:
    """Rows with `id` and `prediction`, from the benchmark's own layout or a predictions file. The id may be None."""
    name = dataset and benchmark_name(dataset)
    if name == "mme" and (tables.suffix(location) == ".txt" or is_folder(location)):
        for number, row in mme_rows(location):
            if isinstance(row, str):
                raise ColaError(f"{location}, row {number}: {row}")
            yield row
        return
    first = next((row for _, row in tables.read_rows_or_faults(location) if isinstance(row, dict)), {})
    rows = (row for _, row in tables.read_rows(location))
    if name == "nextqa-open" and first and all(key == "id" or key.isdigit() for key in first):  # {video: {qid: text}}
        for row in rows:
            yield from ({"id": f"{row['id']}_{qid}", "prediction": text} for qid, text in row.items() if qid != "id")
        return
    for id_key, key in _RESULT_KEYS.get(name, []):
        is_other = key in ("answer", "text") and not (first.keys() - {id_key}).isdisjoint(_NOT_RESULTS)
        if key in first and (id_key is None or id_key in first) and not is_other:
            yield from (row | {"id": row.get(id_key or ""), "prediction": row.get(key)} for row in rows)
            return
    yield from read_predictions(location)
