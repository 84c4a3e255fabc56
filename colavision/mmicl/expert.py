"""MMICL behind the common model interface."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from colavision.config import ModelSpec
from colavision.experts.qformer import image_vectors, vision_states
from colavision.mmicl.checkpoints import Checkpoint
from colavision.mmicl.model import interleave, preprocessor
from colavision.mmicl.prompts import as_asked, in_words, passages, shortenings
from colavision.mmicl.tokens import PROMPT_TOKENS, Prompt
from colavision.models.base import Model
from colavision.models.decoding import generate, in_length_order, pad, score_continuations
from colavision.models.features import FeatureCache
from colavision.models.loading import load_for_inference
from colavision.models.wording import CAPTION_REQUEST
from colavision.records import Query, Reply

REMEMBERED_PICTURES = 1024  # a picture's vectors take 256 KB at most


class _Row(NamedTuple):
    query: Query  # with the exemplars that fitted
    embeddings: Tensor  # [length, width]


class MmiclExpert(Model):
    def __init__(self, spec: ModelSpec, prompt_tokens: int = PROMPT_TOKENS) -> None:
        super().__init__(spec)
        checkpoint = Checkpoint(spec.model)
        self.tokens = checkpoint.tokens(prompt_tokens)
        self.model = load_for_inference(checkpoint, spec, checkpoint.base)
        self.language = self.model.language_model
        self.features = FeatureCache(
            preprocessor(self.model.config), self._encode, self.model.device, REMEMBERED_PICTURES
        )

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        queries = [query._replace(text=CAPTION_REQUEST) for query in queries]
        return self._run(queries, lambda rows: self._generate(rows, self.spec.caption_tokens))

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        return self._run(queries, lambda rows: self._generate(rows, self.spec.answer_tokens))

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        return self._run(queries, self._score)

    def _run(self, queries: Sequence[Query], run: Callable[[list[_Row]], list[Reply]]) -> list[Reply]:
        prompts = [self.tokens.fit(map(passages, shortenings(query))) for query in queries]
        found = iter(self.features([picture for prompt in prompts for picture in prompt.pictures]))
        rows = [
            _Row(
                query._replace(shots=query.shots[prompt.attempt :]),
                self._embed(prompt, [next(found) for _ in prompt.pictures]),
            )
            for query, prompt in zip(queries, prompts, strict=True)
        ]
        budget = 4096 if self.model.device.type == "cpu" else 16384
        return in_length_order(rows, lambda row: len(row.embeddings), run, budget)

    def _encode(self, pixels: list[Tensor]) -> list[Tensor]:
        # Copies, since a view would keep its whole batch alive in the cache.
        return [
            vectors.clone() for vectors in image_vectors(self.model, vision_states(self.model, torch.stack(pixels)))
        ]

    def _embed(self, prompt: Prompt, vectors: list[Tensor]) -> Tensor:
        ids = torch.tensor([prompt.ids], device=self.language.device)
        stacked = torch.stack(vectors) if vectors else torch.empty(0, 0, 0)
        return interleave(self.language, ids, self.tokens.placeholder, stacked, [len(vectors)])[0]

    def _generate(self, rows: list[_Row], max_tokens: int) -> list[Reply]:
        embeddings, mask = pad([row.embeddings for row in rows], "left" if self.tokens.decoder_only else "right")
        tokenizer, queries = self.tokens.tokenizer, [row.query for row in rows]
        inputs = {"inputs_embeds": embeddings, "attention_mask": mask, "eos_token_id": tokenizer.eos_token_id}
        replies = generate(self.language, tokenizer, self.spec, queries, max_tokens, **inputs)
        return [reply._replace(text=as_asked(reply.text, query)) for reply, query in zip(replies, queries, strict=True)]

    def _score(self, rows: list[_Row]) -> list[Reply]:
        choices = [[self.tokens.answer(in_words(choice, row.query)) for choice in row.query.choices] for row in rows]
        return score_continuations(self.language, [row.embeddings for row in rows], choices)
