"""The rows and thumbnails that the page's gallery shows."""

import base64
import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from colavision.errors import ColaError
from colavision.inputs.images import load_image
from colavision.metrics.rows import VQA_REFERENCES
from colavision.records import VIDEO_FRAMES, Clue, Picture, Question
from colavision.reports.summary import RIGHT, Comparison

THUMBNAILS = 1200  # about 8 MB, so that the page stays one file that can be mailed
_SIDE = 240


def gallery_data(comparison: Comparison) -> dict[str, Any]:
    """Every row, as a list to keep the page small. gallery.js names the positions."""
    scores, changes = comparison.final.rows, comparison.changes
    masks = {
        "all": np.ones(len(scores), bool),
        "wrong": scores < RIGHT,
        "rescued": changes > 0,
        "spoiled": changes < 0,
        "failed": np.array([it.error is not None for it in comparison.predictions], bool),
    }
    filters = {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}
    numbers: dict[Any, int] = {}
    pictures: list[Picture] = []
    # The filters take turns, so that each opens on rows with pictures.
    for row in chain.from_iterable(zip_longest(*filters.values())):
        if len(pictures) >= THUMBNAILS:
            break
        for picture in _shown(comparison.questions[row]) if row is not None else ():
            if numbers.setdefault(picture.digest or picture, len(pictures)) == len(pictures):
                pictures.append(picture)
    with ThreadPoolExecutor(4) as pool:
        thumbnails = list(pool.map(_thumbnail, pictures))
    rows = [
        [
            str(question.id),
            question.text,
            question.choices,
            question.answer if question.answer is not None else _references(question),
            prediction.prediction,
            None if prediction.confidence is None else round(prediction.confidence, 2),
            None if score != score else round(score, 2),
            prediction.error,
            prediction.rationale,
            [[name, clue.caption, clue.answer, clue.error, _pick(clue)] for name, clue in prediction.clues.items()],
            [numbers.get(it.digest or it, it.location.rpartition("/")[2]) for it in _shown(question)],
        ]
        for question, prediction, score in zip(
            comparison.questions, comparison.predictions, scores.tolist(), strict=True
        )
    ]
    del filters["all"]
    return {"rows": rows, "filters": filters, "thumbnails": thumbnails}


def _shown(question: Question) -> list[Picture]:
    return [it for it in question.pictures if it.frame is None or it.frame % (VIDEO_FRAMES // 2) == 2]


def _references(question: Question) -> str | None:
    counts = Counter(question.answers).most_common(VQA_REFERENCES)
    return " | ".join(text if count == 1 else f"{text} ×{count}" for text, count in counts) or None


def _pick(clue: Clue) -> str | None:
    """The choice that the expert finds most probable."""
    if not clue.probabilities:
        return None
    choice, chance = max(clue.probabilities.items(), key=lambda item: item[1])
    return f"{choice} ({chance:.0%})"


def _thumbnail(picture: Picture) -> str | None:
    try:
        image = load_image(picture)
    except ColaError:
        return None  # its row already says why
    image.thumbnail((_SIDE, _SIDE))
    image.save(encoded := io.BytesIO(), "WEBP", quality=55, method=1)
    return base64.b64encode(encoded.getvalue()).decode()
