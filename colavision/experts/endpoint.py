"""Any model behind an OpenAI-compatible chat API, as an expert or as the coordinator."""

import base64
import io
import math
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from colavision.config import ModelSpec
from colavision.errors import ColaError, SetupError
from colavision.experts.endpoint_client import Client, PromptTooLong
from colavision.inputs.images import load_image
from colavision.models.base import Model
from colavision.models.interleaving import REFERENCE, declare, refer
from colavision.models.wording import CAPTION_REQUEST, LETTERS, lettered, short_answer
from colavision.records import Picture, Query, Reply

_AROUND_LETTER = " \n*().:"


class Endpoint(Model):
    def __init__(
        self,
        spec: ModelSpec,
        base_url: str,
        api_key_env: str | None = None,
        concurrency: int = 8,
        timeout: float = 120,
        retries: int = 5,
        max_side: int = 1024,
        request: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(spec)
        for name, value, least in (("concurrency", concurrency, 1), ("max_side", max_side, 1), ("retries", retries, 0)):
            if not isinstance(value, int) or value < least:
                raise SetupError(f"The endpoint option {name} is {value!r}. Give a whole number, at least {least}.")
        if not isinstance(timeout, int | float) or timeout <= 0:
            raise SetupError(f"The endpoint option timeout is {timeout!r}. Give a number of seconds.")
        if spec.beams > 1:
            raise SetupError("Chat APIs have no beam search. Remove `beams` from the endpoint.")
        self.client = Client(spec.model, base_url, api_key_env, timeout, retries)
        self.max_side, self.request = max_side, request or {}
        self.threads = ThreadPoolExecutor(concurrency)

    def caption(self, queries: Sequence[Query]) -> list[Reply]:
        requests = [query._replace(text=query.text or CAPTION_REQUEST) for query in queries]
        return self._each(partial(self._say, self.spec.caption_tokens), requests)

    def answer(self, queries: Sequence[Query]) -> list[Reply]:
        replies = self._each(
            partial(self._say, self.spec.answer_tokens), [_as_short_answer(query) for query in queries]
        )
        return [reply._replace(text=reply.text.removesuffix(".")) for reply in replies]

    def score(self, queries: Sequence[Query]) -> list[Reply]:
        return self._each(self._rate, queries)

    def _each(self, ask: Callable[[Query], Reply], queries: Sequence[Query]) -> list[Reply]:
        """A row's fault is returned, since raising it would have its neighbours asked, and paid for, again."""

        def reply(query: Query) -> Reply:
            try:
                return ask(query)
            except SetupError:
                raise
            except ColaError as error:
                return Reply(error=str(error))

        return list(self.threads.map(reply, queries))

    def _say(self, max_tokens: int, query: Query) -> Reply:
        parameters = {"max_tokens": max_tokens, "temperature": 0, "logprobs": True}
        if self.spec.top_k:
            row = repr((self.spec.seed, query.text, [picture.digest for picture in query.pictures]))
            parameters |= {"temperature": 1, "top_k": self.spec.top_k, "seed": zlib.crc32(row.encode()) >> 1}
        choice = self._complete(query, parameters)
        if not _text(choice):
            raise ColaError(
                f"{self.spec.model} said nothing in {max_tokens} tokens. A model that reasons first needs "
                "larger answer_tokens and caption_tokens."
            )
        logprobs = [token.logprob for token in _tokens(choice)]
        confidence = math.exp(min(sum(logprobs), 0)) if logprobs else None
        return Reply(_text(choice), confidence, truncated=_truncated(choice))

    def _rate(self, query: Query) -> Reply:
        if "logprobs" in self.client.refused or len(query.choices) > len(LETTERS):
            return Reply()
        parameters = {"max_tokens": 4, "temperature": 0, "logprobs": True, "top_logprobs": 20}
        choice = self._complete(_as_letters(query), parameters)
        if _text(choice) and not _tokens(choice):  # the server ignores the request, so it is not made again
            self.client.refused |= {"logprobs"}
        letters = list(LETTERS[: len(query.choices)])
        first = next((token for token in _tokens(choice) if token.token.strip(_AROUND_LETTER)), None)
        if first is None or not first.top_logprobs or first.token.strip(_AROUND_LETTER) not in letters:
            return Reply()
        # A letter that is not listed is at most as likely as the last token that is.
        floor = min(option.logprob for option in first.top_logprobs)
        odds = dict.fromkeys(letters, 0.0)
        for option in first.top_logprobs:
            if (letter := option.token.strip(_AROUND_LETTER)) in odds:
                odds[letter] += math.exp(option.logprob)
        return Reply(scores=tuple(math.log(odd) if odd else floor for odd in odds.values()))

    def _complete(self, query: Query, parameters: dict[str, Any]) -> Any:
        for _ in range(2):  # an empty reply is often a passing fault
            try:
                choice = self.client.complete(self._messages(query), parameters | self.request)
            except PromptTooLong:
                if not query.shots:
                    raise
                return self._complete(query._replace(shots=query.shots[1:]), parameters)
            if _text(choice) or _truncated(choice):
                return choice
        raise ColaError(f"{self.spec.model} gave an empty reply twice. Run again to retry this row.")

    def _messages(self, query: Query) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = []
        for turn, answer in (*query.shots, (query, None)):
            messages.append({"role": "user", "content": self._content(turn) if turn.pictures else turn.text})
            if answer is not None:
                written = refer(answer, len(turn.pictures)) if turn.pictures else answer
                messages.append({"role": "assistant", "content": written})
        return messages

    def _content(self, turn: Query) -> list[dict[str, Any]]:
        several = len(turn.pictures) > 1 or REFERENCE.search(turn.text)
        parts: Sequence[str | Picture] = declare(turn.text, turn.pictures) if several else [*turn.pictures, turn.text]
        return [{"type": "text", "text": part} if isinstance(part, str) else self._image(part) for part in parts]

    def _image(self, picture: Picture) -> dict[str, Any]:
        """Decoded here, so that every expert sees the same upright pixels and no metadata leaves the machine."""
        image, file = load_image(picture), io.BytesIO()
        image.thumbnail((self.max_side, self.max_side))
        image.save(file, "JPEG", quality=92)
        url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}


def _as_short_answer(query: Query) -> Query:
    """A query with no pictures is the coordinator's whole prompt, and stays as it is."""
    shots = tuple((_as_short_answer(shot), answer) for shot, answer in query.shots)
    return query._replace(text=short_answer(query.text) if query.pictures else query.text, shots=shots)


def _as_letters(query: Query) -> Query:
    shots = tuple(
        (_as_letters(shot), LETTERS[shot.choices.index(answer)])
        if answer in shot.choices and len(shot.choices) <= len(LETTERS)
        else (_as_short_answer(shot), answer)
        for shot, answer in query.shots
    )
    return query._replace(text=lettered(query.text, query.choices), shots=shots)


def _text(choice: Any) -> str:
    content = getattr(getattr(choice, "message", None), "content", None)
    return content.strip() if isinstance(content, str) else ""


def _truncated(choice: Any) -> bool:
    return getattr(choice, "finish_reason", None) == "length"


def _tokens(choice: Any) -> list[Any]:
    return getattr(getattr(choice, "logprobs", None), "content", None) or []
