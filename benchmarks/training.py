"""Examples a second of the training loop, against a stock transformers loop on the same rows in the same steps.

    python benchmarks/training.py QUESTIONS --model google/flan-t5-base

Only the prompts' lengths matter here, so every question gets the same clues and no expert runs.
"""

import gc
import time
from collections.abc import Sequence
from itertools import cycle, islice
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import typer

from colavision.config import load_config
from colavision.config.training import TrainSettings
from colavision.coordinator.prompts import build_prompt
from colavision.examples import QUESTIONS
from colavision.inputs.questions import read_questions
from colavision.models.decoding import pad
from colavision.records import Clue
from colavision.training.batches import step_rows
from colavision.training.cola import ColaRecipe
from colavision.training.cola_examples import ExampleMaker
from colavision.training.folder import RunFolder
from colavision.training.loop import train
from colavision.training.recipe import IGNORED, Row
from colavision.training.workers import Worker

CLUE = Clue("there is a man that is standing in the street next to a red bus with a bag in his hand", "a red bus")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def stock(recipe: ColaRecipe, rows: Sequence[Row], batch_size: int, autocast: bool) -> float:
    model: Any = recipe.build(torch.float32).to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    start = time.perf_counter()
    for step in islice(step_rows(lambda: rows, len(rows), batch_size, 0, 0), len(rows) // batch_size):
        if recipe.seq2seq:
            inputs, labels = [row["prompt"] for row in step], [row["answer"] for row in step]
        else:
            inputs = [row["prompt"] + row["answer"] for row in step]
            labels = [[IGNORED] * len(row["prompt"]) + row["answer"] for row in step]
        ids, mask = pad(inputs, device=DEVICE)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=autocast):
            loss = model(input_ids=ids, attention_mask=mask, labels=pad(labels, device=DEVICE, value=IGNORED)[0]).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
    return len(rows) / (time.perf_counter() - start)


def ours(recipe: ColaRecipe, rows: Sequence[Row], settings: TrainSettings) -> float:
    with TemporaryDirectory() as out:
        history = train(recipe, None, settings, RunFolder(out), Worker(lambda: rows, len(rows), DEVICE))
    return history.examples / history.seconds


def main(
    questions: Annotated[str, typer.Argument()] = str(QUESTIONS),
    model: str = "google/flan-t5-base",
    steps: int = 6,
    batch_size: int = 8,
) -> None:
    recipe = ColaRecipe(load_config("cola-cpu", coordinator=model))
    clues, maker = dict.fromkeys(recipe.config.experts, CLUE), ExampleMaker(recipe)
    asked = islice(cycle(maker.labelled(read_questions(questions))), steps * batch_size)
    prompts = ((item, build_prompt(recipe.config.template, item.text, item.choices, clues)) for item in asked)
    rows = [example.row for example in maker.examples(prompts)]
    tokens = sum(map(recipe.length, rows)) / len(rows)
    print(f"{model}, {DEVICE.type}, {torch.get_num_threads()} threads, {len(rows)} examples of {tokens:.0f} tokens")

    common: dict[str, Any] = {"batch_size": batch_size, "epochs": 1, "checkpoint_steps": steps}
    loops = {
        "stock, fp32": lambda: stock(recipe, rows, batch_size, autocast=False),
        "stock, bf16 autocast": lambda: stock(recipe, rows, batch_size, autocast=True),
        "ColaVision, full": lambda: ours(recipe, rows, TrainSettings(tuning="full", **common)),
        "ColaVision, LoRA": lambda: ours(recipe, rows, TrainSettings(tuning="lora", **common)),
    }
    speeds = {}
    for name, loop in loops.items():
        speeds[name] = loop()
        print(f"{name:22}{speeds[name]:8.2f} examples a second{speeds[name] / speeds['stock, fp32']:7.2f}x")
        gc.collect()


if __name__ == "__main__":
    typer.run(main)
