"""Captions, answers and choice scores from a chat model."""

from collections.abc import Callable, Sequence
from typing import Any

from transformers import AutoModelForImageTextToText

from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.experts.chat.prefixes import PrefixCache
from colavision.experts.chat.prompts import Prompt, Prompter, Turn
from colavision.experts.processors import StillsProcessor
from colavision.models import wording
from colavision.models.base import Model
from colavision.models.decoding import generate, in_length_order, pad, sum_scores
from colavision.models.interleaving import REFERENCE, declare, refer
from colavision.models.loading import load_for_inference, load_part
from colavision.records import Query, Reply

_BATCH_TOKENS = 8192

Phrasing = Callable[[Query], str]


class ChatExpert(Model):
    def __init__(self, spec: ModelSpec, tiling: bool = False, processor: dict[str, Any] | None = None) -> None:
        """`processor` holds arguments for the model's image processor, such as its `size`."""
        super().__init__(spec)
        self.model = load_for_inference(AutoModelForImageTextToText, spec)
        if not self.model._supports_mm_encoder_outputs():
            raise SetupError(f"{spec.model} cannot take encoded images, so it cannot be a `chat` expert.")
        loaded = load_part(StillsProcessor, spec.model, backend="pil")
        switches = [name for name in ("do_image_splitting", "crop_to_patches") if hasattr(loaded.image_processor, name)]
        self.prompter = Prompter(self.model, loaded, dict.fromkeys(switches, tiling) | (processor or {}))
        self.prefixes = PrefixCache(self.prompter)
        self.tokenizer = loaded.tokenizer

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        return self._generate(queries, lambda query: query.text or wording.CAPTION_REQUEST, self.spec.caption_tokens)

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        replies = self._generate(queries, lambda query: wording.short_answer(query.text), self.spec.answer_tokens)
        return [reply._replace(text=reply.text.removesuffix(".")) for reply in replies]

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        prompts = self.prompts(queries, lambda query: wording.listed(query.text, query.choices), 16)
        return self.likelihoods(prompts, [[f" {c[:1].upper()}{c[1:]}." for c in query.choices] for query in queries])

    def likelihoods(self, prompts: Sequence[Prompt], endings: Sequence[Sequence[str]]) -> list[Reply]:
        """The log-probability of each ending after its prompt."""
        rows = []
        for prompt, texts in zip(prompts, endings, strict=True):
            options = self.tokenizer(list(texts), add_special_tokens=False).input_ids
            cuts = prompt.cuts if max(map(len, options)) == 1 else (*prompt.cuts, len(prompt.ids) - 1)
            rows.append([(Prompt(prompt.ids + tuple(ids[:-1]), prompt.pictures, cuts), ids) for ids in options])

        def run(batch: list[list[tuple[Prompt, list[int]]]]) -> list[Reply]:
            pairs = [pair for options in batch for pair in options]
            distinct = {prompt: None for prompt, _ in pairs}  # one pass scores every one-token ending
            targets, mask = pad([ids for _, ids in pairs], "left", self.model.device)
            logits = self.model(**self.prefixes.inputs(list(distinct)), logits_to_keep=targets.shape[1]).logits
            order = {prompt: row for row, prompt in enumerate(distinct)}
            return sum_scores(logits[[order[prompt] for prompt, _ in pairs]], targets, mask, list(map(len, batch)))

        return in_length_order(rows, lambda options: sum(len(p.ids) for p in dict(options)), run, _BATCH_TOKENS)

    def _generate(self, queries: Sequence[Query], phrase: Phrasing, max_tokens: int) -> list[Reply]:
        def run(batch: list[tuple[Query, Prompt]]) -> list[Reply]:
            inputs = self.prefixes.inputs([prompt for _, prompt in batch], whole_ids=True)
            return generate(self.model, self.tokenizer, self.spec, [query for query, _ in batch], max_tokens, **inputs)

        rows = list(zip(queries, self.prompts(queries, phrase, max_tokens), strict=True))
        return in_length_order(rows, lambda row: len(row[1].ids), run, _BATCH_TOKENS)

    def prompts(self, queries: Sequence[Query], phrase: Phrasing, room: int, opening: str = "") -> list[Prompt]:
        self.prompter.sights([picture for query in queries for picture in query.pictures])  # in one batch
        return [self._fitting(query, phrase, room, opening) for query in queries]

    def _fitting(self, query: Query, phrase: Phrasing, room: int, opening: str) -> Prompt:
        limit = self.model.config.get_text_config().max_position_embeddings - room
        for dropped in range(len(query.shots) + 1):
            prompt = self.prompter.build(_dialogue(query, query.shots[dropped:], phrase), opening)
            if len(prompt.ids) <= limit:
                return prompt
        raise ColaError(f"The question and its images make {len(prompt.ids)} tokens, and the model reads {limit}.")


def _dialogue(query: Query, shots: Sequence[tuple[Query, str]], phrase: Phrasing) -> list[Turn]:
    turns: list[Turn] = []
    for asked, answer in (*shots, (query, None)):
        text = phrase(asked)
        # Each turn numbers its own pictures, as its question does. A lone picture needs no declaration.
        several = len(asked.pictures) > 1 or REFERENCE.search(text)
        turns.append(("user", declare(text, asked.pictures) if several else [*asked.pictures, text]))
        if answer is not None:
            turns.append(("assistant", [refer(answer, len(asked.pictures))]))
    return turns
