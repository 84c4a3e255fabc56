"""The loop with the real DeepSpeed engine, in one process."""

import json

import peft
import pytest
import torch
import transformers
from training_support import (
    LLAMA,
    ROWS,
    T5,
    exported,
    recipe_for,
    settings_for,
    token_rows,
    train_here,
    values,
    write_rows,
)

from colavision.config import load_config
from colavision.errors import ColaError
from colavision.models.loading import load_weights
from colavision.training.batches import step_rows
from colavision.training.cola import ColaRecipe


def stock_loss(model, row):
    prompt, answer = row["prompt"], row["answer"]
    if model.config.is_encoder_decoder:
        return model(input_ids=torch.tensor([prompt]), labels=torch.tensor([answer])).loss
    return model(input_ids=torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])).loss


@torch.no_grad()
def mean_stock_loss(model, rows):
    return sum(stock_loss(model.eval(), row).item() for row in rows) / len(rows)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        (T5, {"micro_batch_size": 2, "gradient_checkpointing": True}),
        (T5, {"optimizer": "adafactor"}),
        (LLAMA, {}),
    ],
)
def test_the_loop_trains_as_plain_torch_does_one_row_at_a_time(name, changes, tmp_path):
    recipe = recipe_for(name)
    history = train_here(recipe, settings_for(schedule="constant", warmup=0, **changes), tmp_path / "out")

    model = recipe.build(torch.float32).eval()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0)
    if "optimizer" in changes:
        optimizer = transformers.Adafactor(model.parameters(), 1e-3, relative_step=False)
    expected = []
    for _, rows in zip(range(5), step_rows(lambda: ROWS, len(ROWS), 3, 0, 0), strict=False):
        loss = sum(stock_loss(model, row) for row in rows) / len(rows)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        expected.append(loss.item())
    assert values(history.loss) == pytest.approx(expected, rel=1e-4)
    reloaded = type(model).from_pretrained(tmp_path / "out")
    assert mean_stock_loss(reloaded, ROWS) == pytest.approx(mean_stock_loss(model, ROWS), rel=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"precision": "bf16"},
        {"precision": "bf16", "optimizer": "adafactor"},
        {"precision": "bf16", "tuning": "lora"},
    ],
    ids=str,
)
def test_a_run_resumed_mid_epoch_ends_as_an_uninterrupted_one(changes, tmp_path):
    settings = settings_for(checkpoint_steps=2, eval_steps=2, dropout=True, **changes)
    validation = write_rows(token_rows(3, seed=1), tmp_path / "validation.parquet")
    whole = train_here(recipe_for(), settings, tmp_path / "whole", validation)
    resumed = train_here(recipe_for(), settings, tmp_path / "resumed", validation, resume=tmp_path / "whole-2")
    assert resumed.curves == whole.curves
    assert whole.validation[-1][1] < whole.validation[0][1]
    torch.testing.assert_close(exported(tmp_path / "resumed"), exported(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "tuning"), [(T5, "lora"), (T5, "ia3"), (LLAMA, "lora"), (LLAMA, "ia3")])
def test_an_adapter_loads_with_plain_peft_and_with_our_loader(name, tuning, tmp_path):
    out, validation = tmp_path / "out", write_rows(ROWS, tmp_path / "validation.parquet")
    history = train_here(recipe_for(name), settings_for(tuning=tuning, checkpoint_steps=4), out, validation)
    best = dict(history.validation)[history.best_step]
    assert best < history.validation[0][1]

    seq2seq = name == T5
    plain = (peft.AutoPeftModelForSeq2SeqLM if seq2seq else peft.AutoPeftModelForCausalLM).from_pretrained(out)
    loader = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    for model in (plain, load_weights(loader, str(out), torch.float32)):
        assert mean_stock_loss(model, ROWS) == pytest.approx(best, rel=1e-4)
    checkpoint = torch.load(next((tmp_path / "out-4").rglob("*model_states.pt")), weights_only=False)
    assert checkpoint["module"]
    assert all(tuning in key for key in checkpoint["module"])


def test_the_best_weights_are_exported_and_not_the_last(tmp_path):
    unlike = [row | {"answer": [900 + index]} for index, row in enumerate(ROWS)]
    validation, reports = write_rows(unlike, tmp_path / "validation.parquet"), []
    settings = settings_for(learning_rate=0.02, max_steps=8, eval_steps=2)
    history = train_here(recipe_for(), settings, tmp_path / "out", validation, report=reports.append)

    assert history.best_step < history.step
    assert [[report["step"], report["validation_loss"]] for report in reports] == history.validation[1:]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out")
    assert mean_stock_loss(model, unlike) == pytest.approx(dict(history.validation)[history.best_step], rel=1e-4)
    likelihoods = [stock_loss(model.eval(), row).neg().exp().item() for row in unlike]
    assert sum(likelihoods) / len(unlike) == pytest.approx(max(values(history.likelihood)), rel=1e-3)
    (events,) = (tmp_path / "out/training/tensorboard").iterdir()
    assert events.read_bytes().count(b"loss/training") == 8


def test_the_export_refuses_another_panel(tmp_path):
    train_here(recipe_for(), settings_for(max_steps=1), tmp_path / "out")
    assert list(load_config(coordinator=tmp_path / "out").experts) == ["BLIP", "SmolVLM"]
    with pytest.raises(ColaError, match=r"was trained with template\.captions"):
        load_config("tiny", ["template.captions=false"], tmp_path / "out")
    assert json.loads((tmp_path / "out/training/history.json").read_text())["format"] == 1


class Poisoned(ColaRecipe):
    calls = 0

    def loss(self, model, batch):
        self.calls += 1
        return super().loss(model, batch) * (float("nan") if self.calls == 3 else 1)


def test_a_non_finite_loss_stops_the_run_and_exports_nothing(tmp_path):
    with pytest.raises(ColaError, match=r"loss is nan after step 2.*train\.learning_rate from 0\.001"):
        train_here(Poisoned(load_config("tiny")), settings_for(), tmp_path / "out")
    assert not list(tmp_path.glob("out/*.*"))
