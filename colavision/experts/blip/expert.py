"""BLIP: one checkpoint answers and another captions. Each loads when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, BlipForConditionalGeneration, BlipForQuestionAnswering, BlipImageProcessorPil

from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.experts.blip import network
from colavision.models.base import Model
from colavision.models.decoding import TokenPicker, in_length_order, pad, sum_scores, to_reply
from colavision.models.features import FeatureCache
from colavision.models.loading import load_for_inference, load_part
from colavision.models.text import as_text
from colavision.records import Query, Reply


class Checkpoint:
    """One BLIP model with its tokenizer and its memory of pictures."""

    def __init__(self, loader: Any, spec: ModelSpec, name: str) -> None:
        self.spec = spec
        self.model = load_for_inference(loader, spec, name)
        self.tokenizer = load_part(AutoTokenizer, name)
        self.start, self.stop = self.model.config.text_config.bos_token_id, self.model.config.text_config.sep_token_id
        processor = load_part(BlipImageProcessorPil, name)
        self.features = FeatureCache(
            lambda image: processor(image, return_tensors="pt").pixel_values, self._see, self.model.device, capacity=128
        )

    def _see(self, pixels: list[Tensor]) -> list[Tensor]:
        return list(network.see(self.model.vision_model, torch.cat(pixels).to(self.model.device, self.model.dtype)))

    def encode(self, text: str) -> list[int]:
        ids = self.tokenizer(as_text(self.tokenizer, text)).input_ids
        if len(ids) > (limit := self.model.config.text_config.max_position_embeddings):
            raise ColaError(f"The text has {len(ids)} tokens, and BLIP reads at most {limit}. Shorten it.")
        return ids

    def write(
        self, queries: Sequence[Query], prompt: str, states: Tensor, mask: Tensor | None, max_tokens: int
    ) -> list[Reply]:
        start, picker = [self.start, *self.encode(prompt)[1:-1]], TokenPicker(self.spec, queries)
        written = network.write(self.model.text_decoder, start, self.stop, states, mask, picker, max_tokens)
        return [to_reply(self.tokenizer, tokens, logprobs, [self.stop]) for tokens, logprobs in written]


class Blip(Model):
    def __init__(self, spec: ModelSpec, caption_prompt: str = "a photography of") -> None:
        super().__init__(spec)
        if spec.beams > 1:
            raise SetupError("BLIP decodes greedily or by top_k. Set beams=1.")
        self.caption_prompt = caption_prompt
        self._last_read: dict[tuple, Tensor] = {}

    @cached_property
    def captioner(self) -> Checkpoint:
        if not self.spec.caption_model:
            raise SetupError("BLIP needs a `caption_model` to caption, such as Salesforce/blip-image-captioning-large.")
        return Checkpoint(BlipForConditionalGeneration, self.spec, self.spec.caption_model)

    @cached_property
    def answerer(self) -> Checkpoint:
        return Checkpoint(BlipForQuestionAnswering, self.spec, self.spec.model)

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        def run(batch: list[Query]) -> list[Reply]:
            states = torch.stack(self.captioner.features([query.pictures[0] for query in batch]))
            return self.captioner.write(batch, self.caption_prompt, states, None, self.spec.caption_tokens)

        return in_length_order(queries, lambda _: 1, run, self.spec.batch_size)

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        states, mask = pad(self._read(queries))
        return self.answerer.write(queries, "", states, network.padding_mask(mask), self.spec.answer_tokens)

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        blip, device = self.answerer, self.answerer.model.device
        decoder = blip.model.text_decoder
        states, mask = pad(self._read(queries))
        owners = torch.tensor([row for row, query in enumerate(queries) for _ in query.choices], device=device)
        rows = [[blip.start, *blip.encode(choice)[1:]] for query in queries for choice in query.choices]
        ids, real = pad(rows, device=device)
        memory, inputs = network.remember(decoder.bert, states, owners), ids[:, :-1]
        output = network.read(
            decoder.bert, inputs, network.causal_mask(inputs), memory, network.padding_mask(mask[owners])
        )
        return sum_scores(decoder.cls(output), ids[:, 1:], real[:, 1:], [len(query.choices) for query in queries])

    def _read(self, queries: Sequence[Query]) -> list[Tensor]:
        """Each question's states given its picture. Those of the last call are kept, as `score` follows `answer`."""
        keys = [(query.pictures[0].digest or query.pictures[0], query.text) for query in queries]
        known = {key: self._last_read[key] for key in keys if key in self._last_read}
        if new := {key: query for key, query in zip(keys, queries, strict=True) if key not in known}:
            blip, encoder = self.answerer, self.answerer.model.text_encoder
            ids, mask = pad([blip.encode(query.text) for query in new.values()], device=blip.model.device)
            pictures = list(dict.fromkeys(query.pictures[0] for query in new.values()))
            owners = ids.new_tensor([pictures.index(query.pictures[0]) for query in new.values()])
            memory = network.remember(encoder, torch.stack(blip.features(pictures)), owners)
            states = network.read(encoder, ids, network.padding_mask(mask), memory)
            known |= {key: row[:length] for key, row, length in zip(new, states, mask.sum(1).tolist(), strict=True)}
        self._last_read = known
        return [known[key] for key in keys]
