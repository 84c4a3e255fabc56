"""Image declarations and `<imageN>` references (the MMICL paper, section 2.2), for any model that reads many images."""

import re
from collections.abc import Callable, Sequence

from colavision.errors import ColaError
from colavision.records import Picture

# `<image2>` refers to a picture, and `{image2}` also shows it at that place.
REFERENCE = re.compile(r"<image ?(\d{1,9})>|\{image ?(\d{1,9})\}", re.IGNORECASE)
_WORDS = re.compile(r"(?<![<{])\b(image )(\d{1,9})\b", re.IGNORECASE)

Token = Callable[[int], str]  # a model's own token for image N


def declare(text: str, pictures: Sequence[Picture], first: int = 0, token: Token | None = None) -> list[str | Picture]:
    """The words "Image 0 is ", that picture, likewise for the others, and then `text`. Each picture appears once.

    `text` counts its own pictures from 0, and the prompt counts them from `first`, so that exemplars can come before.
    A reference reads "image N", unless the model has a `token` for image N, which the declaration then shows too.
    """
    declarations, body = declare_apart(text, pictures, first, token)
    parts: list[str | Picture] = []
    for part in [*declarations, *body]:
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            part = f"{parts.pop()}{part}"
        parts.append(part)
    return parts


def declare_apart(
    text: str, pictures: Sequence[Picture], first: int = 0, token: Token | None = None
) -> tuple[list[str | Picture], list[str | Picture]]:
    """The declarations, and the text with the pictures that it places itself."""
    unplaced = dict(enumerate(pictures))
    body: list[str | Picture] = []
    start = 0
    for match in REFERENCE.finditer(text):
        if match[2] and int(match[2]) in unplaced:
            body += [refer(text[start : match.end()], len(pictures), first, token), unplaced.pop(int(match[2]))]
            start = match.end()
    declarations: list[str | Picture] = []
    for number, picture in unplaced.items():
        declarations += [f"Image {first + number} is {token(first + number) if token else ''}", picture, ".\n"]
    return declarations, [*body, refer(text[start:], len(pictures), first, token)]


def refer(text: str, count: int, first: int = 0, token: Token | None = None) -> str:
    """`text` with its references to `count` pictures written out. For choices and answers, which declare nothing."""

    def reference(match: re.Match[str]) -> str:
        number = int(match[1] or match[2])
        if number >= count:
            known = {0: "there is no image", 1: "the only image is <image0>"}
            cause = known.get(count, f"the images are <image0> to <image{count - 1}>")
            raise ColaError(f"The text refers to {match[0]}, but {cause}. Add the image or change the reference.")
        return token(first + number) if token else f"image {first + number}"

    # The plain words "image 1" would otherwise point at an exemplar's picture.
    return REFERENCE.sub(reference, renumber(text, range(count), first) if first else text)


def renumber(text: str, numbers: range, shift: int) -> str:
    """`text` with `shift` added to each of `numbers` where it follows the word "image"."""
    return _WORDS.sub(
        lambda match: f"{match[1]}{int(match[2]) + shift}" if int(match[2]) in numbers else match[0], text
    )
