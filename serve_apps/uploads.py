"""From what a request holds to a checked Question. Its text is never taken for a path or a URL."""

import asyncio
import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from PIL import Image

from colavision.errors import ColaError
from colavision.inputs.images import check_image, identify_all, load_image
from colavision.inputs.pictures import as_pictures
from colavision.inputs.questions import make_question
from colavision.records import Picture, Question

_clip_decoders = ThreadPoolExecutor(2)  # their own threads, so that slow clips hold up no photo


class Upload(NamedTuple):
    content: bytes | str  # text is base64 or a data URL
    is_video: bool = False


class Asked(NamedTuple):
    text: str
    uploads: Sequence[Upload]
    choices: Any = ()
    id: str | int = 1


async def checked_question(asked: Asked, max_megapixels: float) -> Question:
    """Raises ColaError for whatever can be known to be wrong without a model."""
    question = await asyncio.to_thread(_question, asked, max_megapixels)
    if question.pictures[0].frame is not None:  # a clip that hangs its decoder must not do so inside a batch
        await asyncio.get_running_loop().run_in_executor(_clip_decoders, load_image, question.pictures[0])
    return question


def _question(asked: Asked, max_megapixels: float) -> Question:
    files = [_pictures(upload, number) for number, upload in enumerate(asked.uploads)]
    if len(files) > 1 and any(pictures[0].frame is not None for pictures in files):
        raise ColaError("A question takes images or one video. Send the video alone.")
    question = make_question(asked.text, [one for pictures in files for one in pictures], asked.choices, id=asked.id)
    megapixels = sum(_pixels(pictures[0]) for pictures in files) / 10**6
    if megapixels > max_megapixels:
        raise ColaError(
            f"The images have {megapixels:.1f} megapixels, and the limit is {max_megapixels:g}. Send smaller copies."
        )
    return replace(question, pictures=identify_all(question.pictures))


def _pictures(upload: Upload, number: int) -> tuple[Picture, ...]:
    content, is_video = upload
    if isinstance(content, str):
        header, _, encoded = content.rpartition(";base64,")
        is_video = is_video or header.lstrip().startswith("data:video/")
        try:
            content = base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            raise ColaError(
                f"{_name(number, is_video)} is neither base64 nor a data URL. "
                "Send the file's content: the server opens no paths or URLs."
            ) from None
    return as_pictures(content, name=_name(number, is_video), is_video=is_video)


def _name(number: int, is_video: bool) -> str:
    return "The video" if is_video else f"Image {number}"  # from 0, as `<image0>` counts


def _pixels(picture: Picture) -> int:
    check_image(picture)
    if picture.frame is not None:
        return 0  # its decoder limits the frames
    with Image.open(io.BytesIO(picture.data or b"")) as image:
        return image.width * image.height
