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
from colavision.models.decoding import TokenPicker, few_at_a_time, in_length_order, pad, sum_scores, to_reply
from colavision.models.features import FeatureCache
from colavision.models.loading import load_for_inference, load_part
from colavision.models.text import as_text
from colavision.records import Picture, Query, Reply

_BLANK = Picture("a grey picture", b"P6 1 1 255\n\x80\x80\x80", digest="grey")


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
    def __init__(self, spec: ModelSpec, caption_prompt: str = "a photography of", prior_weight: float = 0.8) -> None:
        """A choice's score is its log-likelihood, less `prior_weight` times its log-likelihood for a blank picture."""
        super().__init__(spec)
        if spec.beams > 1:
            raise SetupError("BLIP decodes greedily or by top_k. Set beams=1.")
        self.caption_prompt, self.prior_weight = caption_prompt, prior_weight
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
        if not self.prior_weight:
            return self._likelihoods(queries)
        blind = self._likelihoods([query._replace(pictures=(_BLANK,)) for query in queries])
        seeing = self._likelihoods(queries)
        return [
            Reply(scores=tuple(a - self.prior_weight * b for a, b in zip(one.scores, other.scores, strict=True)))
            for one, other in zip(seeing, blind, strict=True)
        ]

    def _likelihoods(self, queries: Sequence[Query]) -> list[Reply]:
        blip, decoder, device = self.answerer, self.answerer.model.text_decoder, self.answerer.model.device
        read = self._read(queries)

        def score(rows: list[int], choices: list[Sequence[str]]) -> list[Reply]:
            states, mask = pad([read[row] for row in rows])
            owners = torch.tensor([at for at, some in enumerate(choices) for _ in some], device=device)
            ids, real = pad([[blip.start, *blip.encode(text)[1:]] for some in choices for text in some], device=device)
            memory, visible = network.remember(decoder.bert, states, owners), network.padding_mask(mask[owners])
            output = network.read(decoder.bert, ids[:, :-1], network.causal_mask(ids[:, :-1]), memory, visible)
            return sum_scores(decoder.cls(output), ids[:, 1:], real[:, 1:], list(map(len, choices)))

        return few_at_a_time([query.choices for query in queries], score)

    def _read(self, queries: Sequence[Query]) -> list[Tensor]:
        """Each question's states given its picture. Those of the last call are kept, as `answer` follows `score`."""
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
