"""The one image decoder: whatever the file holds, out comes upright 8-bit RGB."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pillow_heif
from PIL import Image, ImageOps

from colavision.errors import ColaError
from colavision.inputs import video
from colavision.inputs.content import identify, identify_all, read_bytes
from colavision.inputs.limits import MAX_PIXELS
from colavision.records import Picture

__all__ = ["check_image", "identify", "identify_all", "load_image", "read_bytes", "upright_rgb"]

# Pillow knows more, but some of them, such as EPS, run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "JPEG2000", "PPM")
_DRAFT_SIDE = 2000  # a JPEG at least twice as long is decoded at a half, quarter or eighth, but never below this

pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is checked instead


def check_image(picture: Picture) -> None:
    """Raise ColaError if the header shows an unknown format or too many pixels. No pixel is decoded."""
    if picture.frame is not None:
        video.check_video(picture.location, read_bytes(picture))
        return
    with _opened(picture):
        pass


def load_image(picture: Picture) -> Image.Image:
    """An animation gives its first frame. A box is in the pixels of the upright, full-size picture."""
    if picture.frame is not None:
        image = Image.fromarray(video.load_frames(picture)[picture.frame])
    else:
        with _opened(picture) as stored:
            if not picture.box and (scale := max(stored.size) // _DRAFT_SIDE) > 1:
                stored.draft(None, (max(1, stored.width // scale), max(1, stored.height // scale)))
            image = upright_rgb(stored)
    if not picture.box:
        return image
    left, top, right, bottom = picture.box
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height)
    if left >= right or top >= bottom:
        raise ColaError(
            f"The box {picture.box} covers none of {picture.location}, which is {image.width} x {image.height}. "
            "Give left, top, right and bottom in pixels."
        )
    return image.crop((left, top, right, bottom))


def upright_rgb(image: Image.Image) -> Image.Image:
    """A new image as a viewer shows it, on white, without metadata."""
    image = image.copy()
    with suppress(Exception):  # damaged EXIF data, in any of many ways, leaves the pixels usable
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    image.info = {}
    return image


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    import numpy as np

    values = np.nan_to_num(np.asarray(image, np.float32))
    peak = float(values.max())
    white = 65535 if image.mode.startswith("I;16") else next((top for top in (1, 255, 65535) if peak <= top), peak)
    grey = np.rint(values.clip(0) * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    name, data = picture.location, read_bytes(picture)
    if not data:
        raise ColaError(f"{name} is an empty file. Copy or download it again.")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise ColaError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Use a smaller copy.") from None
    except Image.UnidentifiedImageError:
        raise ColaError(f"{name} is not an image in a known format. Use one of {', '.join(_FORMATS)}.") from None
    except Exception as error:  # decoders raise almost anything for a damaged file
        raise ColaError(f"{name} is damaged or cut short ({error}). Copy or save it again.") from error
