"""Reading a released OFA folder: `config.json`, `vocab.json`, `merges.txt` and `pytorch_model.bin`."""

import pickle
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from tokenizers.models import BPE
from transformers import RobertaTokenizer
from transformers.utils import cached_file

from colavision.errors import SetupError
from colavision.experts.ofa.model import OfaModel
from colavision.experts.ofa.settings import OfaSettings
from colavision.experts.ofa.trunk import fold_norms


class OfaLoader:
    """For `load_part`. Gives the model, in fp32 on the CPU, and its tokenizer."""

    @staticmethod
    def from_pretrained(source: str, revision: str | None = None) -> tuple[OfaModel, Any]:
        def fetch(name: str) -> str:
            if not (file := cached_file(source, name, revision=revision)):
                raise OSError(f"it has no {name}.")
            return file

        settings = read_settings(fetch("config.json"))
        # BART's byte-level BPE. OFA's `<code_N>` and `<bin_N>` tokens follow it, and stand for pixels and boxes.
        vocab, merges = BPE.read_file(fetch("vocab.json"), fetch("merges.txt"))
        tokenizer = RobertaTokenizer(vocab=vocab, merges=merges, split_special_tokens=True)
        return read_weights(settings, fetch("pytorch_model.bin")), tokenizer


def read_settings(file: str | Path) -> OfaSettings:
    try:
        return OfaSettings.model_validate_json(Path(file).read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
        raise SetupError(f"{file} is not the config of an OFA-Sys/ofa-* model ({cause}).") from None


def read_weights(settings: OfaSettings, file: str | Path) -> OfaModel:
    with torch.device("meta"):
        model = OfaModel(settings)
    try:
        tensors = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise SetupError(f"{file} is damaged, or holds more than tensors. Download it again.") from error
    try:
        report = model.load_state_dict(tensors, strict=False, assign=True)
    except RuntimeError as error:
        raise SetupError(f"{file} does not fit its config.json: {str(error).splitlines()[1].strip()}") from error
    for keys, fault in ((report.missing_keys, "lacks {} tensors"), (report.unexpected_keys, "has {} unknown tensors")):
        if keys:
            raise SetupError(
                f"{file} {fault.format(len(keys))}, such as {keys[0]}. "
                "Use an OFA-Sys/ofa-* checkpoint for transformers, not one for fairseq."
            )
    model.tie_embeddings()
    fold_norms(model.float().eval().encoder.embed_images)
    return model.requires_grad_(False)
