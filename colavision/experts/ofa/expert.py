"""OFA as an expert."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.experts.ofa import prompts
from colavision.experts.ofa.checkpoint import OfaLoader
from colavision.experts.ofa.model import Memory
from colavision.experts.ofa.search import Search
from colavision.experts.ofa.settings import BOS, EOS
from colavision.experts.ofa.trunk import STRIDE
from colavision.models import hub
from colavision.models.base import Model
from colavision.models.decoding import generate, in_length_order, pad, sum_scores
from colavision.models.features import FeatureCache
from colavision.models.loading import load_part, memory_bytes, pick_device, pick_dtype, uses_int8
from colavision.models.packing import pack_linears
from colavision.models.sizing import refuse_oversized
from colavision.records import Query, Reply

# Encoder tokens in one pass. At large size in fp32, the decoder's keys and values take 0.1 MB for each.
_TOKENS = {"cpu": 8_000, "cuda": 32_000}


class Ofa(Model):
    def __init__(self, spec: ModelSpec, resolution: int = 480) -> None:
        super().__init__(spec)
        self.device = pick_device(spec)
        self.dtype = pick_dtype(spec.precision, self.device)
        refuse_oversized(spec, memory_bytes(self.device))
        hub.download(spec.model)
        model, self.tokenizer = load_part(OfaLoader, spec.model)
        largest = STRIDE * model.settings.image_bucket_size
        if not isinstance(resolution, int) or not STRIDE <= resolution <= largest:
            raise SetupError(f"OFA's resolution is {resolution!r}. Set it to {STRIDE} to {largest} pixels.")
        self.resolution, self.max_length = resolution, model.settings.max_position_embeddings
        model = model.to(self.device, self.dtype, memory_format=torch.channels_last)
        self.model = pack_linears(model, uses_int8(spec, self.device))
        self.search = Search(model.decoder, len(self.tokenizer))
        self.features = FeatureCache(self._pixels, self._see, self.device, capacity=64)

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        texts = [prompts.CAPTION] * len(queries)
        return self._run(queries, texts, partial(self._generate, self.spec.caption_tokens))

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        texts = [prompts.question_prompt(query.text) for query in queries]
        return self._run(queries, texts, partial(self._generate, self.spec.answer_tokens))

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        return self._run(queries, [prompts.question_prompt(query.text) for query in queries], self._score)

    def _pixels(self, image: Image.Image) -> Tensor:
        square = image.resize((self.resolution, self.resolution), Image.Resampling.BICUBIC)
        return torch.from_numpy(np.array(square)).permute(2, 0, 1) / 127.5 - 1

    def _see(self, pixels: list[Tensor]) -> list[Tensor]:
        return list(self.model.encoder.see(torch.stack(pixels).to(self.device, self.dtype)))

    def _ids(self, text: str) -> list[int]:
        """Between BOS and EOS."""
        ids = self.tokenizer(text).input_ids
        if len(ids) > self.max_length:
            raise ColaError(f"The text has {len(ids):,} tokens, and OFA reads {self.max_length:,}. Shorten it.")
        return ids

    def _run(
        self, queries: Sequence[Query], texts: list[str], decode: Callable[[Sequence[Query], Memory], list[Reply]]
    ) -> list[Reply]:
        def run(rows: list[tuple[Query, list[int], Tensor]]) -> list[Reply]:
            batch, ids, images = zip(*rows, strict=True)
            return decode(batch, self.model.read(ids, images))

        ids = [self._ids(text) for text in texts]
        images = self.features([query.pictures[0] for query in queries])
        rows = list(zip(queries, ids, images, strict=True))
        return in_length_order(rows, lambda row: len(row[1]) + row[2].shape[:2].numel(), run, _TOKENS[self.device.type])

    def _generate(self, max_tokens: int, queries: Sequence[Query], memory: Memory) -> list[Reply]:
        start = torch.full((len(queries), 1), BOS, device=self.device)
        # Beams ban repeated trigrams, as on OFA's model cards.
        ban = {"no_repeat_ngram_size": 3} if self.spec.beams > 1 and not self.spec.top_k else {}
        max_tokens = min(max_tokens, self.max_length)
        return generate(
            self.search, self.tokenizer, self.spec, queries, max_tokens, input_ids=start, memory=memory, **ban
        )

    def _score(self, queries: Sequence[Query], memory: Memory) -> list[Reply]:
        counts = [len(query.choices) for query in queries]
        most = max(counts)  # the decoder takes the same number of rows for each question
        choices = [choice for query in queries for choice in (*query.choices, *[""] * most)[:most]]
        ids, mask = pad([self._ids(prompts.answer_text(choice)) for choice in choices], device=self.device, value=EOS)
        replies = sum_scores(self.search(ids[:, :-1], memory).logits, ids[:, 1:], mask[:, 1:], [most] * len(queries))
        return [Reply(scores=reply.scores[:count]) for reply, count in zip(replies, counts, strict=True)]
