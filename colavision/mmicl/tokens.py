"""From passages to token ids, with the ids that the released checkpoints were trained with."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from colavision.errors import ColaError
from colavision.mmicl.prompts import PICTURE, Passage, turn
from colavision.models.text import as_text
from colavision.records import Picture

IMAGE_TOKENS = 20
PROMPT_TOKENS = 2048

_MARK = re.compile(rf"({PICTURE}|<image\d{{1,9}}>)")
# What processors and the authors' code append to a tokenizer. Counting them would shift every id.
_APPENDED = re.compile(r"图|<visual_embedding>|<video>|<image\d*>")


class Prompt(NamedTuple):
    ids: list[int]
    pictures: tuple[Picture, ...]
    attempt: int  # which of the candidates fitted


class Tokens:
    """The placeholder is the first id after the language model's vocabulary, and `<imageN>` is placeholder + 1 + N.

    Past the last of those, or in a model that lacks them, a reference is the words "image N".
    """

    def __init__(self, tokenizer: Any, config: Any, limit: int = PROMPT_TOKENS) -> None:
        self.tokenizer = tokenizer
        self.per_picture: int = config.num_query_tokens
        self.decoder_only = not config.text_config.is_encoder_decoder
        self.limit = min(limit, getattr(config.text_config, "max_position_embeddings", limit))
        own = (number for token, number in tokenizer.get_vocab().items() if not _APPENDED.fullmatch(token))
        self.placeholder: int = max(own) + 1
        # T5 has spare embeddings that differ from each other. Other models need to have been given the tokens.
        has_tokens = not self.decoder_only or "<image0>" in tokenizer.get_added_vocab()
        has_rows = config.text_config.vocab_size > self.placeholder + IMAGE_TOKENS
        self._image_tokens = IMAGE_TOKENS if has_tokens and has_rows else 0
        self._around: list[int] = tokenizer("").input_ids

    def fit(
        self, candidates: Iterable[Sequence[Passage]], setting: str = "the expert's options.prompt_tokens"
    ) -> Prompt:
        """The first candidate that is within the limit. No passage is ever cut."""
        for attempt, candidate in enumerate(candidates):
            ids = self.encode(candidate)
            pictures = tuple(picture for passage in candidate for picture in passage.pictures)
            if len(ids) <= self.limit:
                return Prompt(ids, pictures, attempt)
        raise ColaError(
            f"The question and its {len(pictures)} images take {len(ids)} tokens, and the limit is {self.limit}. "
            f"Shorten it, or raise {setting}."
        )

    def encode(self, passages: Sequence[Passage]) -> list[int]:
        for passage in passages:
            if (marks := passage.text.count(PICTURE)) != len(passage.pictures):
                raise ColaError(f"The prompt has places for {marks} images, but {len(passage.pictures)} are given.")
        text = re.sub(r"<image(\d{1,9})>", self._spelled, "\n\n".join(passage.text for passage in passages))
        ids: list[int] = []
        for index, piece in enumerate(_MARK.split(text)):
            if index % 2 == 0:
                ids += self._words(piece)
            elif piece == PICTURE:
                ids += [self.placeholder] * self.per_picture
            else:
                ids.append(self.placeholder + 1 + int(piece[len("<image") : -1]))
        return self._around + ids if self.decoder_only else ids + self._around

    def answer(self, text: str) -> list[int]:
        """The ids that follow a prompt. They are cut from a whole turn, as tokenizers differ on leading spaces."""
        return [*self._words(turn("", text))[len(self._words(turn(""))) :], self.tokenizer.eos_token_id]

    def _spelled(self, match: re.Match[str]) -> str:
        return match[0] if int(match[1]) < self._image_tokens else f"image {match[1]}"

    def _words(self, text: str) -> list[int]:
        """A user's own `</s>`, `<image>` or 图 never becomes a control token."""
        ids = self.tokenizer(as_text(self.tokenizer, text), add_special_tokens=False, verbose=False).input_ids
        return [number if number < self.placeholder else self.tokenizer.unk_token_id for number in ids]
