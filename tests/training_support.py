"""Tiny recipes, made-up token rows, and the loop run in this process."""

import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file

from colavision.config import load_config
from colavision.config.training import TrainSettings
from colavision.training.cola import ColaRecipe
from colavision.training.cola_examples import SCHEMA
from colavision.training.folder import RunFolder
from colavision.training.loop import train
from colavision.training.workers import Worker

T5 = "tiny:google/flan-t5-small"
LLAMA = "tiny:HuggingFaceTB/SmolLM2-135M-Instruct"


def recipe_for(model=T5):
    return ColaRecipe(load_config("tiny", coordinator=model))


def token_rows(count, seed=0):
    draw = random.Random(seed)
    return [
        {
            "prompt": [draw.randrange(3, 200) for _ in range(draw.randint(4, 12))],
            "answer": [*(draw.randrange(3, 8) for _ in range(draw.randint(1, 3))), 1],
        }
        for _ in range(count)
    ]


def write_rows(rows, file):
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), file)
    return str(file)


def settings_for(**changes):
    """Seven rows in steps of three: each epoch ends on a step that leaves a second worker with no row."""
    return TrainSettings(**{"precision": "fp32", "batch_size": 3, "max_steps": 5, "learning_rate": 1e-3} | changes)


ROWS = token_rows(7)


def train_here(recipe, settings, out, validation=None, resume=None, rows=ROWS, **hooks):
    """Checkpoints are kept beside `out`, as `NAME-STEP`."""

    def keep(folder, step):
        shutil.copytree(folder, f"{out}-{step}", dirs_exist_ok=True)
        torch.distributed.barrier()

    worker = Worker(lambda: rows, len(rows), resume=resume, keep=keep, **hooks)
    return train(recipe, validation, settings, RunFolder(out), worker)


def train_each(runs, device, folder):
    """The losses of each run, which is a recipe, its rows and changes to the settings, then those when resumed."""
    losses = {}
    for name, (recipe, rows, changes) in runs.items():
        out, settings = folder / device.type / name, settings_for(checkpoint_steps=3, **changes)
        whole = train_here(recipe, settings, out, rows=rows, device=device)
        resumed = train_here(recipe, settings, f"{out}-again", resume=Path(f"{out}-3"), rows=rows, device=device)
        losses[name] = values(whole.loss) + values(resumed.loss)
    return losses


def exported(out):
    (file,) = Path(out).glob("*.safetensors")
    return load_file(file)


def values(curve):
    return [value for _, value in curve]
