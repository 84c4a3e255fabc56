"""The loop on a GPU, against the CPU. Each run has its own process, since DeepSpeed picks its device once."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from training_support import LLAMA, T5, train_each

RUNS = {
    "plain": (T5, {}),
    "decoder-only": (LLAMA, {}),
    "adafactor": (T5, {"optimizer": "adafactor", "gradient_checkpointing": True}),
    "lora": (T5, {"tuning": "lora"}),
    "zero-2": (T5, {"zero_stage": 2}),
    "zero-3": (T5, {"zero_stage": 3}),
    "offload": (T5, {"zero_stage": 2, "offload": True}),
    "bf16": (T5, {"precision": "bf16"}),
}


@pytest.mark.gpu
def test_a_gpu_trains_as_the_cpu_does(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        runs = [processes.submit(train_each, RUNS, torch.device(it), tmp_path) for it in ("cuda:0", "cpu")]
        on_gpu, on_cpu = (run.result() for run in runs)
    for name in RUNS:
        assert on_gpu[name] == pytest.approx(on_cpu[name], rel=2e-2 if name == "bf16" else 1e-3), name
