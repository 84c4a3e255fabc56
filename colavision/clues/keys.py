"""What a cached reply is filed under: the model's weights and settings, and the query's content."""

import hashlib
import inspect
import json
from typing import Any

from colavision.config import ModelSpec
from colavision.config.models import KINDS, PLACEMENT
from colavision.models import hub
from colavision.models.runner import find_class
from colavision.records import Query, Task

# Raise a kind's number when its prompts, preprocessing or arithmetic change beyond rounding, to outdate its replies.
CODE_VERSIONS = dict.fromkeys(KINDS, 1)

_UNUSED_BY: dict[Task, set[str]] = {
    "caption": {"answer_tokens"},
    "answer": {"caption_tokens"},
    "score": {"answer_tokens", "caption_tokens", "beams", "top_k", "seed"},
}


def fingerprint(spec: ModelSpec, task: Task) -> str:
    """Names everything but the query that decides a reply. `spec` is pinned."""
    name = (spec.caption_model if task == "caption" else None) or spec.model
    # Defaults are left out, so that adding a setting does not outdate every cache.
    unused = {*PLACEMENT, *_UNUSED_BY[task], "model", "caption_model", "captions"}
    neutral = {*spec.traits.neutral_options, *(() if task == "score" else spec.traits.scoring_options)}
    options = {key: value for key, value in spec.options.items() if key not in neutral}
    settings = spec.model_copy(update={"options": options}).model_dump(exclude=unused, exclude_defaults=True)
    weights = name if spec.traits.remote else hub.version(name)
    described = json.dumps([task, weights, CODE_VERSIONS.get(spec.kind) or _source(spec), settings], sort_keys=True)
    return f"{task}-{hashlib.sha256(described.encode()).hexdigest()[:20]}"


def query_key(fingerprint: str, query: Query) -> str:
    return hashlib.sha256((fingerprint + json.dumps(_content(query))).encode()).hexdigest()[:32]


def _content(query: Query) -> list[Any]:
    shots = [[_content(shot), answer] for shot, answer in query.shots]
    return [query.text, [picture.digest for picture in query.pictures], query.choices, shots]


def _source(spec: ModelSpec) -> str:
    """A user's own class is versioned by its code, since editing it should not bring back its old replies."""
    try:
        return inspect.getsource(find_class(spec))
    except OSError, TypeError:  # defined in a notebook
        return spec.kind
