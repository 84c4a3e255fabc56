import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from colavision.config import ModelSpec, load_config
from colavision.config.training import TrainSettings
from colavision.errors import ColaError, SetupError
from colavision.mmicl.checkpoints import Checkpoint
from colavision.mmicl.data import write_examples
from colavision.mmicl.prompts import Example, passages
from colavision.models.loading import load_weights
from colavision.models.runner import Runner
from colavision.records import Call, Query
from colavision.training import mmicl
from colavision.training.folder import RunFolder
from colavision.training.loop import train
from colavision.training.mmicl_rows import training_examples
from colavision.training.workers import Worker
from ray_jobs.train_mmicl import train_mmicl

PROJECTION = {"language_projection.weight", "language_projection.bias"}
ANSWERS = ("red", "a blue shape", "no")


@pytest.fixture
def queries(photos):
    shot = (Query("What?", (photos[3],)), "blue")
    return [
        Query("What is <image1>?", tuple(photos[:2])),
        Query("What?", (photos[2],), shots=(shot,)),
        Query("Why?", (photos[0],)),
    ]


@pytest.fixture
def mic(queries, tmp_path):
    examples = [Example(passages(query), answer) for query, answer in zip(queries, ANSWERS, strict=True)]
    write_examples([examples], str(tmp_path / "mic.parquet"))
    return str(tmp_path / "mic.parquet")


@pytest.fixture
def prepare(mic, tmp_path):
    def prepare(model, stage):
        tokens = Checkpoint(model).tokens(2048)
        recipe = mmicl.MmiclRecipe(
            model, stage, tokens.placeholder, str(tmp_path / "features"), ModelSpec(kind="matcher")
        )
        return recipe, [example.row for example in training_examples([mic], tokens, pytest.fail)]

    return prepare


@pytest.fixture
def tune(prepare, tmp_path):
    def tune(model, stage, **changes):
        recipe, rows = prepare(model, stage)
        out = str(tmp_path / f"stage-{stage}")
        settings = {"precision": "fp32", "batch_size": 3, "max_steps": 3, "learning_rate": 1e-3} | changes
        return out, train(recipe, None, TrainSettings(**settings), RunFolder(out), Worker(lambda: rows, len(rows)))

    return tune


def weights(name):
    checkpoint = Checkpoint(name)
    return dict(load_weights(checkpoint, checkpoint.base, torch.float32).named_parameters())


def changed(before, after):
    before, after = weights(before), weights(after)
    assert before.keys() == after.keys()
    return {name for name in before if not torch.equal(before[name], after[name])}


def query_and_value(name):
    if "vicuna" in name:
        return {f"language_model.model.layers.{n}.self_attn.{part}_proj.weight" for n in (0, 1) for part in "qv"}
    layers = ("encoder.block.{}.layer.0.Self", "decoder.block.{}.layer.0.Self", "decoder.block.{}.layer.1.EncDec")
    return {
        f"language_model.{layer.format(n)}Attention.{part}.weight" for layer in layers for n in (0, 1) for part in "qv"
    }


def inference_losses(model, queries):
    runner = Runner(ModelSpec(kind="mmicl", model=model, precision="fp32"))
    expert = runner.model
    prompts = iter([expert.tokens.encode(passages(query)) for query in queries])
    # Choices would be listed in the prompt, which these examples do not have.
    expert.tokens.encode = lambda _: next(prompts)
    calls = [
        Call("MMICL", "score", query._replace(choices=(answer,)))
        for query, answer in zip(queries, ANSWERS, strict=True)
    ]
    return [
        -reply.scores[0] / len(expert.tokens.answer(answer))
        for reply, answer in zip(runner(calls), ANSWERS, strict=True)
    ]


@pytest.mark.parametrize("name", ["assembled", "instructblip-vicuna"])
def test_what_each_stage_changes_and_stores(models, tune, name):
    first, _ = tune(models[name], 1)
    second, history = tune(first, 2, zero_stage=2, offload=True)

    text_only = re.compile(r"_embeddings|\d\.(intermediate|output)\.")
    qformer = {key for key in weights(models[name]) if key.startswith("qformer.") and not text_only.search(key)}
    stage_1, stage_2 = {"query_tokens", *qformer, *PROJECTION}, query_and_value(name) | PROJECTION
    no_gradient = {key for key in qformer if key.endswith("key.bias")}  # softmax cancels it
    assert changed(models[name], first) | no_gradient == stage_1 == load_file(f"{first}/tuning-1.safetensors").keys()
    assert changed(first, second) == stage_2 == load_file(f"{second}/tuning-2.safetensors").keys()
    assert history.loss[-1][1] < history.loss[0][1]
    shutil.rmtree(first)
    assert changed(models[name], second) | no_gradient == stage_1 | stage_2


