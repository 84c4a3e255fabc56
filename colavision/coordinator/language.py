"""A transformers language model, encoder-decoder or decoder-only, as the coordinator."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from colavision.config import ModelSpec
from colavision.coordinator.prompts import with_shots
from colavision.errors import ColaError
from colavision.models.base import Model
from colavision.models.decoding import generate, in_length_order, pad, score_continuations
from colavision.models.loading import adapter_base, batch_tokens, load_for_inference, load_part
from colavision.models.text import as_text
from colavision.records import Query, Reply

# T5 has no hard limit. FLAN-T5 was tuned on inputs of this length, although its tokenizer says 512.
_T5_TOKENS = 2048


def encode_prompt(tokenizer: Any, text: str, is_encoder_decoder: bool) -> list[int]:
    return tokenizer(as_text(tokenizer, text)).input_ids


def encode_answer(tokenizer: Any, text: str, is_encoder_decoder: bool) -> list[int]:
    """A decoder-only model continues the prompt's "A:", so its answer starts with a space."""
    spaced = text if is_encoder_decoder or _adds_space(tokenizer) else f" {text}"
    return [*tokenizer(as_text(tokenizer, spaced), add_special_tokens=False).input_ids, tokenizer.eos_token_id]


def _adds_space(tokenizer: Any) -> bool:
    return tokenizer.tokenize("a")[0].startswith("▁")


def load_config(name: str) -> Any:
    return load_part(AutoConfig, adapter_base(name) or name)


def model_class(config: Any) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


class LanguageModel(Model):
    def __init__(self, spec: ModelSpec, max_prompt_tokens: int | None = None) -> None:
        super().__init__(spec)
        config = load_config(spec.model)
        self.model = load_for_inference(model_class(config), spec)
        self.tokenizer = load_part(AutoTokenizer, spec.model)
        self.seq2seq, self._tokens = config.is_encoder_decoder, batch_tokens(self.model, on_cpu=2048)
        positions = getattr(config, "max_position_embeddings", None)
        self.limit = max_prompt_tokens or (positions - spec.answer_tokens if positions else _T5_TOKENS)
        self.stops = [self.tokenizer.eos_token_id]
        if not self.seq2seq:  # it would go on to invent the next example
            self.stops += [self.tokenizer(end, add_special_tokens=False).input_ids[-1] for end in ("\n", "\n\n")]

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        def run(batch: list[tuple[Query, list[int]]]) -> list[Reply]:
            ids, mask = pad([ids for _, ids in batch], "right" if self.seq2seq else "left", self.model.device)
            asked, tokens = [query for query, _ in batch], self.spec.answer_tokens
            inputs = {"input_ids": ids, "attention_mask": mask, "eos_token_id": self.stops}
            replies = generate(self.model, self.tokenizer, self.spec, asked, tokens, **inputs)
            return [reply._replace(text=reply.text.partition("\n")[0].strip()) for reply in replies]

        return self._batched(queries, run)

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        def run(batch: list[tuple[Query, list[int]]]) -> list[Reply]:
            embed = self.model.get_input_embeddings()
            prompts = [embed(torch.tensor(ids, device=self.model.device)) for _, ids in batch]
            end = None if self.seq2seq else -1  # an untuned decoder-only model ends its line in many ways
            choices = [[encode_answer(self.tokenizer, c, self.seq2seq)[:end] for c in q.choices] for q, _ in batch]
            return score_continuations(self.model, prompts, choices)

        return self._batched(queries, run)

    def prompt_ids(self, query: Query) -> list[int]:
        for dropped in range(len(query.shots) + 1):
            ids = encode_prompt(self.tokenizer, with_shots(query.text, query.shots[dropped:]), self.seq2seq)
            if len(ids) <= self.limit:
                return ids
        raise ColaError(f"The prompt has {len(ids)} tokens without exemplars, and the coordinator reads {self.limit}.")

    def _batched(self, queries: Sequence[Query], run: Any) -> list[Reply]:
        rows = [(query, self.prompt_ids(query)) for query in queries]
        return in_length_order(rows, lambda row: len(row[1]), run, self._tokens)
