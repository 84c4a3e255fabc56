"""Against outputs of the MMICL authors' code (HaozheZhao/MIC at 8e1f4ec), on tiny models with seeded weights."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_experts import seeded

from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.experts.qformer import image_vectors, vision_states
from colavision.mmicl.checkpoints import Checkpoint
from colavision.mmicl.model import interleave
from colavision.models.loading import load_for_inference
from colavision.training.mmicl import Tuned

REFERENCE = Path(__file__).parent / "reference"
CASES = sorted(f"{file.parent.name}/{file.stem}" for file in REFERENCE.glob("*/*.safetensors"))
PLACEHOLDER = 100


def tensors_of(family):
    keys = json.loads((REFERENCE / family / "keys.json").read_text())
    tensors = {key: seeded(key, at["shape"], at["mean"], at["std"]) for key, at in keys.items() if "mean" in at}
    tensors |= {key: tensors[at["tied_to"]].clone() for key, at in keys.items() if "tied_to" in at}
    checksum = hashlib.sha256(b"".join(tensors[key].numpy().tobytes() for key in sorted(tensors))).hexdigest()
    assert checksum == json.loads((REFERENCE / family / "checksums.json").read_text())["weights"]
    return tensors | {key: torch.arange(keys[key]["shape"][1])[None] for key in keys.keys() - tensors.keys()}


def load(folder, family, tensors=None):
    shutil.copy(REFERENCE / family / "config.json", folder)
    save_file(tensors or tensors_of(family), folder / "model.safetensors")
    return load_for_inference(Checkpoint(str(folder)), ModelSpec(kind="mmicl", model=str(folder), precision="fp32"))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_every_case_is_here():
    assert len(CASES) == 7


@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_logits_loss_and_ids(tmp_path, name):
    model, case = load(tmp_path, name.partition("/")[0]), load_file(REFERENCE / f"{name}.safetensors")
    used, ids, mask, labels = case["img_mask"].bool(), case["input_ids"], case["attention_mask"], case["labels"]
    counts = used.sum(1)
    text = [
        case[key].repeat_interleave(counts, 0) for key in ("qformer_input_ids", "qformer_attention_mask") if key in case
    ]

    states = vision_states(model, case["pixel_values"][used])
    vectors = image_vectors(model, states, *text)
    embeddings = interleave(model.language_model, ids, PLACEHOLDER, vectors, counts.tolist())
    output = model.language_model(inputs_embeds=embeddings, attention_mask=mask, labels=labels)
    greedy = model.language_model.generate(inputs_embeds=embeddings, attention_mask=mask, max_new_tokens=12)

    assert_close(output.logits, case["logits"])
    assert_close(output.loss, case["loss"].squeeze())
    assert greedy.tolist() == case["greedy_ids"].tolist()
    if "image_vectors" in case:
        assert_close(vectors, case["image_vectors"])
        assert_close(output.encoder_last_hidden_state[mask.bool()], case["encoder_output"][mask.bool()])
    if not text:  # training gives each row's mean, and the reference is the mean over all tokens
        losses, tokens = Tuned(model, 1)(states, counts.tolist(), ids, mask, labels, PLACEHOLDER), (labels >= 0).sum(1)
        assert_close((losses * tokens).sum() / tokens.sum(), case["loss"].squeeze())


def test_a_count_mismatch_names_its_row(tmp_path):
    language, ids = (
        load(tmp_path, "blip2").language_model,
        load_file(REFERENCE / "blip2/batch.safetensors")["input_ids"],
    )
    with pytest.raises(ColaError, match="Row 0 has 32 placeholders, and its 2 images need 64"):
        interleave(language, ids, PLACEHOLDER, torch.zeros(4, 32, 40), [2, 2])
    with pytest.raises(ColaError, match="places for 4 images, but 5 are given"):
        interleave(language, ids, PLACEHOLDER, torch.zeros(5, 32, 40), [1, 3])


def test_only_the_authors_resized_qformer_vocabulary_may_differ_from_the_config(tmp_path):
    tensors = tensors_of("instructblip") | {"qformer.embeddings.word_embeddings.weight": torch.zeros(85, 32)}
    assert torch.equal(load(tmp_path, "instructblip", tensors).query_tokens, tensors["query_tokens"])
    with pytest.raises(SetupError, match=r"query_tokens .* does not have the shape"):
        load(tmp_path, "instructblip", tensors | {"query_tokens": torch.zeros(1, 8, 32)})


def test_a_missing_head_is_refused(tmp_path):
    tensors = tensors_of("instructblip")
    del tensors["language_model.lm_head.weight"]
    with pytest.raises(SetupError, match="lm_head"):
        load(tmp_path, "instructblip", tensors)
