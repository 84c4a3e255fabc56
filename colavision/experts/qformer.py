"""The vision path of BLIP-2 and InstructBLIP, as functions over the stock transformers models."""

from typing import Any

import torch
import transformers
from torch import Tensor

from colavision.errors import SetupError

_CLASSES = {"blip-2": "Blip2ForConditionalGeneration", "instructblip": "InstructBlipForConditionalGeneration"}


class QFormerLoader:
    """Loads either model. Give it to `load_weights` for training, or to `load_for_inference`."""

    @staticmethod
    def from_pretrained(source: str, revision: str | None = None, **options: Any) -> Any:
        config = options.pop("config", None) or transformers.AutoConfig.from_pretrained(source, revision=revision)
        if config.model_type not in _CLASSES:
            raise SetupError(f"{source} is a {config.model_type} model, not BLIP-2 or InstructBLIP. Check its `kind`.")
        loader = getattr(transformers, _CLASSES[config.model_type])
        loaded = loader.from_pretrained(source, revision=revision, config=config, **options)
        check_head(loaded[0] if isinstance(loaded, tuple) else loaded, source)
        return loaded


def check_head(model: Any, name: str) -> None:
    """transformers fills a missing FLAN-T5 head with the embeddings and reports nothing."""
    language = model.language_model
    own_head = not getattr(language.config, "scale_decoder_outputs", True)
    if own_head and language.lm_head.weight is language.get_input_embeddings().weight:
        raise SetupError(f"{name} has no language_model.lm_head.weight of its own. Get a complete checkpoint.")


def vision_states(model: Any, pixels: Tensor) -> Tensor:
    """[images, 3, size, size] to [images, patches + 1, vision width]. They do not depend on any text."""
    tower = model.vision_model
    return tower(pixel_values=pixels.to(tower.device, tower.dtype)).last_hidden_state


def image_vectors(
    model: Any, states: Tensor, text_ids: Tensor | None = None, text_mask: Tensor | None = None
) -> Tensor:
    """Vision states to [images, query tokens, language width].

    Only InstructBLIP's Q-Former reads text: one row of ids for each image, padded on the right.
    """
    queries = model.query_tokens.expand(len(states), -1, -1)
    text: dict[str, Tensor | None] = {"input_ids": text_ids} if model.config.model_type == "instructblip" else {}
    if text_ids is not None:
        text_mask = torch.ones_like(text_ids) if text_mask is None else text_mask
        text["attention_mask"] = torch.cat([text_mask.new_ones(queries.shape[:2]), text_mask], 1)
    output = model.qformer(query_embeds=queries, encoder_hidden_states=states, **text).last_hidden_state
    return model.language_projection(output[:, : queries.shape[1]].to(states.dtype))
