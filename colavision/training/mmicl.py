"""MMICL's two stages (the paper's sections 2.3 and 3.1), as a recipe for the training loop."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from colavision.config import Config, ModelSpec
from colavision.config.loading import config_yaml
from colavision.config.training import Tuning
from colavision.errors import ColaError
from colavision.experts.qformer import image_vectors, vision_states
from colavision.mmicl.checkpoints import Checkpoint
from colavision.mmicl.data import cell_pictures
from colavision.mmicl.model import interleave, preprocessor
from colavision.models import hub
from colavision.models.decoding import pad
from colavision.models.loading import load_weights
from colavision.models.packing import pack_linears
from colavision.training.mmicl_features import FeatureStore
from colavision.training.recipe import IGNORED, Recipe, Row, answer_loss

PANEL = "config.yaml"

_QUERY_AND_VALUE = r"language_model\..*\.(q|v|q_proj|v_proj)"
_TRAINED = {
    1: re.compile(r"query_tokens|qformer\..*|language_projection\..*"),
    2: re.compile(rf"language_projection\..*|{_QUERY_AND_VALUE}\.weight"),
}
# InstructBLIP's Q-Former has layers for text, which MMICL never gives it.
_TEXT_LAYERS = re.compile(r"qformer\.(embeddings\.\w+_embeddings|encoder\.layer\.\d+\.(intermediate|output))\..*")
_LORA_SCALE = 2


class Tuned(nn.Module):
    """A stock model from its first trained layer on, under the stock names."""

    def __init__(self, stock: Any, stage: int) -> None:
        super().__init__()
        self.config, self.stage = stock.config, stage
        self.language_projection, self.language_model = stock.language_projection, stock.language_model
        if stage == 1:
            self.query_tokens, self.qformer = stock.query_tokens, stock.qformer
        for name, weight in self.named_parameters():
            weight.requires_grad = bool(_TRAINED[stage].fullmatch(name)) and not _TEXT_LAYERS.fullmatch(name)

    def forward(
        self, features: Tensor, counts: list[int], ids: Tensor, mask: Tensor, labels: Tensor, placeholder: int
    ) -> Tensor:
        """Each row's loss. A decoder-only model's rows hold the answer too, and end together."""
        vectors = image_vectors(self, features) if self.stage == 1 else self.language_projection(features)
        language = self.language_model
        inputs = {"inputs_embeds": interleave(language, ids, placeholder, vectors, counts), "attention_mask": mask}
        if language.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = language.prepare_decoder_input_ids_from_labels(labels)
        else:
            inputs |= {"position_ids": (mask.cumsum(1) - 1).clamp(min=0), "logits_to_keep": labels.shape[1]}
        return answer_loss(language(**inputs, use_cache=False).logits, labels)


class MmiclRecipe(Recipe):
    """Rows have `ids`, `answer` and `pictures`. The frozen image layers run in `collate`, outside DeepSpeed."""

    def __init__(self, model: str, stage: int, placeholder: int, features: str, matcher: ModelSpec) -> None:
        self.model, self.stage, self.placeholder, self.matcher = model, stage, placeholder, matcher
        self.features = features  # a folder for the frozen layers' outputs
        self._identity = {"--model": hub.version(model), "--stage": stage}

    @property
    def identity(self) -> dict[str, Any]:
        return self._identity

    @property
    def learning_rates(self) -> Mapping[Tuning, float]:
        return {"full": 1e-4} if self.stage == 1 else {"full": 1e-5, "lora": 1e-4}

    def build(self, dtype: torch.dtype) -> nn.Module:
        checkpoint = Checkpoint(self.model)
        frozen = load_weights(checkpoint, checkpoint.base, dtype).eval().requires_grad_(False)
        self._tuned = Tuned(frozen, self.stage)
        frozen.language_model, frozen.language_projection = None, nn.Identity()
        if self.stage == 1:
            frozen.qformer = frozen.query_tokens = None
        self._frozen, self._dtype = frozen, dtype
        self._store: FeatureStore | None = None
        return self._tuned

    def adapt(self, model: nn.Module, tuning: Tuning, lora_rank: int) -> nn.Module:
        from peft import LoraConfig, inject_adapter_in_model

        config = LoraConfig(r=lora_rank, lora_alpha=_LORA_SCALE * lora_rank, target_modules=_QUERY_AND_VALUE)
        inject_adapter_in_model(config, model)
        model.language_projection.requires_grad_(True)
        return model

    def length(self, row: Row) -> int:
        return len(row["ids"]) + len(row["answer"])

    def collate(self, rows: Sequence[Row]) -> dict[str, Any]:
        if self._tuned.language_model.config.is_encoder_decoder:
            side, inputs = "right", [row["ids"] for row in rows]
        else:
            side, inputs = "left", [row["ids"] + row["answer"][:-1] for row in rows]
        ids, mask = pad(inputs, side)
        labels, _ = pad([row["answer"] for row in rows], side, value=IGNORED)
        try:
            features = self._features()([picture for row in rows for picture in cell_pictures(row["pictures"])])
        except ColaError as error:
            raise ColaError(f"{error} Restore the image and run the same command to resume.") from error
        counts = [len(row["pictures"]) for row in rows]
        return {"features": features, "counts": counts, "ids": ids, "mask": mask, "labels": labels}

    def loss(self, model: nn.Module, batch: dict[str, Any]) -> Tensor:
        return model(**batch, placeholder=self.placeholder)

    def export(self, model: nn.Module, folder: Path) -> None:
        trained = {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}
        Checkpoint(self.model).save(folder, trained, _LORA_SCALE if any(".lora_" in name for name in trained) else None)
        panel = Config(experts={"MMICL": ModelSpec(kind="mmicl", model=".")}, method="direct", matcher=self.matcher)
        (folder / PANEL).write_text(config_yaml(panel))

    def _features(self) -> FeatureStore:
        """Made at the first batch, when the engine has chosen the device."""
        if self._store is None:
            device = self._tuned.language_projection.weight.device
            frozen = pack_linears(self._frozen.to(device))

            def encode(pixels: Tensor) -> Tensor:
                states = vision_states(frozen, pixels)
                return states if self.stage == 1 else image_vectors(frozen, states)

            version = hashlib.sha256(repr((self.identity, self._dtype)).encode()).hexdigest()[:16]
            self._store = FeatureStore(f"{self.features}/{version}", preprocessor(frozen.config), encode, device)
        return self._store
