"""A new MMICL from a pretrained BLIP vision encoder and a pretrained language model."""

import math
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from colavision.errors import ColaError
from colavision.models.loading import load_part, load_weights

_HEAD_WIDTH = 64
_VISION_SHAPE = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "patch_size")


def assemble(
    folder: Path, vision: str, language: str, *, size: int, queries: int, layers: int, width: int, seed: int = 0
) -> None:
    """Save a stock BLIP-2 checkpoint whose Q-Former and projection are random, for Stage I to train."""
    torch.manual_seed(seed)
    tower, language_model = _vision_tower(vision, size), _language_model(language)
    qformer = transformers.Blip2QFormerConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=math.gcd(width, max(1, width // _HEAD_WIDTH)),
        cross_attention_frequency=1,
    )
    config = transformers.Blip2Config(
        vision_config=tower.config, qformer_config=qformer, text_config=language_model.config, num_query_tokens=queries
    )
    with torch.device("meta"):
        model = transformers.Blip2ForConditionalGeneration(config)
    model.vision_model, model.language_model = tower, language_model
    model.qformer = transformers.Blip2QFormerModel(config.qformer_config)
    model.query_tokens = nn.Parameter(torch.randn(1, queries, width) * 0.02)
    model.language_projection = nn.Linear(width, config.text_config.hidden_size)
    _match_word_scale(model)
    model.save_pretrained(folder)
    load_part(transformers.AutoTokenizer, language).save_pretrained(folder)


def _vision_tower(name: str, size: int) -> Any:
    config = load_part(transformers.AutoConfig, name)
    if config.model_type != "blip":
        raise ColaError(f"{name} is a {config.model_type} model. Give a BLIP, such as Salesforce/blip-vqa-base.")
    source = config.vision_config
    if size % source.patch_size:
        raise ColaError(f"The image size must be a multiple of {source.patch_size}, which {size} is not.")
    tensors = load_weights(
        getattr(transformers, config.architectures[0]), name, torch.float32
    ).vision_model.state_dict()
    positions = "embeddings.position_embedding"
    tensors[positions] = _resized(tensors[positions], size // source.patch_size)
    settings = {key: getattr(source, key) for key in (*_VISION_SHAPE, "hidden_act", "layer_norm_eps")}
    with torch.device("meta"):
        tower = transformers.Blip2VisionModel(transformers.Blip2VisionConfig(image_size=size, **settings))
    tower.load_state_dict(tensors, assign=True)
    return tower


def _resized(positions: Tensor, side: int) -> Tensor:
    """Position embeddings [1, 1 + patches, width] for a grid of `side` patches a side."""
    grid = positions[:, 1:].unflatten(1, (math.isqrt(positions.shape[1] - 1), -1)).permute(0, 3, 1, 2)
    grid = nn.functional.interpolate(grid, (side, side), mode="bicubic")
    return torch.cat([positions[:, :1], grid.flatten(2).transpose(1, 2)], 1)


def _language_model(name: str) -> Any:
    both = load_part(transformers.AutoConfig, name).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if both else transformers.AutoModelForCausalLM
    return load_weights(loader, name, torch.float32)


@torch.no_grad()
def _match_word_scale(model: Any) -> None:
    """Start image vectors as large as words. T5's are some 20 times a new layer's output, and would drown them."""
    words = model.language_model.get_input_embeddings().weight.std()
    projected = model.language_projection.weight.norm(dim=1).mean()
    model.qformer.encoder.layer[-1].output_query.LayerNorm.weight.fill_(words / projected)
    model.language_projection.bias.zero_()
