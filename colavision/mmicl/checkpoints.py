"""Loading an MMICL, and the folders that training writes: the name of a base model, and only the tensors trained."""

import json
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from colavision.errors import SetupError
from colavision.experts.qformer import QFormerLoader
from colavision.mmicl.tokens import Tokens
from colavision.models import hub
from colavision.models.loading import load_part

RECORD = "mmicl.json"
FORMAT = 1

_RELEASED = re.compile(r"BleachNick/MMICL-Instructblip-T5-(xx?l)(@.*)?", re.IGNORECASE)
_UNUSED = "qformer.embeddings.word_embeddings.weight"  # the authors resized it; the Q-Former is given no text


class Tuning(NamedTuple):
    file: Path
    lora_scale: float | None


class Checkpoint:
    """A stock checkpoint, and the tunings to apply to it in order. It is a loader for `load_weights`."""

    def __init__(self, name: str) -> None:
        self.base = name
        self.tunings: list[Tuning] = []
        file = Path(hub.locate(name)[0]) / RECORD
        if not file.is_file():
            return
        try:
            record = json.loads(file.read_bytes())
            if record["format"] != FORMAT:
                raise SetupError(
                    f"{name} has format {record['format']}, and this release reads format {FORMAT}. Upgrade ColaVision."
                )
            self.base = record["base"]
            self.tunings = [Tuning(file.with_name(step["file"]), step["lora_scale"]) for step in record["tunings"]]
        except (ValueError, KeyError, TypeError) as error:
            raise SetupError(f"{name}/{RECORD} is damaged. Copy the folder again.") from error
        if Path(self.base).is_absolute() and not Path(self.base).is_dir():
            raise SetupError(f"{name} was tuned from {self.base}, which is gone. Give its new place in {RECORD}.")

    def tokens(self, limit: int) -> Tokens:
        """The released checkpoints use the tokenizer of the InstructBLIP that they were tuned from."""
        released = _RELEASED.fullmatch(self.base)
        name = f"Salesforce/instructblip-flan-t5-{released[1].lower()}" if released else self.base
        config = load_part(transformers.AutoConfig, self.base)
        if not hasattr(config, "num_query_tokens"):
            raise SetupError(f"{self.base} is a {config.model_type} model, not BLIP-2, InstructBLIP or MMICL.")
        return Tokens(load_part(transformers.AutoTokenizer, name), config, limit)

    def from_pretrained(self, source: str, **options: Any) -> tuple[Any, dict[str, Any]]:
        model, report = QFormerLoader.from_pretrained(source, ignore_mismatched_sizes=True, **options)
        if misfits := sorted(key for key, *_ in report["mismatched_keys"] if key != _UNUSED):
            raise SetupError(f"{misfits[0]} in {self.base} does not have the shape that its config.json gives.")
        for tuning in self.tunings:
            try:
                _apply(model, load_file(tuning.file), tuning.lora_scale)
            except (OSError, SafetensorError, AttributeError, RuntimeError) as error:
                raise SetupError(f"{tuning.file} is damaged, or was not tuned from {self.base}: {error}") from error
        return model, report

    def save(self, folder: Path, trained: dict[str, Tensor], lora_scale: float | None) -> None:
        """Earlier tunings are copied, so that the folder needs nothing but the base model."""
        files = [folder / f"tuning-{number}.safetensors" for number in range(1, len(self.tunings) + 2)]
        for tuning, file in zip(self.tunings, files, strict=False):
            shutil.copyfile(tuning.file, file)
        save_file({name: tensor.contiguous() for name, tensor in trained.items()}, files[-1])
        scales = [*(tuning.lora_scale for tuning in self.tunings), lora_scale]
        tunings = [{"file": file.name, "lora_scale": scale} for file, scale in zip(files, scales, strict=True)]
        (folder / RECORD).write_text(json.dumps({"format": FORMAT, "base": self.base, "tunings": tunings}, indent=1))


@torch.no_grad()
def _apply(model: Any, tensors: dict[str, Tensor], lora_scale: float | None) -> None:
    for name, tensor in tensors.items():
        layer, lora, rest = name.partition(".lora_A")
        if lora:
            weight = model.get_parameter(f"{layer}.weight")
            change = lora_scale * tensors[f"{layer}.lora_B{rest}"].float() @ tensor.float()
            weight.copy_(weight.float() + change.to(weight.device))
        elif ".lora_B" not in name:
            model.get_parameter(name).copy_(tensor)
