import asyncio

from serving.support import Parrot, parrot, png

from colavision.config import ModelSpec
from colavision.records import Call, Picture, Query
from serve_apps.batching import Batcher

PICTURE = Picture("red", png(), digest="red")


async def started(name, folder=None, **settings):
    batcher = Batcher(ModelSpec(**parrot(name, **settings)), folder)
    await batcher.start([])
    return batcher


async def sent(batcher, *texts):
    task = asyncio.create_task(batcher({text: Call("", "answer", Query(text, (PICTURE,))) for text in texts}))
    await asyncio.sleep(0.02)
    return task


async def hold(batcher):
    Parrot.gate.clear()
    task = await sent(batcher, "held")
    while not Parrot.batches:
        await asyncio.sleep(0.01)
    return task


def test_batches_keep_a_requests_calls_together_and_leave_out_twins_and_the_abandoned():
    async def scenario():
        batcher = await started("A", batch_size=3)
        running = await hold(batcher)
        tasks = [await sent(batcher, *texts) for texts in (["a", "b"], ["gone"], ["b"], ["held", "c", "d"], ["e"])]
        for task in (running, tasks.pop(1)):
            task.cancel()
        await asyncio.sleep(0)
        Parrot.gate.set()
        return await asyncio.gather(*tasks)

    outcomes = asyncio.run(scenario())
    assert [texts for *_, texts in Parrot.batches] == [["held"], ["a", "b", "c", "d"], ["e"]]
    assert [(list(replies), size) for replies, size in outcomes] == [
        (["a", "b"], 3),
        (["b"], 3),
        (["held", "c", "d"], 3),
        (["e"], 1),
    ]


def test_models_take_turns_and_a_batch_grows_while_it_waits(tmp_path):
    async def scenario():
        first, second = await started("A", tmp_path), await started("B", tmp_path)
        tasks = [await hold(first), await sent(second, "x"), await sent(first, "again"), await sent(second, "y")]
        await asyncio.sleep(0.5)
        assert len(Parrot.batches) == 1
        Parrot.gate.set()
        await asyncio.gather(*tasks)

    asyncio.run(scenario())
    assert [(name, texts) for name, _, texts in Parrot.batches] == [
        ("A", ["held"]),
        ("B", ["x", "y"]),
        ("A", ["again"]),
    ]
