"""Plans: the logic for one question, written without knowing what runs its models.

A plan is a generator that yields a list of calls, is sent their replies, and returns its result. It must be
repeatable, since a batch job replays it from the cache until nothing is missing.
"""

from collections.abc import Generator, Sequence

from colavision.errors import ColaError
from colavision.records import Call, Reply

type Plan[Result] = Generator[list[Call], list[Reply], Result]


def ask(calls: list[Call]) -> Plan[list[Reply]]:
    """The replies to `calls`, or ColaError if one failed."""
    replies = (yield calls) if calls else []
    for call, reply in zip(calls, replies, strict=True):
        if reply.error is not None:
            raise ColaError(f"{call.model}: {reply.error}")
    return replies


def together[Result](plans: Sequence[Plan[Result]]) -> Plan[list[Result]]:
    """Run plans side by side, so that the calls of each step go out at once."""
    results: dict[int, Result] = {}
    inboxes: dict[int, list[Reply] | None] = dict.fromkeys(range(len(plans)))
    while True:
        waiting = {}
        for index, inbox in inboxes.items():
            try:
                waiting[index] = next(plans[index]) if inbox is None else plans[index].send(inbox)
            except StopIteration as end:
                results[index] = end.value
        if not waiting:
            return [results[index] for index in range(len(plans))]
        replies = iter((yield [call for calls in waiting.values() for call in calls]))
        inboxes = {index: [next(replies) for _ in calls] for index, calls in waiting.items()}
