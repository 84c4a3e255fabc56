"""BLIP: one checkpoint answers and another captions. Each loads when it is first needed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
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
from colavision.models.wording import is_yes_or_no
from colavision.records import Picture, Query, Reply, hypothesis_of

_BLANK = Picture("a grey picture", b"P6 1 1 255\n\x80\x80\x80", digest="grey")
_RESOLUTIONS = range(64, 1025, 16)
_RUNNERS_UP = range(10)
_TEXTS_A_QUERY = 6  # read in one pass, on average: its question with and without the picture, and four guesses


class Checkpoint:
    """One BLIP model with its tokenizer and its memory of pictures."""

    def __init__(self, loader: Any, spec: ModelSpec, name: str, resolution: int | None = None) -> None:
        self.spec = spec
        self.model = load_for_inference(loader, spec, name)
        self.tokenizer = load_part(AutoTokenizer, name)
        self.start, self.stop = self.model.config.text_config.bos_token_id, self.model.config.text_config.sep_token_id
        size = {"size": {"height": resolution, "width": resolution}} if resolution else {}
        processor = load_part(BlipImageProcessorPil, name, **size)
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
        self, queries: Sequence[Query], prompt: str, states: Tensor, mask: Tensor | None, limit: int, forks: int = 1
    ) -> list[Reply]:
        start, picker = [self.start, *self.encode(prompt)[1:-1]], TokenPicker(self.spec, queries)
        written = network.write(self.model.text_decoder, start, self.stop, states, mask, picker, limit, forks)
        return [to_reply(self.tokenizer, tokens, logprobs, [self.stop]) for tokens, logprobs in written]


class Blip(Model):
    def __init__(
        self,
        spec: ModelSpec,
        caption_prompt: str = "a photography of",
        prior_weight: float = 0.8,
        check_weight: float = 0.0,
        resolution: int | None = None,
        native_questions: bool = False,
        runners_up: int = 0,
    ) -> None:
        """A choice's score is its log-likelihood, less `prior_weight` times its log-likelihood for a blank picture,
        plus `check_weight` times the log-odds of "yes" when the choice is put to BLIP as a guess.

        `resolution` is the side, in pixels, at which the answering model sees a picture. With `native_questions` it
        reads questions as in its training. With `runners_up` it writes that many more answers, and ranks them all.
        """
        super().__init__(spec)
        if spec.beams > 1:
            raise SetupError("BLIP decodes greedily or by top_k. Set beams=1.")
        if resolution is not None and not (isinstance(resolution, int) and resolution in _RESOLUTIONS):
            raise SetupError(f"BLIP's resolution is {resolution!r}. Set it to a multiple of 16, from 64 to 1024.")
        if not (isinstance(runners_up, int) and runners_up in _RUNNERS_UP):
            raise SetupError(f"BLIP's runners_up is {runners_up!r}. Set it to a whole number from 0 to 9.")
        self.resolution, self.native_questions = resolution, native_questions
        self.forks = 1 if spec.top_k else 1 + runners_up
        self.caption_prompt, self.prior_weight, self.check_weight = caption_prompt, prior_weight, check_weight
        self._last_read: dict[tuple, Tensor] = {}

    @cached_property
    def captioner(self) -> Checkpoint:
        if not self.spec.caption_model:
            raise SetupError("BLIP needs a `caption_model` to caption, such as Salesforce/blip-image-captioning-large.")
        return Checkpoint(BlipForConditionalGeneration, self.spec, self.spec.caption_model)

    @cached_property
    def answerer(self) -> Checkpoint:
        return Checkpoint(BlipForQuestionAnswering, self.spec, self.spec.model, self.resolution)

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        def run(batch: list[Query]) -> list[Reply]:
            states = torch.stack(self.captioner.features([query.pictures[0] for query in batch]))
            return self.captioner.write(batch, self.caption_prompt, states, None, self.spec.caption_tokens)

        return in_length_order(queries, lambda _: 1, run, self.spec.batch_size)

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        states, mask = pad(self._read(queries))
        tries = self.answerer.write(
            queries, "", states, network.padding_mask(mask), self.spec.answer_tokens, self.forks
        )
        return [_ranked(tries[at : at + self.forks]) for at in range(0, len(tries), self.forks)]

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        blind = {query: query._replace(pictures=(_BLANK,)) for query in queries if self.prior_weight}
        guesses = {query: self._guesses(query) for query in queries}
        asked = list(dict.fromkeys([*blind.values(), *(one for query in queries for one in (query, *guesses[query]))]))
        replies = in_length_order(asked, lambda _: 1, self._likelihoods, _TEXTS_A_QUERY * self.spec.batch_size)
        likelihoods = {query: torch.tensor(reply.scores) for query, reply in zip(asked, replies, strict=True)}

        def combined(query: Query) -> Reply:
            scores = likelihoods[query] - (self.prior_weight * likelihoods[blind[query]] if blind else 0)
            if guesses[query]:
                yes, no = torch.stack([likelihoods[guess] for guess in guesses[query]], 1)
                scores += self.check_weight * (yes - no)
            return Reply(scores=tuple(scores.tolist()))

        return list(map(combined, queries))

    def _guesses(self, query: Query) -> list[Query]:
        """BLIP recognises many answers that it would never write."""
        if not self.check_weight or is_yes_or_no(query.choices):
            return []
        return [Query(f"{query.text} {choice}?", query.pictures, ("yes", "no")) for choice in query.choices]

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
        by_picture: defaultdict[Any, dict[tuple, Query]] = defaultdict(dict)
        for key, query in zip(keys, queries, strict=True):
            if key not in known:
                by_picture[key[0]][key] = query
        blip, encoder = self.answerer, self.answerer.model.text_encoder
        blip.features([query.pictures[0] for query in queries])  # in one batch
        # Pictures with equally many questions share a pass, in which no picture's keys need copying.
        for count, groups in groupby(sorted(by_picture.values(), key=len), len):
            new = {key: query for group in groups for key, query in group.items()}
            ids, mask = pad([self._question_ids(query.text) for query in new.values()], device=blip.model.device)
            pictures = torch.stack(blip.features([query.pictures[0] for query in new.values()][::count]))
            states = network.read(encoder, ids, network.padding_mask(mask), network.remember(encoder, pictures))
            known |= {key: row[:length] for key, row, length in zip(new, states, mask.sum(1).tolist(), strict=True)}
        self._last_read = known
        return [known[key] for key in keys]

    def _question_ids(self, text: str) -> list[int]:
        blip = self.answerer
        if not self.native_questions:
            return blip.encode(text)
        if hypothesis := hypothesis_of(text):
            text = f"{hypothesis.rstrip('. ')}?"
        # BLIP's own code starts a question with [ENC], which follows [DEC] and which transformers' tokenizer lacks.
        return [blip.start + 1, *blip.encode(text)[1:]]


def _ranked(tries: Sequence[Reply]) -> Reply:
    first, *others = sorted(tries, key=lambda reply: -(reply.confidence or 0))
    return first._replace(runners_up=tuple((it.text, math.log(it.confidence)) for it in others if it.confidence))
