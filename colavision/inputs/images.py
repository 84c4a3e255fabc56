"""The one image decoder."""

import hashlib
import io

from PIL import Image, ImageOps

from colavision import storage
from colavision.records import Picture


def read_bytes(picture: Picture) -> bytes:
    if picture.data is not None:
        return picture.data
    with storage.reading(picture.location) as file:
        return file.read()


def identify(picture: Picture) -> Picture:
    """`picture` with its digest, which depends on its content and not on its name."""
    digest = hashlib.sha256(read_bytes(picture)).hexdigest()[:32]
    return picture._replace(
        digest=digest
        + ("" if picture.frame is None else f"#{picture.frame}")
        + (f"@{picture.box}" if picture.box else "")
    )


def load_image(picture: Picture) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(io.BytesIO(read_bytes(picture)))).convert("RGB")
