"""Captions, answers and choice scores from a chat model."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from transformers import AutoModelForImageTextToText

from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.experts.chat.forms import FORMS, question_in, with_shots_in
from colavision.experts.chat.prefixes import PrefixCache
from colavision.experts.chat.prompts import Prompt, Prompter, Turn
from colavision.models import wording
from colavision.models.base import Model
from colavision.models.decoding import generate, in_length_order, pad, sum_scores
from colavision.models.interleaving import REFERENCE, declare, refer
from colavision.models.loading import batch_tokens, load_for_inference, load_part
from colavision.models.processors import StillsProcessor
from colavision.models.text import as_text
from colavision.records import Query, Reply

_CHOICE_TOKENS = 64  # room left for a choice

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
        options = dict.fromkeys(switches, tiling)
        if not (tiling or processor) and hasattr(loaded.image_processor, "max_image_size"):
            options["do_resize"] = False  # SmolVLM would enlarge a picture for tiling, only to shrink it to one tile
        self.prompter = Prompter(self.model, loaded, options | (processor or {}))
        self.prefixes = PrefixCache(self.prompter)
        self.tokenizer, self._tokens = loaded.tokenizer, batch_tokens(self.model, on_cpu=8192)

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        return self._generate(queries, lambda query: query.text or wording.CAPTION_REQUEST, self.spec.caption_tokens)

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        replies = self._generate(queries, lambda query: wording.short_answer(query.text), self.spec.answer_tokens)
        return [reply._replace(text=reply.text.removesuffix(".")) for reply in replies]

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        """The mean over the forms that suit each question, since each form has its own bias."""
        scores: list[list[tuple[float, ...]]] = [[] for _ in queries]
        for form in FORMS:
            if rows := [row for row, query in enumerate(queries) if form.suits(query.choices)]:
                asked = [with_shots_in(form, queries[row]) for row in rows]
                prompts = self.prompts(asked, partial(question_in, form), _CHOICE_TOKENS, form.opening)
                endings = [[f" {refer(text, len(query.pictures))}" for text in form.answers(query)] for query in asked]
                for row, reply in zip(rows, self.likelihoods(prompts, endings), strict=True):
                    scores[row].append(reply.scores)
        return [Reply(scores=tuple(map(fmean, zip(*each, strict=True)))) for each in scores]

    def likelihoods(self, prompts: Sequence[Prompt], endings: Sequence[Sequence[str]]) -> list[Reply]:
        """The log-probability of each ending after its prompt."""
        targets: defaultdict[Prompt, list[tuple[int, ...]]] = defaultdict(list)  # one pass scores all one-token endings
        rows = []
        for prompt, texts in zip(prompts, endings, strict=True):
            texts = [as_text(self.tokenizer, text) for text in texts]
            options = list(map(tuple, self.tokenizer(texts, add_special_tokens=False).input_ids))
            cuts = prompt.cuts if max(map(len, options)) == 1 else (*prompt.cuts, len(prompt.ids) - 1)
            rows.append([(Prompt(prompt.ids + ids[:-1], prompt.pictures, cuts), ids) for ids in options])
            for whole, ids in rows[-1]:
                targets[whole].append(ids)

        def run(batch: list[Prompt]) -> list[Reply]:
            ids, mask = pad([ids for prompt in batch for ids in targets[prompt]], "left", self.model.device)
            logits = self.model(**self.prefixes.inputs(batch), logits_to_keep=ids.shape[1]).logits
            owners = [row for row, prompt in enumerate(batch) for _ in targets[prompt]]
            return sum_scores(logits[owners], ids, mask, [len(targets[prompt]) for prompt in batch])

        scored = zip(targets, in_length_order(list(targets), lambda p: len(p.ids), run, self._tokens), strict=True)
        scores = {prompt: dict(zip(targets[prompt], reply.scores, strict=True)) for prompt, reply in scored}
        return [Reply(scores=tuple(scores[prompt][ids] for prompt, ids in row)) for row in rows]

    def _generate(self, queries: Sequence[Query], phrase: Phrasing, max_tokens: int) -> list[Reply]:
        def run(batch: list[tuple[Query, Prompt]]) -> list[Reply]:
            inputs = self.prefixes.inputs([prompt for _, prompt in batch], whole_ids=True)
            return generate(self.model, self.tokenizer, self.spec, [query for query, _ in batch], max_tokens, **inputs)

        rows = list(zip(queries, self.prompts(queries, phrase, max_tokens), strict=True))
        return in_length_order(rows, lambda row: len(row[1].ids), run, self._tokens)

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
