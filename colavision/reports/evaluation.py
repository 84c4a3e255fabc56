"""Write the folder of one evaluation: predictions.jsonl, report.json, report.html and any submission.json."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from colavision import storage
from colavision.config import Config, ModelSpec
from colavision.outputs.predictions import write_predictions
from colavision.outputs.submissions import has_leaderboard, write_submission
from colavision.records import ENSEMBLES, Prediction, Question
from colavision.reports.page import render_page
from colavision.reports.summary import Comparison, Report

_EMBEDDED_BYTES_KEPT = 500 * 10**6  # of images inside the questions file, for thumbnails
_METHOD_NAMES = dict(zip(("average", "vote"), ENSEMBLES, strict=True))
_SECRET = re.compile(r"(?i)(key|token|secret|password|authorization)$")


def write_evaluation(
    results: Iterable[tuple[Question, Prediction]],
    folder: storage.Location,
    *,
    dataset: str | None,
    config: Config,
    models: Mapping[str, ModelSpec],
    usage: Mapping[str, Any],
    training: dict[str, list] | None = None,
) -> Report:
    """`usage` is read after the last result, so it may be filled as they arrive.

    `training` is {"loss": [[step, value], ...], "validation": [[step, value], ...]}.
    """
    folder, started = storage.absolute(folder), time.perf_counter()
    questions, predictions = list[Question](), list[Prediction]()

    def collected() -> Iterator[Prediction]:
        held = 0
        for question, prediction in results:
            held += sum(map(len, {picture.data or b"" for picture in question.pictures}))
            if held > _EMBEDDED_BYTES_KEPT:
                question = replace(question, pictures=tuple(it._replace(data=None) for it in question.pictures))
            questions.append(question)
            predictions.append(prediction)
            yield prediction

    write_predictions(collected(), f"{folder}/predictions.jsonl")
    seconds = time.perf_counter() - started
    if has_leaderboard(dataset):
        write_submission(predictions, dataset, f"{folder}/submission.json")
    if config.method == "direct":  # the one expert's answer is the final answer, so nothing was coordinated
        name, predictions = next(iter(config.experts)), [replace(it, baselines={}) for it in predictions]
    else:
        name = f"final ({_METHOD_NAMES[config.method]})" if config.method in _METHOD_NAMES else "coordinator"
    comparison = Comparison(questions, predictions, dataset, name)
    digests = "".join(picture.digest for question in questions for picture in question.pictures)
    report = comparison.report() | {
        "images_hash": hashlib.sha256(digests.encode()).hexdigest()[:16],
        "seconds": None if isinstance(results, list) else round(seconds, 3),  # a list was answered beforehand
        "usage": {
            name: {"computed": used.computed, "cached": max(used.cached, 0), "seconds": round(used.seconds, 3)}
            for name, used in usage.items()
        },
        "training": training,
        "models": {
            name: ", ".join(filter(None, (it.model, it.caption_model))) or it.kind for name, it in models.items()
        },
        "config": without_secrets(config.model_dump(mode="json")),
        "versions": {name: version(name) for name in ("colavision", "torch", "transformers")},
    }
    with storage.replacing(f"{folder}/report.json") as file:
        file.write(json.dumps(report, indent=2).encode() + b"\n")
    with storage.replacing(f"{folder}/report.html") as file:
        file.write(render_page(report, comparison).encode(errors="backslashreplace"))
    return report


def without_secrets(value: Any) -> Any:
    """Reports get passed around, and a model's options may hold anything."""
    if isinstance(value, dict):
        return {key: "(hidden)" if _SECRET.search(key) else without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    return re.sub(r"://[^/@\s]+@", "://(hidden)@", value) if isinstance(value, str) else value
