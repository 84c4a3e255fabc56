"""Answering on one GPU, in process, beside the stock script; and the GPU's scores against the CPU's.

The weights are random, at true sizes, so only configs are downloaded. Every text therefore runs to its token limit, and
the default preset is made to hear every expert. The photos are distinct crops of the examples, 640 x 480. The stock
script is timed on four of its batches.
"""

import argparse
import json
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import stock_cola
import torch
from PIL import Image

from colavision import Cola
from colavision.config import load_config
from colavision.examples import QUESTIONS
from colavision.inputs.content import identify
from colavision.models.runner import Runner
from colavision.models.tiny import build_random
from colavision.records import Call, Picture, Query

COLA = {"method": "cola", "template": None, "experts.BLIP.captions": True}


def random_models(folder):
    """The settings that swap them in. The stock script is pointed at them too."""
    for name in [*(name for _, name in stock_cola.MODELS.values()), stock_cola.MATCHER]:
        with torch.device("cuda"):
            build_random(name, None, folder / name, shrink=False)
    stock_cola.MODELS = {role: (loader, str(folder / name)) for role, (loader, name) in stock_cola.MODELS.items()}
    stock_cola.MATCHER = str(folder / stock_cola.MATCHER)
    keys = ("experts.BLIP.caption_model", "experts.BLIP.model", "experts.SmolVLM.model", "coordinator.model")
    names = dict(zip(keys, (name for _, name in stock_cola.MODELS.values()), strict=True))
    return names | {"matcher.kind": "matcher", "matcher.model": stock_cola.MATCHER}


def write_questions(folder, numbers):
    rows = [row for row in map(json.loads, QUESTIONS.read_text().splitlines()) if len(row.get("choices", ())) > 2]
    photos = {row["image"]: Image.open(QUESTIONS.with_name(row["image"])).resize((720, 560)) for row in rows}
    file = folder / f"{numbers.start}.jsonl"
    with file.open("w") as lines:
        for number, row in zip(numbers, islice(cycle(rows), len(numbers)), strict=True):
            top, left = divmod(number % 6400, 80)
            photos[row["image"]].crop((left, top, left + 640, top + 480)).save(folder / f"{number}.jpg", quality=85)
            asked = {"image": f"{number}.jpg", "question": f"{number}. {row['question']}", "choices": row["choices"]}
            print(json.dumps(asked), file=lines)
    return file


def compare_with_cpu(settings, folder):
    pictures = [identify(Picture(str(folder / f"{number}.jpg"))) for number in range(2)]
    calls = [Call("", "score", Query("What is this?", (it,), ("a cat", "a rocket", "coffee"))) for it in pictures]
    for name, spec in load_config("default-gpu", settings).models.items():
        cpu, fp32, bf16 = (
            torch.tensor([reply.scores for reply in Runner(spec.model_copy(update=changes))(calls)])
            for changes in ({"precision": "fp32", "gpus": 0}, {"precision": "fp32"}, {"precision": "bf16"})
        )
        errors = [(scores - cpu).norm() / cpu.norm() for scores in (fp32, bf16)]
        print("{:12} relative error against the CPU: fp32 {:.1e}, bf16 {:.1e}".format(name, *errors), flush=True)


def rate(answer, warm_up, file):
    answer(warm_up)
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    return len(answer(file)) / (time.perf_counter() - start)


def stock(batch, *files):
    stock_cola.BATCH, script = batch, stock_cola.StockCola("bf16")
    return rate(lambda file: script.answer(stock_cola.read_rows(file, 4 * batch)), *files)


def ours(settings, *files):
    with tempfile.TemporaryDirectory() as cache:
        cola = Cola("default-gpu", settings=settings, cache=cache)
        return rate(lambda file: [it for it in cola.answer(file) if it.error is None], *files)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=1024)
    count = parser.parse_args().questions
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = random_models(folder)
        files = write_questions(folder, range(64)), write_questions(folder, range(64, 64 + count))
        compare_with_cpu(settings, folder)
        contenders = {
            "stock, batches of 8": lambda: stock(8, *files),
            "stock, batches of 64": lambda: stock(64, *files),
            "the cola-cpu recipe": lambda: ours(settings | COLA, *files),
            "default-gpu": lambda: ours(settings, *files),
        }
        for name, run in contenders.items():
            speed, peak = run(), torch.cuda.max_memory_allocated() / 1e9
            print(f"{name:21}{speed:6.1f} questions a second, {peak:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
