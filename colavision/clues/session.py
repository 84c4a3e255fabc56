"""Running a plan for every question, through the cache.

Each round replays the unfinished plans until they miss the cache, and then computes all that was missed, model by
model. Rows wait on disk, so memory does not grow with their number, and a rerun is a resume.
"""

import pickle
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import batched, count
from pathlib import Path
from typing import Any

from colavision import storage
from colavision.clues.backlog import Backlog
from colavision.clues.cache import ClueCache
from colavision.clues.keys import fingerprint, query_key
from colavision.clues.plans import Plan
from colavision.clues.progress import progress
from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.inputs.content import identify_all
from colavision.models.runner import Runner
from colavision.records import Call, Picture, Question, Reply, Task

Computed = tuple[str, list[tuple[str, Task, Reply]]]  # a model's name, and the key, task and reply of each call
Executor = Callable[[Mapping[str, ModelSpec], Backlog], Iterator[Computed]]

_ROWS_AT_ONCE = 256
_WAITING = object()


@dataclass
class Usage:
    computed: int = 0
    cached: int = 0  # calls answered without the model
    seconds: float = 0.0


class InProcess:
    """The executor that runs models here, and keeps them loaded."""

    def __init__(self) -> None:
        self.runners: dict[str, Runner] = {}

    def __call__(self, models: Mapping[str, ModelSpec], backlog: Backlog) -> Iterator[Computed]:
        for name, numbers in backlog.batches.items():
            if name not in self.runners or self.runners[name].spec != models[name]:
                self.runners.pop(name, None)  # before the next one loads
                self.runners[name] = Runner(models[name])
            for number in numbers:
                yield name, self.runners[name].keyed(backlog.batch(number))


class Session:
    def __init__(
        self,
        models: Mapping[str, ModelSpec],
        cache: storage.Location | None = None,
        executor: Executor | None = None,
        show_progress: bool = False,
    ) -> None:
        """`models` are pinned."""
        self.models, self.cache = models, ClueCache(cache)
        self.usage: defaultdict[str, Usage] = defaultdict(Usage)
        self._execute, self._show_progress = executor or InProcess(), show_progress
        self._fingerprints: dict[tuple[str, Task], str] = {}

    def run[Result](
        self, questions: Iterable[Question], plan: Callable[[Question], Plan[Result]]
    ) -> Iterator[tuple[Question, Result | ColaError]]:
        """Each question, its pictures identified, with its plan's result or error, in input order."""
        self.cache.forget_failures()
        try:
            with closing(sqlite3.connect("", check_same_thread=False)) as rows:
                rows.executescript("PRAGMA journal_mode = OFF; CREATE TABLE waiting0 (number INTEGER, question BLOB)")
                rows.execute("CREATE TABLE finished (number INTEGER PRIMARY KEY, outcome BLOB)")
                numbered = enumerate(map(pickle.dumps, identified(questions)))
                rows.executemany("INSERT INTO waiting0 VALUES (?, ?)", numbered)
                for step in count():
                    if not self._round(rows, step, plan):
                        break
                for (outcome,) in rows.execute("SELECT outcome FROM finished ORDER BY number"):
                    yield pickle.loads(outcome)
        except sqlite3.OperationalError as error:
            raise SetupError(f"Cannot write temporary files: {error}. Free some space, or set TMPDIR.") from error

    def _round(self, rows: sqlite3.Connection, step: int, plan: Callable[[Question], Plan[Any]]) -> bool:
        """Whether any row had to wait."""
        rows.execute(f"CREATE TABLE waiting{step + 1} (number INTEGER, question BLOB)")
        with (
            tempfile.TemporaryDirectory(prefix="colavision-") as folder,
            closing(Backlog(Path(folder, "db"))) as backlog,
        ):
            for number, pickled in rows.execute(f"SELECT number, question FROM waiting{step}"):
                question = pickle.loads(pickled)
                if (result := self._replay(plan(question), backlog)) is _WAITING:
                    rows.execute(f"INSERT INTO waiting{step + 1} VALUES (?, ?)", (number, pickled))
                else:
                    rows.execute("INSERT INTO finished VALUES (?, ?)", (number, pickle.dumps((question, result))))
            rows.execute(f"DROP TABLE waiting{step}")
            backlog.seal(self.models)
            if backlog.calls:
                self._compute(backlog)
            return bool(backlog.calls)

    def _replay(self, plan: Plan[Any], backlog: Backlog) -> Any:
        used: list[Call] = []
        try:
            calls = next(plan)
            while True:
                keys = [query_key(self._fingerprint(call.model, call.task), call.query) for call in calls]
                replies: list[Any] = [self.cache.get(key) for key in keys]
                if None in replies:
                    for key, call, reply in zip(keys, calls, replies, strict=True):
                        if reply is None:
                            backlog.add(key, call)
                    return _WAITING
                used += calls
                calls = plan.send(replies)
        except StopIteration as end:
            result = end.value
        except SetupError:
            raise
        except ColaError as error:
            result = error
        for call in used:
            self.usage[call.model].cached += 1
        return result

    def _compute(self, backlog: Backlog) -> None:
        self.cache.check_writable()
        try:
            with progress(backlog.calls, self._show_progress) as advance:
                for name, replies in self._execute(self.models, backlog):
                    usage = self.usage[name]
                    for key, task, reply in replies:
                        self.cache.put(self._fingerprint(name, task), key, reply)
                        usage.seconds += reply.seconds
                    usage.computed += len(replies)
                    usage.cached -= len(replies)  # the next replay finds them in the cache
                    self.cache.flush(if_due=True)
                    advance(name, len(replies))
        finally:
            self.cache.flush()

    def _fingerprint(self, model: str, task: Task) -> str:
        if (model, task) not in self._fingerprints:
            self._fingerprints[model, task] = fingerprint(self.models[model], task)
            self.cache.open(self._fingerprints[model, task])
        return self._fingerprints[model, task]


def identified(questions: Iterable[Question]) -> Iterator[Question]:
    """The questions with their pictures' digests, or with the error of a picture that cannot be read."""

    def identify(pictures: tuple[Picture, ...]) -> dict[str, Any]:
        try:
            return {"pictures": identify_all(pictures)}
        except SetupError:
            raise
        except ColaError as error:
            return {"error": str(error)}

    with ThreadPoolExecutor(32) as threads:
        for chunk in batched(questions, _ROWS_AT_ONCE):
            distinct = list({question.pictures: None for question in chunk if question.error is None})
            remote = any(storage.is_uri(picture.location) for pictures in distinct for picture in pictures)
            changes = dict(zip(distinct, (threads.map if remote else map)(identify, distinct), strict=True))
            yield from (
                question if question.error else replace(question, **changes[question.pictures]) for question in chunk
            )
