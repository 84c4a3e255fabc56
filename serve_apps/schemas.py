"""The bodies of `/v1/answer`."""

from typing import Any

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import UploadFile

from colavision.errors import ColaError
from colavision.inputs.limits import MAX_CHOICES, MAX_PICTURES
from colavision.inputs.pictures import VIDEO_SUFFIXES
from colavision.records import Clue
from serve_apps.uploads import Asked, Upload

_FILE_FIELDS = ("image", "images", "video")
_FORM_FIELDS = (*_FILE_FIELDS, "question", "choices", "id")


class AnswerRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str
    images: list[str] = Field([], max_length=MAX_PICTURES, description="Each is base64 or a data URL.")
    image: str | None = Field(None, description="One image, in place of `images`.")
    video: str | None = Field(None, description="One clip, in place of `images`.")
    choices: list[str | bool | int | float] | None = Field(None, max_length=MAX_CHOICES)
    id: str | int = Field(1, description="Comes back with the answer.")


class PredictionRow(BaseModel):
    """For the OpenAPI document. `Prediction.as_row` makes the rows."""

    id: str | int
    prediction: str | None
    confidence: float | None
    clues: dict[str, Clue]
    error: str | None
    probabilities: dict[str, float] | None = None
    review: bool | None = None
    rationale: str | None = None


_FILE = {"type": "string", "format": "binary"}
ANSWER_BODIES = {
    "application/json": AnswerRequest.model_json_schema(),
    "multipart/form-data": {
        "type": "object",
        "required": ["question"],
        "properties": {
            "question": {"type": "string"},
            "images": {"type": "array", "items": _FILE},
            "video": _FILE,
            "choices": {"type": "array", "items": {"type": "string"}},
            "id": {"type": "string"},
        },
    },
}


async def read_answer_request(request: Request) -> Asked:
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await _read_form(request)
    body = AnswerRequest.model_validate_json(await request.body())
    uploads = [Upload(image) for image in (*body.images, body.image) if image is not None]
    uploads += [Upload(body.video, is_video=True)] if body.video else []
    return Asked(body.question, uploads, body.choices, body.id)


async def _read_form(request: Request) -> Asked:
    uploads: list[Upload] = []
    texts: dict[str, list[Any]] = {}
    async with request.form(max_files=MAX_PICTURES) as form:
        for name, value in form.multi_items():
            if name not in _FORM_FIELDS:
                raise ColaError(f"The form has the unknown field {name!r:.60}. Use {', '.join(_FORM_FIELDS)}.")
            if not isinstance(value, UploadFile):
                if name not in _FILE_FIELDS:
                    texts.setdefault(name, []).append(value)
                elif value:
                    uploads.append(Upload(value, name == "video"))
            elif name not in _FILE_FIELDS:
                raise ColaError(f"The field `{name}` holds a file. Give text.")
            elif value.filename or value.size:  # a browser sends an unused file input too
                named_as_video = (value.filename or "").lower().endswith(VIDEO_SUFFIXES)
                uploads.append(Upload(await value.read(), name == "video" or named_as_video))
    choices = texts.get("choices", [])
    # One field holds them all, as a cell of a questions file does.
    choices = choices[0] if len(choices) == 1 else choices
    return Asked(texts.get("question", [""])[-1], uploads, choices, texts.get("id", [1])[-1])
