"""Gradients on a GPU, against the CPU. Each device trains in its own process, since DeepSpeed picks one once."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from tiny_experts import build_qformer
from training_support import LLAMA, ROWS, T5, recipe_for, train_each

from colavision.config import ModelSpec, load_config
from colavision.coordinator.saliency import explain
from colavision.mmicl.checkpoints import Checkpoint
from colavision.mmicl.data import write_examples
from colavision.mmicl.prompts import Example, passages
from colavision.records import Query, Question
from colavision.training.mmicl import MmiclRecipe
from colavision.training.mmicl_rows import training_examples

pytestmark = pytest.mark.gpu

COLA_RUNS = {
    "plain": (T5, {}),
    "decoder-only": (LLAMA, {}),
    "adafactor": (T5, {"optimizer": "adafactor", "gradient_checkpointing": True}),
    "lora": (T5, {"tuning": "lora"}),
    "zero-2": (T5, {"zero_stage": 2}),
    "zero-3": (T5, {"zero_stage": 3}),
    "offload-2": (T5, {"zero_stage": 2, "offload": True}),
    "offload-3": (T5, {"zero_stage": 3, "offload": True}),
    "bf16": (T5, {"precision": "bf16"}),
}
MMICL_RUNS = {
    "stage-1": (1, {}),
    "stage-2": (2, {}),
    "lora": (2, {"tuning": "lora"}),
    "offload-3": (2, {"zero_stage": 3, "offload": True}),
    "bf16": (2, {"precision": "bf16"}),
}


def assert_trains_alike(runs, folder):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        jobs = [processes.submit(train_each, runs, torch.device(it), folder) for it in ("cuda:0", "cpu")]
        on_gpu, on_cpu = (job.result() for job in jobs)
    assert on_gpu == {name: pytest.approx(on_cpu[name], rel=2e-2 if name == "bf16" else 1e-3) for name in runs}


def test_a_gpu_trains_a_coordinator_as_the_cpu_does(tmp_path):
    runs = {name: (recipe_for(model), ROWS, changes) for name, (model, changes) in COLA_RUNS.items()}
    assert_trains_alike(runs, tmp_path)


def test_a_gpu_trains_mmicl_as_the_cpu_does(photos, tmp_path):
    model, data = str(build_qformer(tmp_path / "start", "instructblip", "t5")), str(tmp_path / "mic.parquet")
    queries = [Query("What is <image0>?", tuple(photos[:count])) for count in range(1, 5)]
    write_examples([[Example(passages(query), "a blue shape") for query in queries]], data)
    tokens = Checkpoint(model).tokens(2048)
    rows = [example.row for example in training_examples([data], tokens, pytest.fail)]

    def recipe(stage):
        return MmiclRecipe(model, stage, tokens.placeholder, str(tmp_path / "features"), ModelSpec(kind="matcher"))

    assert_trains_alike({name: (recipe(stage), rows, rest) for name, (stage, rest) in MMICL_RUNS.items()}, tmp_path)


def test_a_gpu_gives_the_saliency_of_the_cpu(photos):
    on_gpu, on_cpu = (
        explain(load_config("tiny", {"precision": "fp32"} | changes), Question(1, "What?", (photos[0],)), "red").pieces
        for changes in ({}, {"coordinator.gpus": 0})
    )
    assert [piece.share for piece in on_gpu] == pytest.approx([piece.share for piece in on_cpu], abs=1e-4)
