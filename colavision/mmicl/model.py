"""MMICL is stock BLIP-2 or InstructBLIP, with each image's vectors written wherever the prompt has its place."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from PIL.Image import Image
from torch import Tensor

from colavision.errors import ColaError


def interleave(language_model: Any, ids: Tensor, placeholder: int, vectors: Tensor, counts: Sequence[int]) -> Tensor:
    """Ids [rows, length] to embeddings. `vectors` [images, queries, width] holds `counts[row]` images for each row."""
    places = ids == placeholder
    for row, (found, count) in enumerate(zip(places.sum(1).tolist(), counts, strict=True)):
        if found != count * vectors.shape[1]:
            raise ColaError(
                f"Row {row} has {found} placeholders, and its {count} images need {count * vectors.shape[1]}."
            )
    if sum(counts) != len(vectors):
        raise ColaError(f"The rows have places for {sum(counts)} images, but {len(vectors)} are given.")
    embeddings = language_model.get_input_embeddings()(ids.masked_fill(places, 0))  # [rows, length, width]
    return embeddings.masked_scatter(places[..., None].to(embeddings.device), vectors.to(embeddings))


def preprocessor(config: Any) -> Callable[[Image], Tensor]:
    """An image to [3, size, size]. Every BLIP, BLIP-2 and InstructBLIP vision encoder is normalised alike."""
    size = config.vision_config.image_size
    processor = transformers.BlipImageProcessorPil(size={"height": size, "width": size})
    return lambda image: torch.from_numpy(processor(image, input_data_format="channels_first").pixel_values[0])
