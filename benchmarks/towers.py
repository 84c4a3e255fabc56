"""BLIP-large's vision tower: ours, stock transformers and OpenVINO, against this machine's matrix-product peak."""

import importlib.util
import time

import torch
from transformers import BlipForConditionalGeneration

from colavision.config import ModelSpec
from colavision.experts.blip.network import see
from colavision.models.loading import load_for_inference, pick_dtype
from colavision.models.packing import PackedLinear

IMAGES = 4
NAME = "Salesforce/blip-image-captioning-large"


def best_seconds(function, repeats=3):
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


with torch.no_grad():
    dtype, pixels = pick_dtype("auto", torch.device("cpu")), torch.randn(IMAGES, 3, 384, 384)
    layer, inputs = PackedLinear(torch.nn.Linear(2048, 2048, dtype=dtype)), torch.randn(2048, 2048, dtype=dtype)
    peak = 2 * 2048**3 / best_seconds(lambda: layer(inputs), 30)
    print(f"Peak in {dtype}: {peak / 1e9:.0f} GFLOP/s")
    stock = BlipForConditionalGeneration.from_pretrained(NAME, dtype=dtype).vision_model
    tokens, width = 577, stock.config.hidden_size
    operations = stock.config.num_hidden_layers * (24 * tokens * width**2 + 4 * tokens**2 * width)
    times = {"stock": best_seconds(lambda: stock(pixels.to(dtype)))}
    if importlib.util.find_spec("openvino"):
        times["OpenVINO"] = best_seconds(openvino_tower(pixels))
    ours = load_for_inference(BlipForConditionalGeneration, ModelSpec(kind="blip", model=NAME, gpus=0)).vision_model
    times["ours"] = best_seconds(lambda: see(ours, pixels.to(dtype)))
    for name, seconds in times.items():
        print(f"{name:9} {seconds / IMAGES:.3f} s an image, {IMAGES * operations / seconds / peak:.0%} of the peak")
