"""Shrunk, randomly weighted copies of released models, which run the real code path in milliseconds."""

import copy
from pathlib import Path
from typing import Any

import torch
import transformers

from colavision.models.processors import StillsProcessor

_SIZES = {
    **dict.fromkeys(("hidden_size", "encoder_hidden_size", "d_model", "image_text_hidden_size", "projection_size"), 32),
    **dict.fromkeys(("intermediate_size", "d_ff"), 64),
    **dict.fromkeys(("num_hidden_layers", "num_layers", "num_decoder_layers"), 2),
    **dict.fromkeys(("num_attention_heads", "num_heads", "num_key_value_heads"), 2),
    **dict.fromkeys(("head_dim", "d_kv"), 16),
    "initializer_range": 0.2,  # large enough for the output to depend on the input
}


def build_random(name: str, revision: str | None, folder: Path, shrink: bool = True) -> None:
    config = transformers.AutoConfig.from_pretrained(name, revision=revision)
    if shrink:
        _shrink(config)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = getattr(transformers, config.architectures[0].replace("ForMaskedLM", "Model"))(config).float()
        if config.model_type == "t5":  # FLAN-T5's head is its own tensor, which building from a config loses
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) * 0.2)
    if model.can_generate():
        try:
            model.generation_config = transformers.GenerationConfig.from_pretrained(name, revision=revision)
        except OSError:
            model.generation_config = copy.deepcopy(model.generation_config)
    model.save_pretrained(folder)
    StillsProcessor.from_pretrained(name, revision=revision).save_pretrained(folder)


def _shrink(config: Any) -> None:
    for key in vars(config).keys() & _SIZES.keys():
        setattr(config, key, _SIZES[key])
    for part in config.sub_configs:
        _shrink(getattr(config, part))
