"""The actors of a batch job: a pool of workers for each model, and the feeder that hands them their batches."""

import pickle
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

from colavision import storage
from colavision.clues.backlog import Backlog, Batch
from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.inputs.content import read_bytes
from colavision.models.runner import Runner
from colavision.records import Query, Reply, Task

# A lost node costs a batch one attempt. After this many, the batch itself is suspected, and is tried call by call.
_ATTEMPTS_AS_A_BATCH = 2
_ATTEMPTS_IN_ALL = 12


class Feeder:
    """Runs beside the driver, where the backlog and any local pictures are, and notices what keeps killing workers."""

    def __init__(self, backlog: Path) -> None:
        self.backlog = Backlog(backlog)
        self.node = ray.get_runtime_context().get_node_id()
        self.unfinished: Counter[int | str] = Counter()

    def batch(self, number: int, node: str) -> tuple[Batch, int]:
        batch = self.backlog.batch(number)
        if node != self.node:
            files: dict[str, bytes | None] = {}
            batch = {key: call._replace(query=_with_bytes(call.query, files)) for key, call in batch.items()}
        return batch, self.begin(number)

    def begin(self, work: int | str) -> int:
        """Which attempt at a batch or a call this is."""
        self.unfinished[work] += 1
        return self.unfinished[work]

    def end(self, work: int | str) -> None:
        del self.unfinished[work]


def _with_bytes(query: Query, files: dict[str, bytes | None]) -> Query:
    for picture in query.pictures:
        if picture.data is None and not storage.is_uri(picture.location) and picture.location not in files:
            try:
                files[picture.location] = read_bytes(picture)
            except ColaError:
                files[picture.location] = None  # the worker fails that row
    return query._replace(
        pictures=tuple(
            picture._replace(data=picture.data or files.get(picture.location)) for picture in query.pictures
        ),
        shots=tuple((_with_bytes(shot, files), answer) for shot, answer in query.shots),
    )


class Worker:
    """A Ray Data stage: rows name runs of batches, and each finished batch leaves at once as a row of its own."""

    def __init__(self, spec: ModelSpec, feeder: Any) -> None:
        self.spec, self.feeder = spec, feeder
        self.runner: Runner | None = None

    def __call__(self, runs: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        for start, stop in zip(runs["start"], runs["stop"], strict=True):
            for number in range(start, stop):
                try:
                    outcome: Any = self._compute(number)
                except ColaError as error:  # returned, since Ray would wrap it in pages of traceback
                    outcome = error
                yield {"outcome": [pickle.dumps(outcome)]}

    def _compute(self, number: int) -> list[tuple[str, Task, Reply]]:
        batch, attempt = ray.get(self.feeder.batch.remote(number, ray.get_runtime_context().get_node_id()))
        if attempt > _ATTEMPTS_IN_ALL:
            raise SetupError(f"The worker for {self.spec.model} keeps dying, perhaps for lack of memory.")
        self.runner = self.runner or Runner(self.spec)
        if attempt <= _ATTEMPTS_AS_A_BATCH:
            replies = self.runner.keyed(batch)
        else:
            replies = []
            for key, call in batch.items():
                if ray.get(self.feeder.begin.remote(key)) > 1:
                    replies.append((key, call.task, Reply(error="This input crashed the worker. Check its images.")))
                else:
                    replies += self.runner.keyed({key: call})
                    ray.get(self.feeder.end.remote(key))
        self.feeder.end.remote(number)
        return replies
