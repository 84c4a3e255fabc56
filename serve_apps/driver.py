"""Running the panel's plan for one request: replies come from a bounded cache, or from the models side by side."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping

from cachetools import LRUCache

from colavision.clues.keys import query_key
from colavision.coordinator.panel import Panel
from colavision.records import Call, Prediction, Question, Reply
from serve_apps.batching import Outcome
from serve_apps.metrics import Metrics

RemoteModel = Callable[[Mapping[str, Call]], Awaitable[Outcome]]


class Driver:
    def __init__(self, panel: Panel, models: Mapping[str, RemoteModel]) -> None:
        self.panel, self.models, self.metrics = panel, models, Metrics()
        self._cache: LRUCache[str, Reply] = LRUCache(panel.config.serve.cached_replies)

    async def answer(self, question: Question) -> Prediction:
        """`question` has its pictures' digests."""
        plan = self.panel.answer(question)
        try:
            calls = next(plan)
            while True:
                calls = plan.send(await self._step(calls))
        except StopIteration as end:
            return end.value

    async def _step(self, calls: list[Call]) -> list[Reply]:
        # The cache lives no longer than its panel, so a model's name stands for its weights and settings.
        keys = [query_key(f"{call.model} {call.task}", call.query) for call in calls]
        replies = {key: self._cache[key] for key in keys if key in self._cache}
        missing: defaultdict[str, dict[str, Call]] = defaultdict(dict)
        for key, call in zip(keys, calls, strict=True):
            self.metrics.calls.labels(call.model, call.task, "cache" if key in replies else "model").inc()
            if key not in replies:
                missing[call.model][key] = call
        tasks = [asyncio.create_task(self._ask(name, batch)) for name, batch in missing.items()]
        try:
            for computed in await asyncio.gather(*tasks):
                replies |= computed
        finally:
            for task in tasks:  # when one model is lost, the others' work is of no use
                task.cancel()
        return [replies[key] for key in keys]

    async def _ask(self, name: str, calls: Mapping[str, Call]) -> dict[str, Reply]:
        with self.metrics.stage_seconds.labels(name).time():
            replies, batch_size = await self.models[name](calls)
        self.metrics.batch_size.labels(name).observe(batch_size)
        for key, reply in replies.items():
            self.metrics.model_seconds.labels(name, calls[key].task).inc(reply.seconds)
            if reply.error is None:
                self._cache[key] = reply
        return replies
