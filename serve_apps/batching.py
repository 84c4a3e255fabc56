"""Dynamic batches for one model, and turns at the cores for the models of a small node.

`serve.batch` closes a batch before its function could wait for the cores, so a model whose turn came after ten
seconds would answer the one request that it had ten seconds ago. Here a batch closes when the turn comes.
"""

import asyncio
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.models.runner import Runner
from colavision.records import Call, Reply

_LINGER_SHARE, _LINGER_SECONDS = 0.02, 0.1  # the pause that ends a burst: this share of the last batch's time, at most
_RECENT_REPLIES = 1024


class Outcome(NamedTuple):
    replies: dict[str, Reply]  # by key
    batch_size: int  # requests


class _Waiting(NamedTuple):
    calls: Mapping[str, Call]
    outcome: asyncio.Future[Outcome]


class Turns:
    """A lock among a node's processes, which the system frees if its holder dies."""

    def __init__(self, folder: Path) -> None:
        self._line, self._cores = ((folder / f"colavision-{name}.lock").open("w") for name in ("line", "cores"))

    def take(self) -> None:
        import fcntl

        fcntl.flock(self._line, fcntl.LOCK_EX)  # the next in line holds it, so the last user cannot cut in
        fcntl.flock(self._cores, fcntl.LOCK_EX)
        fcntl.flock(self._line, fcntl.LOCK_UN)

    def give_back(self) -> None:
        import fcntl

        fcntl.flock(self._cores, fcntl.LOCK_UN)


class Batcher:
    def __init__(self, spec: ModelSpec, lock_folder: Path | None = None) -> None:
        """Batchers with the same `lock_folder` run one at a time."""
        self._spec = spec
        self._turns = Turns(lock_folder) if lock_folder and sys.platform != "win32" else None
        self._thread = ThreadPoolExecutor(1)  # each thread that ran torch would keep an OpenMP pool of its own
        self._queue: deque[_Waiting] = deque()
        self._arrived = asyncio.Event()
        self._recent: LRUCache[str, Reply] = LRUCache(_RECENT_REPLIES)  # for calls that queued while their twin ran
        self._linger = 0.0
        self.busy_since: float | None = None

    async def start(self, warmup: Sequence[Call]) -> None:
        self._runner = await self._in_thread(Runner, self._spec)
        async with self._turn():
            for reply in await self._in_thread(self._runner, warmup):
                if reply.error:
                    raise SetupError(f"{self._spec.model} loaded, but could not answer: {reply.error}")
        self._loop = asyncio.create_task(self._run_batches())

    async def __call__(self, calls: Mapping[str, Call]) -> Outcome:
        """One request's calls, by key. They stay in one batch, and are dropped if the caller is cancelled in time."""
        waiting = _Waiting(calls, asyncio.get_running_loop().create_future())
        self._queue.append(waiting)
        self._arrived.set()
        try:
            return await waiting.outcome
        finally:
            if waiting.outcome.cancelled():
                self._queue = deque(other for other in self._queue if other is not waiting)

    async def _run_batches(self) -> None:
        while await self._arrived.wait():
            async with self._turn():
                seen = 0
                while seen < len(self._queue) < self._spec.batch_size:
                    seen = len(self._queue)
                    await asyncio.sleep(self._linger)
                self.busy_since = time.monotonic()
                await self._answer(self._next_batch())
                self._linger = min(_LINGER_SHARE * (time.monotonic() - self.busy_since), _LINGER_SECONDS)
                self.busy_since = None
            if not self._queue:
                self._arrived.clear()

    def _next_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        load = 0
        while self._queue and load < self._spec.batch_size:
            batch.append(self._queue.popleft())
            load += len({picture.digest for call in batch[-1].calls.values() for picture in call.query.pictures}) or 1
        return batch

    async def _answer(self, batch: list[_Waiting]) -> None:
        batch = [waiting for waiting in batch if not waiting.outcome.done()]
        calls = {key: call for waiting in batch for key, call in waiting.calls.items()}
        replies = {key: self._recent[key] for key in calls if key in self._recent}
        new = {key: call for key, call in calls.items() if key not in replies}
        try:
            replies |= {key: reply for key, _, reply in await self._in_thread(self._runner.keyed, new)}
        except Exception as error:  # `Runner` isolates bad rows, but not a task that only some requests ask for
            if len(batch) > 1:
                for waiting in batch:
                    await self._answer([waiting])
            elif batch and not batch[0].outcome.done():
                batch[0].outcome.set_exception(error)
            return
        self._recent.update({key: replies[key] for key in new if replies[key].error is None})
        for waiting in batch:
            if not waiting.outcome.done():
                waiting.outcome.set_result(Outcome({key: replies[key] for key in waiting.calls}, len(batch)))

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        if self._turns:
            await self._in_thread(self._turns.take)
        try:
            yield
        finally:
            if self._turns:
                self._turns.give_back()

    async def _in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
