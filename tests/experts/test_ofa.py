import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny_experts import OFA_REFERENCE, empty_ofa, ofa_tables, ofa_tensors, seeded
from transformers import DynamicCache

from colavision.config import ModelSpec
from colavision.errors import SetupError
from colavision.experts.ofa import prompts
from colavision.experts.ofa.checkpoint import read_settings, read_weights
from colavision.experts.ofa.search import Search
from colavision.models.packing import pack_linears
from colavision.models.runner import load_model
from colavision.records import Query, entailment_question


def reference(name):
    return json.loads((OFA_REFERENCE / f"{name}.json").read_text())


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Loaded and packed as the expert does it."""
    tensors, checksums = ofa_tensors(), reference("checksums")
    floats = b"".join(tensors[key].numpy().tobytes() for key in sorted(tensors) if tensors[key].is_floating_point())
    assert hashlib.sha256(floats).hexdigest() == checksums.pop("weights")
    assert {name: hashlib.sha256(ofa_tables()[name].numpy().tobytes()).hexdigest() for name in checksums} == checksums
    file = tmp_path_factory.mktemp("ofa") / "pytorch_model.bin"
    torch.save(tensors, file)
    return pack_linears(read_weights(read_settings(OFA_REFERENCE / "config.json"), file))


@pytest.fixture(scope="module", params=["batch", "long", "text_only", "full_size"])
def case(request, model):
    case = load_file(OFA_REFERENCE / f"{request.param}.safetensors")
    if request.param == "full_size":
        case["patch_images"] = seeded("full_size.patch_images", [1, 3, 480, 480])
    images = list(model.encoder.see(case["patch_images"])) if "patch_images" in case else None
    encoded = model.encoder([row[row != 1].tolist() for row in case["input_ids"]], images)
    return {**case, "encoded": encoded, "memory": model.decoder.read(encoded)}


def test_encoder_and_logits_match_the_original(model, case):
    if "trunk_features" in case:
        close(model.encoder.embed_images(case["patch_images"]), case["trunk_features"])
    if "encoder_output" in case:
        real = case["encoded"].mask.bool()
        close(case["encoded"].states[real], case["encoder_output"][real])
    close(model.decoder(case["decoder_input_ids"], case["memory"]), case["logits"])


@pytest.mark.parametrize("step", [1, 3])
def test_cached_logits_match_the_original(model, case, step):
    cache = DynamicCache()
    steps = [model.decoder(ids, case["memory"], cache) for ids in case["decoder_input_ids"].split(step, 1)]
    close(torch.cat(steps, 1), case["logits"])


@pytest.mark.parametrize("use_cache", [True, False])
def test_searches_match_the_original(model, case, use_cache):
    search = Search(model.decoder, 96)
    start = torch.zeros(len(case["input_ids"]), 1, dtype=torch.long)
    common = {"memory": case["memory"], "max_length": 20, "forced_eos_token_id": 2, "use_cache": use_cache}
    assert search.generate(start, **common).tolist() == case["greedy_ids"].tolist()
    beams = search.generate(
        start, num_beams=5, no_repeat_ngram_size=3, output_scores=True, return_dict_in_generate=True, **common
    )
    assert beams.sequences.tolist() == case["beam_ids"].tolist()
    close(beams.sequences_scores, case["beam_scores"])


def test_large_has_the_original_keys_and_shapes():
    large = empty_ofa(**reference("large_config"))
    shapes = {key: list(tensor.shape) for key, tensor in large.state_dict().items()}
    assert shapes == {key: entry["shape"] for key, entry in reference("large_keys").items()}
    assert sum(parameter.numel() for parameter in large.parameters()) == 472_977_152


@pytest.mark.parametrize(
    ("trunk", "width", "heads", "encoder", "decoder", "millions"),
    [(50, 256, 4, 4, 4, 33), (101, 512, 8, 4, 4, 93), (101, 768, 12, 6, 6, 180), (152, 1280, 16, 24, 12, 930)],
)
def test_other_sizes_have_the_published_parameter_counts(trunk, width, heads, encoder, decoder, millions):
    size = {"resnet_type": f"resnet{trunk}", "d_model": width, "encoder_layers": encoder, "decoder_layers": decoder}
    for stack in ("encoder", "decoder"):
        size |= {f"{stack}_attention_heads": heads, f"{stack}_ffn_dim": 4 * width}
    count = sum(parameter.numel() for parameter in empty_ofa(**reference("large_config") | size).parameters())
    assert count / 1e6 == pytest.approx(millions, rel=0.025)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("decoder.layers.1.cross_attn.c_attn"), "lacks 1 tensors, such as decoder.layers"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "1 unknown tensors, such as extra"),
        (lambda tensors: tensors.update({"encoder.pos_ln.bias": torch.ones(3)}), "does not fit.*pos_ln.bias"),
        (lambda tensors: tensors.update(place=Path("here")), "holds more than tensors"),
    ],
)
def test_a_faulty_checkpoint_is_refused(saved_experts, tmp_path, change, message):
    folder = Path(saved_experts["ofa"]["model"])
    tensors = torch.load(folder / "pytorch_model.bin")
    change(tensors)
    torch.save(tensors, tmp_path / "pytorch_model.bin")
    with pytest.raises(SetupError, match=message):
        read_weights(read_settings(folder / "config.json"), tmp_path / "pytorch_model.bin")


def test_an_incomplete_folder_or_other_arithmetic_is_refused(saved_experts, tmp_path):
    spec = ModelSpec(kind="ofa", model=str(tmp_path))
    shutil.copytree(saved_experts["ofa"]["model"], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.bin"))
    with pytest.raises(SetupError, match=r"pytorch_model\.bin"):
        load_model(spec)
    (tmp_path / "config.json").write_text(json.dumps(reference("config") | {"entangle_position_embedding": True}))
    with pytest.raises(SetupError, match="entangle_position_embedding"):
        load_model(spec)
    with pytest.raises(SetupError, match="16 to 672"):
        load_model(ModelSpec(**saved_experts["ofa"] | {"options": {"resolution": 700}}))


def test_a_name_loads_as_its_folder_does(saved_experts, photos, tmp_path, monkeypatch):
    commit = "0" * 40
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    shutil.copytree(saved_experts["ofa"]["model"], tmp_path / "models--OFA-Sys--ofa-tiny" / "snapshots" / commit)
    specs = [ModelSpec(**saved_experts["ofa"] | change) for change in ({}, {"model": f"OFA-Sys/ofa-tiny@{commit}"})]
    by_folder, by_name = (load_model(spec).caption([Query(pictures=(photos[0],))]) for spec in specs)
    assert by_name == by_folder


def test_prompts_take_the_trained_forms():
    assert prompts.question_prompt("  Is it black/white or  Red-hot") == " is it black white or red hot?"
    assert prompts.question_prompt("What is it?") == " what is it?"
    assert prompts.question_prompt(entailment_question("Two dogs run")) == ' does the image describe " two dogs run "?'


def test_scores_are_the_likelihood_of_each_choice_alone(saved_experts, photos):
    ofa = load_model(ModelSpec(**saved_experts["ofa"]))
    query = Query("What <s> <pad> color?", (photos[0],), ("Red", "a photo of blue"))
    ids = ofa.tokenizer(" what <s> <pad> color?").input_ids
    assert [token for token in ids if token <= 2] == [0, 2]
    memory = ofa.model.read([ids], ofa.features([photos[0]]))
    expected = []
    for text in (" red", " a photo of blue"):
        target = torch.tensor([ofa.tokenizer(text).input_ids])
        logits = ofa.model.decoder(target[:, :-1], memory)[0, :, : len(ofa.tokenizer)]
        expected.append(-torch.nn.functional.cross_entropy(logits, target[0, 1:], reduction="sum").item())
    assert ofa.score([query])[0].scores == pytest.approx(expected, abs=1e-4)
