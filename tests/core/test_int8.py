"""Layers in int8 stay close to the exact ones, whatever else is in the batch."""

import os
import subprocess
import sys

import pytest
import torch

from colavision import examples
from colavision.clues.session import identified
from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.inputs.questions import read_questions
from colavision.models import hub, loading
from colavision.models.int8 import Int8Linear
from colavision.models.packing import PackedLinear, is_x86, pack_linears
from colavision.models.runner import Runner
from colavision.records import Call, Query

pytestmark = pytest.mark.skipif(not is_x86(), reason="needs an x86 CPU")
CPU = torch.device("cpu")
DTYPES = sorted({torch.float32, loading.pick_dtype("auto", CPU)}, key=str)


def awkward(dtype=torch.float32, bias=True):
    """A layer, and tokens of very different sizes with a mean and a few huge channels, as real models have."""
    torch.manual_seed(0)
    tokens = torch.randn(3, 7, 512).relu()
    tokens[..., ::200] *= 50
    layer = torch.nn.Linear(512, 1100, bias, dtype=dtype).requires_grad_(False)
    return layer, (tokens * torch.logspace(-3, 3, 7)[:, None]).to(dtype)


def worst_error(layer, tokens):
    exact = layer(tokens).float()
    return ((Int8Linear(layer)(tokens) - exact).norm(dim=-1) / exact.norm(dim=-1)).max().item()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bias", [True, False])
def test_every_token_is_within_two_percent(dtype, bias):
    assert worst_error(*awkward(dtype, bias)) < 0.02


def test_a_processor_without_vnni_does_not_overflow():
    older = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    assert float(subprocess.check_output([sys.executable, __file__], env=os.environ | older)) < 0.03


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_token_does_not_depend_on_its_batch(dtype):
    layer, tokens = awkward(dtype)
    quick = Int8Linear(layer)
    assert torch.equal(quick(tokens)[1, 2], quick(tokens[1, 2]))
    assert torch.equal(quick(torch.zeros_like(tokens[0]))[0], layer.bias)


def test_a_layer_shares_its_neighbours_rounding_only_for_the_same_tensor():
    layer, tokens = awkward()
    first, follower = Int8Linear(layer, "q_proj"), Int8Linear(layer, "k_proj")
    expected = first(tokens)
    assert torch.equal(follower(tokens), expected)
    assert torch.equal(follower(tokens.flip(0)), expected.flip(0))


def test_a_broken_token_stays_broken_and_spoils_no_other():
    layer, tokens = awkward()
    tokens[0, 0, 5], tokens[0, 1, 5] = torch.nan, torch.inf
    assert Int8Linear(layer)(tokens)[0].isfinite().any(1).tolist() == [False, False] + [True] * 5


def test_narrow_and_odd_layers_are_left_exact():
    layers = pack_linears(torch.nn.Sequential(*(torch.nn.Linear(width, 8) for width in (512, 64, 1000))), in_int8=True)
    assert list(map(type, layers)) == [Int8Linear, PackedLinear, PackedLinear]


@pytest.mark.parametrize(
    ("kind", "precision", "features", "expected"),
    [
        ("chat", "auto", {"avx512_vnni"}, True),
        ("language", "auto", {"avx_vnni"}, True),
        ("chat", "bf16", {"avx512_vnni"}, False),
        ("chat", "auto", {"avx512_vnni", "amx_bf16"}, False),
        ("ofa", "auto", {"avx512_vnni"}, False),
        ("ofa", "int8", set(), True),
    ],
)
def test_when_it_is_used(kind, precision, features, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    assert loading.uses_int8(ModelSpec(kind=kind, precision=precision), CPU) == expected


def test_a_gpu_never_gets_it():
    assert not loading.uses_int8(ModelSpec(kind="chat", precision="auto"), torch.device("cuda"))
    with pytest.raises(SetupError, match="int8 is for x86 CPUs"):
        loading.uses_int8(ModelSpec(kind="chat", precision="int8"), torch.device("cuda"))


@pytest.mark.real_weights
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("blip", "Salesforce/blip-vqa-base"),
        ("chat", "HuggingFaceTB/SmolVLM-256M-Instruct"),
        ("language", "google/flan-t5-small"),
    ],
)
def test_released_models_give_nearly_the_same_probabilities(kind, name):
    asked = [it for it in identified(read_questions(examples.QUESTIONS, limit=3)) if it.choices]
    calls = [Call("", "score", Query(it.text, it.pictures, it.choices)) for it in asked]
    exact, quick = (Runner(hub.pin(ModelSpec(kind=kind, model=name, precision=it)))(calls) for it in ("fp32", "int8"))
    assert calls
    for one, other in zip(exact, quick, strict=True):
        assert one.scores != other.scores
        torch.testing.assert_close(*(torch.tensor(it.scores).softmax(0) for it in (one, other)), atol=0.08, rtol=0)


if __name__ == "__main__":
    torch.cpu.get_capabilities = dict
    print(worst_error(*awkward()))
