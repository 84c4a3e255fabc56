"""A picture's bytes and their digest."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from colavision import storage
from colavision.errors import ColaError
from colavision.inputs.limits import MAX_IMAGE_BYTES, MAX_VIDEO_BYTES
from colavision.records import Picture


def read_bytes(picture: Picture) -> bytes:
    """The whole file that `picture` comes from."""
    return b"".join(_chunks(picture))


def identify(picture: Picture) -> Picture:
    """`picture` with its digest, which depends on its content and not on its name. No pixel is decoded."""
    return identify_all([picture])[0]


def identify_all(pictures: Iterable[Picture]) -> tuple[Picture, ...]:
    """As `identify`, reading a file once however many frames and crops come from it."""
    files: dict[tuple[str, bytes | None], str] = {}
    identified = []
    for picture in pictures:
        if (file := (picture.location, picture.data)) not in files:
            files[file] = _file_digest(picture)
        frame = "" if picture.frame is None else f"#{picture.frame}"
        box = f"@{tuple(picture.box)}" if picture.box else ""
        identified.append(picture._replace(digest=files[file] + frame + box))
    return tuple(identified)


def _check_size(picture: Picture, size: int) -> None:
    limit = MAX_IMAGE_BYTES if picture.frame is None else MAX_VIDEO_BYTES
    if size > limit:
        raise ColaError(f"{picture.location} is larger than the limit of {limit // 10**6:,} MB. Use a smaller copy.")


def _file_digest(picture: Picture) -> str:
    if picture.frame is not None and picture.data is None:
        with suppress(OSError, ValueError):  # a URI, or a fault that reading will name
            status = Path(picture.location).stat()
            return _clip_digest(picture.location, (status.st_ino, status.st_size, status.st_ctime_ns))
    return _hash(picture)


@lru_cache(maxsize=1024)
def _clip_digest(location: str, version: tuple[int, ...]) -> str:
    """Clips are large, and each is asked for once a frame and question."""
    return _hash(Picture(location, frame=0))


def _hash(picture: Picture) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(picture):
        digest.update(chunk)
    return digest.hexdigest()[:32]


def _chunks(picture: Picture) -> Iterator[bytes]:
    if picture.data is not None:
        _check_size(picture, len(picture.data))
        yield picture.data
        return
    with storage.reading(picture.location) as file:
        try:
            is_uri = storage.is_uri(picture.location)
            _check_size(picture, (getattr(file, "size", 0) or 0) if is_uri else os.fstat(file.fileno()).st_size)
            size = 0
            while chunk := file.read(1 << 22):
                _check_size(picture, size := size + len(chunk))  # a stream need not say how long it is
                yield chunk
        except OSError as error:
            raise ColaError(f"Cannot read {picture.location}: {error}.") from error
