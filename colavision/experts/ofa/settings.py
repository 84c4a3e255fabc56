"""The part of a released `config.json` that decides the arithmetic."""

from typing import Literal

from pydantic import BaseModel

BOS, PAD, EOS = 0, 1, 2


class OfaSettings(BaseModel):
    model_type: Literal["ofa"]
    vocab_size: int
    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_attention_heads: int
    decoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_ffn_dim: int
    resnet_type: Literal["resnet50", "resnet101", "resnet152"]
    max_position_embeddings: int = 1024
    token_bucket_size: int = 256
    image_bucket_size: int = 42
    attn_scale_factor: float = 2.0

    # Other values would load the same tensors and then give wrong answers.
    activation_function: Literal["gelu"] = "gelu"
    encoder_normalize_before: Literal[True] = True
    decoder_normalize_before: Literal[True] = True
    entangle_position_embedding: Literal[False] = False
    scale_embedding: Literal[False] = False
    share_decoder_input_output_embed: Literal[True] = True
