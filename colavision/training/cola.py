"""Cola-FT's recipe: a language model learns to answer from the panel's prompt."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from colavision.config import Config, ModelSpec
from colavision.config.trained import learned_settings, write_record
from colavision.config.training import Tuning
from colavision.coordinator.language import load_config, model_class
from colavision.errors import ColaError
from colavision.models import hub
from colavision.models.decoding import pad
from colavision.models.loading import load_part, load_weights
from colavision.training.recipe import IGNORED, Recipe, Row, answer_loss

# T5's weights are far larger than other models', and need larger steps.
_T5_RATES: dict[Tuning, float] = {"full": 1e-4, "lora": 1e-3, "ia3": 3e-3}
_OTHER_RATES: dict[Tuning, float] = {"full": 2e-5, "lora": 2e-4, "ia3": 3e-3}


def coordinator_of(config: Config) -> ModelSpec:
    if config.coordinator is None or config.coordinator.kind != "language" or config.method not in ("pool", "cola"):
        raise ColaError(
            f"The config {config.name} has no coordinator to train. Give --coordinator a Hugging Face language model, "
            "with kind language and method cola or pool."
        )
    return config.coordinator


class ColaRecipe(Recipe):
    """Its rows hold the token ids of a `prompt` and of an `answer`. Only the answer's tokens carry loss."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.name = hub.pin(coordinator_of(config)).model
        architecture = load_config(self.name)
        self.seq2seq: bool = architecture.is_encoder_decoder
        self.positions: int | None = getattr(architecture, "max_position_embeddings", None)
        self._t5 = "t5" in architecture.model_type
        self._start = getattr(architecture, "decoder_start_token_id", None) or 0

    @property
    def identity(self) -> dict[str, Any]:
        return {"coordinator.model": hub.version(self.name), **learned_settings(self.config)}

    @property
    def learning_rates(self) -> Mapping[Tuning, float]:
        return _T5_RATES if self._t5 else _OTHER_RATES

    def build(self, dtype: torch.dtype) -> nn.Module:
        return load_weights(model_class(load_config(self.name)), self.name, dtype).requires_grad_(True)

    def adapt(self, model: nn.Module, tuning: Tuning, lora_rank: int) -> nn.Module:
        import peft

        task = "SEQ_2_SEQ_LM" if self.seq2seq else "CAUSAL_LM"
        if tuning == "lora":
            adapter = peft.LoraConfig(
                task_type=task, r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear"
            )
        else:
            adapter = peft.IA3Config(task_type=task)
        try:
            return peft.get_peft_model(model, adapter)
        except ValueError as error:
            raise ColaError(
                f"peft cannot add {tuning} to {self.name}: {error}. Choose another train.tuning."
            ) from error

    def length(self, row: Row) -> int:
        return len(row["prompt"]) + len(row["answer"])

    def collate(self, rows: Sequence[Row]) -> dict[str, Any]:
        if self.seq2seq:
            ids, mask = pad([row["prompt"] for row in rows])
            shifted, _ = pad([[self._start, *row["answer"][:-1]] for row in rows])
            labels, _ = pad([row["answer"] for row in rows], value=IGNORED)
            return {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": shifted, "labels": labels}
        # Padding comes last, where causal attention never sees it. Logits begin at the earliest answer.
        ids, _ = pad([row["prompt"] + row["answer"][:-1] for row in rows])
        earliest = min(len(row["prompt"]) for row in rows)
        labels, _ = pad([[IGNORED] * (len(row["prompt"]) - earliest) + row["answer"] for row in rows], value=IGNORED)
        return {"input_ids": ids, "labels": labels, "logits_to_keep": labels.shape[1]}

    def loss(self, model: nn.Module, batch: dict[str, Any]) -> Tensor:
        labels = batch.pop("labels")
        return answer_loss(model(**batch, use_cache=False).logits[:, -labels.shape[1] :], labels)

    def export(self, model: nn.Module, folder: Path) -> None:
        if adapter := getattr(model, "active_peft_config", None):
            base = hub.locate(self.name) if self.name.startswith(hub.TINY) else (self.name, None)
            base = hub.split_revision(self.name) if hub.is_on_hub(self.name) else base
            adapter.base_model_name_or_path, adapter.revision = base
            model.save_pretrained(folder, save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)  # peft's blank model card
        else:
            model.save_pretrained(folder)
        load_part(AutoTokenizer, self.name).save_pretrained(folder)
        write_record(folder, self.config)
