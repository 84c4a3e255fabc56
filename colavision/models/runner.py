"""One loaded model, answering mixed batches of calls so that a bad one fails alone."""

import inspect
import pkgutil
import sys
import time
from annotationlib import Format
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

from colavision.config import ModelSpec
from colavision.config.models import KINDS
from colavision.errors import ColaError, SetupError
from colavision.models.base import Model
from colavision.models.reuse import noting_reuse
from colavision.records import Call, Query, Reply, Task


def find_class(spec: ModelSpec) -> Any:
    if spec.kind not in KINDS and (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # an installed command does not look in the current folder by itself
    try:
        return pkgutil.resolve_name(spec.traits.implementation)
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(f"Cannot import the model kind {spec.kind}: {error}.") from error


def load_model(spec: ModelSpec) -> Model:
    implementation = find_class(spec)
    # A user's annotations may name what only a type checker imports.
    signature = inspect.signature(implementation, annotation_format=Format.STRING)
    try:
        signature.bind(spec, **spec.options)
    except TypeError as error:
        known = list(signature.parameters)[1:]
        raise SetupError(f"The options of kind {spec.kind} are {', '.join(known) or 'none'}: {error}.") from error
    return implementation(spec, **spec.options)


class Runner:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.model = spec, load_model(spec)

    def keyed(self, batch: Mapping[str, Call]) -> list[tuple[str, Task, Reply]]:
        replies = self(list(batch.values()))
        return [(key, call.task, reply) for (key, call), reply in zip(batch.items(), replies, strict=True)]

    def __call__(self, calls: Sequence[Call]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        torch = sys.modules.get("torch")  # an endpoint has no use for it
        with torch.inference_mode() if torch else nullcontext():
            for task in get_args(Task):
                if indices := [index for index, call in enumerate(calls) if call.task == task]:
                    queries = [calls[index].query for index in indices]
                    replies.update(zip(indices, self._isolating(task, queries), strict=True))
        return [replies[index] for index in range(len(calls))]

    def _isolating(self, task: Task, queries: list[Query]) -> list[Reply]:
        """Halving a failed batch finds the bad row, and also backs off when memory runs out."""
        start = time.perf_counter()
        try:
            with noting_reuse() as saved:
                replies = getattr(self.model, task)(queries)
        except SetupError:
            raise
        except Exception as error:
            if len(queries) == 1:
                return [Reply(error=str(error) if isinstance(error, ColaError) else f"{type(error).__name__}: {error}")]
        else:
            if len(replies) != len(queries):
                raise SetupError(f"{self.spec.kind} gave {len(replies)} replies to {len(queries)} queries.")
            seconds = round((time.perf_counter() - start) / len(queries), 5)
            reused = [round(sum(saved.get(it.digest, 0.0) for it in query.pictures), 5) for query in queries]
            return [it._replace(seconds=seconds, reused_seconds=own) for it, own in zip(replies, reused, strict=True)]
        half = len(queries) // 2
        return self._isolating(task, queries[:half]) + self._isolating(task, queries[half:])
