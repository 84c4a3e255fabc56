"""BLIP-large's vision tower: ours, stock transformers and OpenVINO, against this machine's matrix-product peak.

With ONEDNN_MAX_CPU_ISA set to AVX512_CORE_VNNI or AVX2, this CPU stands in for one that has no bf16, or no VNNI either.
"""

import importlib.util
import os
import time
from functools import partial

import torch
from transformers import BlipForConditionalGeneration

from colavision.config import ModelSpec
from colavision.experts.blip.network import see
from colavision.models.int8 import Int8Linear
from colavision.models.loading import load_for_inference, pick_dtype
from colavision.models.packing import PackedLinear

IMAGES = 4
NAME = "Salesforce/blip-image-captioning-large"
HIDDEN = {"AVX512_CORE_VNNI": ("bf16",), "AVX2": ("bf16", "vnni")}.get(os.environ.get("ONEDNN_MAX_CPU_ISA"), ())
FEATURES = {name: value for name, value in torch.cpu.get_capabilities().items() if not name.endswith(HIDDEN)}
torch.cpu.get_capabilities = lambda: FEATURES


def best_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def openvino_tower(pixels):
    import sys

    sys.modules["openvino_telemetry"] = None  # or converting a model reports to Intel
    import openvino

    tower = BlipForConditionalGeneration.from_pretrained(NAME, dtype=torch.float32).vision_model.eval()
    tower.config.return_dict = False
    compiled = openvino.compile_model(openvino.convert_model(tower, example_input=pixels, input=[pixels.shape]), "CPU")
    return lambda: compiled(pixels.numpy())


def peaks(dtype):
    """Operations a second of the largest plain product, in `dtype` and in int8."""
    linear, inputs = torch.nn.Linear(2048, 2048, dtype=dtype), torch.randn(2048, 2048, dtype=dtype)
    exact, rounded, unsigned = PackedLinear(linear), Int8Linear(linear), inputs.abs().to(torch.uint8)
    return [
        2 * 2048**3 / best_seconds(product, 30)
        for product in (lambda: exact(inputs), lambda: rounded.product(unsigned, dtype))
    ]


with torch.no_grad():
    dtype, pixels = pick_dtype("auto", torch.device("cpu")), torch.randn(IMAGES, 3, 384, 384)
    exact = "bf16" if dtype == torch.bfloat16 else "fp32"
    peak, int8_peak = peaks(dtype)
    print(f"Peak: {peak / 1e9:.0f} GFLOP/s in {exact}, and {int8_peak / 1e9:.0f} in int8")
    stock = BlipForConditionalGeneration.from_pretrained(NAME, dtype=dtype).vision_model
    tokens, width = 577, stock.config.hidden_size
    operations = stock.config.num_hidden_layers * (24 * tokens * width**2 + 4 * tokens**2 * width)
    runs = {"stock": partial(stock, pixels.to(dtype))}
    if importlib.util.find_spec("openvino") and not HIDDEN:
        runs["OpenVINO"] = openvino_tower(pixels)
    for precision in (exact, "int8"):
        spec = ModelSpec(kind="blip", model=NAME, gpus=0, precision=precision)
        tower = load_for_inference(BlipForConditionalGeneration, spec).vision_model
        runs[f"ours, {precision}"] = partial(see, tower, pixels.to(dtype))
    rounds = [[best_seconds(run, 1) for run in runs.values()] for _ in range(3)]  # in turn, as a machine's pace drifts
    for name, seconds in zip(runs, map(min, *rounds, strict=True), strict=True):
        rate = IMAGES * operations / seconds
        print(f"{name:10} {seconds / IMAGES:.3f} s an image, {rate / peak:.0%} of the {exact} peak", end="")
        print(f" and {rate / int8_peak:.0%} of int8's" if "int8" in name else "")