def test_lora_changes_the_same_tensors_and_stores_only_its_factors(models, tune):
    out, _ = tune(models["assembled"], 2, tuning="lora", lora_rank=2, precision="bf16", gradient_checkpointing=True)
    assert changed(models["assembled"], out) == query_and_value("t5") | PROJECTION
    assert {key for key in load_file(f"{out}/tuning-1.safetensors") if ".lora_" not in key} == PROJECTION


@pytest.mark.parametrize(
    ("name", "stage", "tuning"),
    [
        ("assembled", 1, "full"),
        ("instructblip-t5", 2, "lora"),
        ("instructblip-vicuna", 2, "full"),
        ("blip2-opt", 2, "lora"),
    ],
)
@torch.no_grad()
def test_training_and_inference_agree_on_an_exported_model(models, prepare, queries, tmp_path, name, stage, tuning):
    recipe, rows = prepare(models[name], stage)
    model = recipe.build(torch.float32)
    model = (recipe.adapt(model, tuning, 2) if tuning == "lora" else model).eval()
    torch.manual_seed(0)
    for weight in model.parameters():
        weight += torch.randn_like(weight) * 0.05 * weight.requires_grad
    (tmp_path / "out").mkdir()
    recipe.export(model, tmp_path / "out")

    losses = recipe.loss(model, recipe.collate(rows)).tolist()
    assert losses == pytest.approx(inference_losses(str(tmp_path / "out"), queries), abs=1e-3)


def test_frozen_features_are_computed_once_for_all_epochs_and_workers(models, prepare, monkeypatch, tmp_path):
    seen, vision_states = [], mmicl.vision_states
    monkeypatch.setattr(
        mmicl, "vision_states", lambda model, pixels: seen.extend(pixels) or vision_states(model, pixels)
    )

    def features():
        recipe, rows = prepare(models["assembled"], 2)
        recipe.build(torch.float32)
        return recipe.collate(rows)["features"]

    fresh = features()
    assert torch.equal(features(), fresh)
    assert (len(fresh), len(seen)) == (5, 4)
    next((tmp_path / "features").glob("*/*")).write_bytes(b"")
    assert torch.equal(features(), fresh)
    assert len(seen) == 5


def test_a_long_example_loses_exemplars_with_their_images_or_is_left_out(models, mic, photos):
    faults = []
    examples = list(training_examples([mic], Checkpoint(models["assembled"]).tokens(25), faults.append))
    assert [[cell["digest"] for cell in row["pictures"]] for row, *_ in examples] == [
        [photos[2].digest],
        [photos[0].digest],
    ]
    assert re.fullmatch(r".*mic.parquet, row 1: The question and its 2 images .* raise train.max_tokens.", *faults)
    with pytest.raises(ColaError, match="No example can be trained on"):
        list(training_examples([mic], Checkpoint(models["assembled"]).tokens(5), faults.append))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "has format 2"), ({"base": "/gone"}, "/gone, which is gone"), ({"tunings": 1}, "damaged")],
)
def test_a_folder_that_cannot_be_loaded_says_why(models, tmp_path, change, message):
    (tmp_path / "mmicl.json").write_text(json.dumps({"format": 1, "base": models["assembled"], "tunings": []} | change))
    with pytest.raises(SetupError, match=message):
        Checkpoint(str(tmp_path))


@pytest.mark.ray
def test_the_job_on_two_workers_under_zero_3_learns_what_one_process_does(local_ray, models, mic, tune, tmp_path):
    out = str(tmp_path / "job")
    settings = "precision=fp32 batch_size=3 max_steps=3 learning_rate=0.001 validation=0 workers=2 zero_stage=3"

    train_mmicl([mic], out, 1, models["assembled"], overrides=[f"train.{item}" for item in settings.split()])

    expected = RunFolder(tune(models["assembled"], 1)[0]).finished().loss
    assert [loss for _, loss in RunFolder(out).finished().loss] == pytest.approx(
        [loss for _, loss in expected], abs=1e-3
    )
    assert load_config(f"{out}/config.yaml").experts["MMICL"].model == out
    assert "query_tokens" in changed(models["assembled"], out)
    assert not Path(out, "training/features").exists()
