"""OFA's fast paths, each against the same model without it. The weights are random, so every search runs to its limit.

python benchmarks/ofa_speed.py [--size large] [--resolution 480] [--precision fp32]
"""

import argparse
import copy
import time
from collections.abc import Callable

import torch

from colavision.experts.ofa.model import Encoded, OfaModel
from colavision.experts.ofa.search import Search
from colavision.experts.ofa.settings import OfaSettings
from colavision.experts.ofa.trunk import fold_norms
from colavision.models.loading import pick_dtype
from colavision.models.packing import pack_linears

SIZES = {"tiny": (50, 256, 4), "base": (101, 768, 6), "large": (152, 1024, 12)}  # trunk, width, layers
TEXTS = [list(range(5, 5 + length)) for length in (8, 12, 10)]  # three questions about one picture
BEAMS, NEW_TOKENS = 5, 8


def build(size: str) -> OfaModel:
    trunk, width, layers = SIZES[size]
    shape = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    stacks = {f"{stack}_{key}": value for stack in ("encoder", "decoder") for key, value in shape.items()}
    return OfaModel(
        OfaSettings(model_type="ofa", vocab_size=59457, d_model=width, resnet_type=f"resnet{trunk}", **stacks)
    )


def answer(model: OfaModel, pixels: torch.Tensor, *, one_trunk: bool, shared_memory: bool, cache: bool) -> None:
    images = list(model.encoder.see(pixels if one_trunk else pixels.expand(len(TEXTS), -1, -1, -1)))
    states, mask, positions = model.encoder(TEXTS, images * len(TEXTS) if one_trunk else images)
    copies = 1 if shared_memory else BEAMS
    memory = model.decoder.read(
        Encoded(states.repeat_interleave(copies, 0), mask.repeat_interleave(copies, 0), positions)
    )
    start = torch.zeros(len(TEXTS), 1, dtype=torch.long, device=pixels.device)
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    Search(model.decoder, 50265).generate(start, memory=memory, num_beams=BEAMS, use_cache=cache, **lengths).tolist()


def seconds(run: Callable[[], None]) -> float:
    run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="large")
    parser.add_argument("--resolution", type=int, default=480)
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dtype = pick_dtype(options.precision, device)
    plain = build(options.size).eval().requires_grad_(False)
    tuned = copy.deepcopy(plain)
    fold_norms(tuned.encoder.embed_images)
    tuned, plain = pack_linears(tuned.to(device, dtype, memory_format=torch.channels_last)), plain.to(device, dtype)
    pixels = torch.randn(1, 3, options.resolution, options.resolution).to(device, dtype)

    on = {"one_trunk": True, "shared_memory": True, "cache": True}
    ours = seconds(lambda: answer(tuned, pixels, **on))
    print(f"OFA-{options.size}, {dtype}, {device}: {ours / len(TEXTS):.3f} s a question. Time taken without:")
    for name, model, switches in [
        ("the key-value cache", tuned, on | {"cache": False}),
        ("one encoder output for all beams", tuned, on | {"shared_memory": False}),
        ("one trunk pass for each picture", tuned, on | {"one_trunk": False}),
        ("folded norms and packed layers", plain, on),
        ("any of these", plain, dict.fromkeys(on, False)),
    ]:
        print(f"  {name}: {seconds(lambda m=model, s=switches: answer(m, pixels, **s)) / ours:.2f}x")


if __name__ == "__main__":
    main()
