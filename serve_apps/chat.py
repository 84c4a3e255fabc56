"""OpenAI's chat protocol: the last user message is the question, and the whole panel is the model."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from colavision.errors import ColaError
from colavision.inputs.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS
from colavision.models.wording import CAPTION_REQUEST, LETTERS
from colavision.records import Prediction
from serve_apps.uploads import Asked, Upload

_OPTION = re.compile(r"\(?([A-Z])[.):]\s+(\S.*)")
_HEADINGS = ("options:", "choices:")
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}  # a panel has no one tokenizer


class Link(BaseModel):
    url: str = Field(description="A data URL.")


class Part(BaseModel):
    type: Literal["text", "image_url", "video_url", "refusal"]
    text: str = ""
    image_url: Link | None = None
    video_url: Link | None = None


class Message(BaseModel):
    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""

    @property
    def uploads(self) -> list[Upload]:
        parts = self.content if isinstance(self.content, list) else []
        links = [(part.image_url or part.video_url, part.type == "video_url") for part in parts]
        return [Upload(link.url, is_video) for link, is_video in links if link]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Other fields of the protocol, such as `model` and `temperature`, are accepted and change nothing."""

    messages: list[Message]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    choices: list[str] | None = Field(None, max_length=MAX_CHOICES, description="An extension: as in `/v1/answer`.")


class Chat(NamedTuple):
    request: ChatRequest
    asked: Asked
    labels: dict[str, str]  # what to say for each lettered option


def read_chat(body: bytes) -> Chat:
    request = ChatRequest.model_validate_json(body)
    turns = [message for message in request.messages if message.role == "user"]
    if not turns:
        raise ColaError("There is no message with the role `user`. Add one with the question and its images.")
    # A follow-up is about the images that were shown last.
    uploads = next(filter(None, (turn.uploads for turn in reversed(turns))), list[Upload]())
    text = turns[-1].text.strip() or CAPTION_REQUEST
    if request.choices or len(text) > MAX_QUESTION_CHARACTERS:
        return Chat(request, Asked(text, uploads, request.choices), {})
    question, options, after = _split_options(text)
    only_letter = "letter" in after.lower()
    labels = {option: letter if only_letter else f"{letter}. {option}" for letter, option in reversed(options.items())}
    return Chat(request, Asked(question, uploads, list(options.values())), labels)


def _split_options(text: str) -> tuple[str, dict[str, str], str]:
    """Evaluation tools list a question's choices as lines A., B. and so on. Gives the text before, them, and after."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    matches = [_OPTION.fullmatch(line) for line in lines]
    start = next((at for at, match in enumerate(matches) if match and match[1] == "A"), len(lines))
    options = {}
    for letter, match in zip(LETTERS, matches[start:], strict=False):
        if not match or match[1] != letter:
            break
        options[letter] = match[2]
    question = "\n".join(line for line in lines[:start] if line.lower() not in _HEADINGS).removeprefix("Question: ")
    if len(set(options.values())) < 2 or not question:
        return text, {}, ""
    return question, options, "\n".join(lines[start + len(options) :])


def completion(chat: Chat, prediction: Prediction, model: str) -> dict[str, Any]:
    text = prediction.prediction or ""
    message = {"role": "assistant", "content": chat.labels.get(text, text)}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
        "usage": _NO_USAGE,
        "colavision": prediction.as_row(),
    }


def events(chat: Chat, whole: dict[str, Any]) -> Iterator[str]:
    """`whole` as server-sent events. The answer is known only when the last model has spoken, so it is one piece."""
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks = [
        {"choices": [{"index": 0, "delta": whole["choices"][0]["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "colavision": whole["colavision"]},
    ]
    if chat.request.stream_options and chat.request.stream_options.include_usage:
        chunks.append({"choices": [], "usage": whole["usage"]})
    for chunk in chunks:
        yield f"data: {json.dumps(head | chunk)}\n\n"
    yield "data: [DONE]\n\n"
