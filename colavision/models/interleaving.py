"""Image declarations and `<imageN>` references (the MMICL paper, section 2.2), for any model that reads many images."""

import re
from collections.abc import Callable, Sequence

from colavision.errors import ColaError
from colavision.records import Picture

REFERENCE = re.compile(r"<\s*image[ _]?(\d{1,9})\s*>", re.IGNORECASE)


def declare(
    text: str, pictures: Sequence[Picture], first: int = 0, token: Callable[[int], str] | None = None
) -> list[str | Picture]:
    """ "Image 0 is ", a picture, ".\\nImage 1 is ", a picture, and so on, and then `text`.

    `text` counts its own pictures from 0, and the prompt counts them from `first`, so that exemplars can come before.
    A reference reads "image N", unless the model has a `token` for image N, which the declaration then shows too.
    """
    parts: list[str | Picture] = []
    after = ""
    for number, picture in enumerate(pictures, first):
        parts += [f"{after}Image {number} is {token(number) if token else ''}", picture]
        after = ".\n"
    return [*parts, after + refer(text, len(pictures), first, token)]


def refer(text: str, count: int, first: int = 0, token: Callable[[int], str] | None = None) -> str:
    """`text` with its references to `count` pictures written out. For choices and answers, which declare nothing."""

    def reference(match: re.Match[str]) -> str:
        number = int(match[1])
        if number >= count:
            known = {0: "there is no image", 1: "the only image is <image0>"}
            cause = known.get(count, f"the images are <image0> to <image{count - 1}>")
            raise ColaError(f"The text refers to {match[0]}, but {cause}. Add the image or change the reference.")
        return token(first + number) if token else f"image {first + number}"

    return REFERENCE.sub(reference, text)
