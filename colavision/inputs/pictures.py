"""From a path, a cell or an image in memory to Pictures. No file is opened."""

import base64
import io
import os
from typing import Any

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs.cells import as_list, as_text
from colavision.inputs.video import video_pictures
from colavision.records import Picture

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif"),
    *(".gif", ".bmp", ".tif", ".tiff", ".jp2", ".ppm", ".pgm"),
)
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv")
MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES


def as_pictures(value: Any, folder: str = ".", name: str = "the image", is_video: bool = False) -> tuple[Picture, ...]:
    """`value` is a path, URI, data URL, bytes, Pillow image, Picture, Hugging Face image cell, or a list of those.

    Relative paths are taken from `folder`. Messages call a picture that has no path `name`.
    """
    if isinstance(value, str):
        return _from_text(value.strip(), folder, name, is_video)
    if isinstance(value, Picture):
        return (value,)
    if isinstance(value, list | tuple):
        names = [f"{name} (number {place})" for place in range(1, len(value) + 1)] if len(value) > 1 else [name]
        return tuple(
            picture
            for item, item_name in zip(value, names, strict=False)
            for picture in as_pictures(item, folder, item_name, is_video)
        )
    if isinstance(value, os.PathLike):
        return located(storage.absolute(value, folder), is_video)
    if isinstance(value, dict) and value.keys() & {"bytes", "path"}:
        return as_pictures(value.get("bytes") or value.get("path"), folder, name, is_video)
    if isinstance(value, bytes | bytearray):
        return tuple(video_pictures(name, bytes(value))) if is_video else (Picture(name, bytes(value)),)
    if hasattr(value, "getexif"):
        from colavision.inputs.images import upright_rgb

        upright_rgb(value).save(encoded := io.BytesIO(), "PNG", compress_level=1)
        return (Picture(name, encoded.getvalue()),)
    if value is None or isinstance(value, int | float):
        return _from_text(as_text(value), folder, name, is_video)
    raise ColaError(f"Found {value!r:.60} where an image belongs. Give a path, bytes or a Pillow image.")


def located(location: str, is_video: bool = False) -> tuple[Picture, ...]:
    if is_video or location.lower().endswith(VIDEO_SUFFIXES):
        return tuple(video_pictures(location))
    return (Picture(location),)


def _from_text(text: str, folder: str, name: str, is_video: bool) -> tuple[Picture, ...]:
    if not text:
        return ()
    if text.startswith("data:") and ";base64," in text[:100]:
        try:
            data = base64.b64decode(text.partition(",")[2])
        except ValueError:
            raise ColaError("The data URL is not valid base64. Encode the file again.") from None
        return as_pictures(data, folder, name, is_video or text.startswith("data:video/"))
    if text[0] == "[" and text[-1] == "]":
        return as_pictures(as_list(text, "|;"), folder, name, is_video)
    if text.count(".") > 1:
        # A file's name may hold a separator too, so each part has to look like a whole name.
        parts = [part for part in as_list(text, "|\n;,") if part]
        if len(parts) > 1 and all(part.lower().endswith(MEDIA_SUFFIXES) for part in parts):
            return as_pictures(parts, folder, name, is_video)
    if "\\" in text and not os.path.exists(storage.absolute(text, folder)):  # noqa: PTH110 - written on Windows
        text = text.replace("\\", "/")
    return located(storage.absolute(text, folder), is_video)
