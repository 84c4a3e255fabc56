"""From interleaved words and pictures to token ids, with each picture encoded once."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL.Image import Image

from colavision.errors import SetupError
from colavision.models.features import FeatureCache
from colavision.models.text import as_text
from colavision.records import Picture

Turn = tuple[str, Sequence[str | Picture]]  # a role and what it says


class Sight(NamedTuple):
    """One encoded picture."""

    ids: list[int]  # the tokens that stand for it
    features: Any  # the vision tower's projected output
    layout: dict[str, torch.Tensor]  # what the model still needs beside them, such as a patch grid


class Prompt(NamedTuple):
    ids: tuple[int, ...]
    pictures: tuple[tuple[int, Picture], ...]  # each with the position where it ends
    cuts: tuple[int, ...] = ()  # ends of the beginnings that other prompts are likely to share


class Prompter:
    def __init__(self, model: Any, processor: Any, image_options: dict[str, Any]) -> None:
        self.model, self.processor, self.tokenizer = model, processor, processor.tokenizer
        self._image_options = image_options
        if not processor.chat_template:
            raise SetupError(f"{model.name_or_path} has no chat template, so it cannot be a `chat` expert.")
        shown = self._render([("user", [Picture("")])])
        markers = (getattr(processor, name, None) for name in ("image_token", "boi_token"))
        self._marker = next(marker for marker in markers if marker and marker in shown)
        self.sights = FeatureCache(self._prepare, self._encode, model.device)

    def build(self, turns: Sequence[Turn], opening: str = "") -> Prompt:
        """The prompt for the assistant's next turn, which begins with `opening`."""
        text = self._render(turns) + opening
        has_start = bool(self.tokenizer.bos_token) and text.startswith(self.tokenizer.bos_token)
        marker = self.tokenizer.convert_tokens_to_ids(self._marker)
        pictures = [part for _, parts in turns for part in parts if isinstance(part, Picture)]
        sights = iter(self.sights(pictures))
        ids: list[int] = []
        ends = []
        for token in self.tokenizer(text, add_special_tokens=not has_start).input_ids:
            ids += next(sights).ids if token == marker else [token]
            if token == marker:
                ends.append(len(ids))
        last_turn = sum(isinstance(part, Picture) for part in turns[-1][1])
        shared = {*ends[: len(ends) - last_turn][-1:], *ends[-1:]}  # the exemplars, then the question's pictures
        return Prompt(tuple(ids), tuple(zip(ends, pictures, strict=True)), tuple(sorted(shared)))

    def image_inputs(self, pictures: Sequence[Picture], ids: torch.Tensor) -> dict[str, Any]:
        """What the model takes in place of pixels."""
        if not pictures:
            return {}
        sights = self.sights(pictures)
        first = sights[0].features
        fields = {"pooler_output": [part for sight in sights for part in sight.features.pooler_output]}
        if "deepstack_features" in first:
            layers = zip(*(sight.features.deepstack_features for sight in sights), strict=True)
            fields["deepstack_features"] = [[part for parts in layer for part in parts] for layer in layers]
        if isinstance(first.pooler_output, torch.Tensor):
            fields["pooler_output"] = torch.stack(fields["pooler_output"])
        inputs = {key: torch.cat([sight.layout[key] for sight in sights]) for key in sights[0].layout}
        for key in {"mm_token_type_ids", "token_type_ids"} & set(inspect.signature(self.model.forward).parameters):
            inputs[key] = (ids == self.model.config.image_token_id).long()
        return {"mm_encoder_outputs": {"image": type(first)(**fields)}, **inputs}

    def _render(self, turns: Sequence[Turn]) -> str:
        def content(part: str | Picture) -> dict[str, str]:
            return (
                {"type": "text", "text": as_text(self.tokenizer, part)} if isinstance(part, str) else {"type": "image"}
            )

        messages = [{"role": role, "content": [content(part) for part in parts]} for role, parts in turns]
        return self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    def _prepare(self, image: Image) -> Any:
        return self.processor(
            text=[self._marker], images=[[image]], add_special_tokens=False, return_tensors="pt", **self._image_options
        )

    def _encode(self, prepared: list[Any]) -> list[Sight]:
        """Pictures share a pass if they have one shape, and the model needs nothing but their pixels."""
        encoder = self.model.base_model.get_image_features
        wanted = [key for key in prepared[0] if key in inspect.signature(encoder).parameters]
        shapes = {tuple(inputs[key].shape for key in wanted) for inputs in prepared}
        if len(prepared) > 1 and (len(shapes) > 1 or not all(key.startswith("pixel") for key in wanted)):
            return [sight for inputs in prepared for sight in self._encode([inputs])]
        placed = [inputs.to(self.model.device, self.model.dtype) for inputs in prepared]
        tensors = {key: torch.cat([inputs[key] for inputs in placed]) for key in wanted}
        output = encoder(**tensors, return_dict=True)
        layout = {key: value for key, value in tensors.items() if not key.startswith("pixel")}
        kept = {key: output[key] for key in ("deepstack_features",) if key in output}
        each = len(output.pooler_output) // len(prepared)
        parts = [output.pooler_output[at * each : (at + 1) * each] for at in range(len(prepared))]
        return [
            Sight(inputs.input_ids[0].tolist(), type(output)(pooler_output=part, **kept), layout)
            for inputs, part in zip(prepared, parts, strict=True)
        ]
