"""Evenly spaced frames of a clip. decord can hang or crash on a broken one, so it runs in a process of its own."""

import io
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from colavision.errors import ColaError
from colavision.inputs import video_worker
from colavision.inputs.content import identify, read_bytes
from colavision.inputs.limits import MAX_FRAME_PIXELS, MAX_VIDEO_SECONDS
from colavision.records import VIDEO_FRAMES, Picture

_FAULTS = {
    video_worker.TOO_LARGE: f"has frames of more than the limit of {MAX_FRAME_PIXELS:,} pixels. Use a smaller copy.",
    video_worker.NO_DECODER: "is a video, and no video decoder is installed. Run `pip install av`.",
}
_DAMAGED = "is damaged, cut short, or in a codec that cannot be read. Save it again as H.264 MP4."
# FFmpeg picks a format by content, and its playlist formats name other files and URLs. Only containers reach it.
_CONTAINERS = re.compile(
    rb"....(?:ftyp|moov|mdat|wide|free)|\x1a\x45\xdf\xa3|RIFF....AVI |\x00\x00\x01[\xba\xb3]|\x30\x26\xb2\x75|FLV\x01"
    rb"|OggS|GIF8",
    re.DOTALL,
)


@dataclass
class _Clip:
    lock: threading.Lock = field(default_factory=threading.Lock)
    frames: Any = None
    fault: str | None = None  # kept, so that a clip that hangs does not do so once for each frame


_clips_lock = threading.Lock()


@lru_cache(maxsize=4)
def _clip(digest: str) -> _Clip:
    return _Clip()


def video_pictures(location: str, data: bytes | None = None) -> tuple[Picture, ...]:
    return tuple(Picture(location, data, frame) for frame in range(VIDEO_FRAMES))


def check_video(name: str, data: bytes) -> None:
    if not _CONTAINERS.match(data):
        raise ColaError(f"{name} is not a video in a known format. Use MP4, MOV, WebM, MKV, AVI, MPEG, WMV or FLV.")


def load_frames(picture: Picture) -> Any:
    """All frames of the clip that `picture` is from, as an array of bytes: frame, height, width, RGB."""
    digest = (picture.digest or identify(picture).digest).partition("#")[0]
    with _clips_lock:
        clip = _clip(digest)
    with clip.lock:
        if clip.frames is None and clip.fault is None:
            check_video(picture.location, data := read_bytes(picture))
            clip.frames, clip.fault = _decode(data)
    if clip.fault:
        raise ColaError(f"{picture.location} {clip.fault}")
    return clip.frames


def _decode(data: bytes) -> tuple[Any, str | None]:
    import numpy as np

    settings = map(str, (VIDEO_FRAMES, MAX_VIDEO_SECONDS, MAX_FRAME_PIXELS))
    try:
        worker = subprocess.run(
            [sys.executable, "-P", video_worker.__file__, *settings],
            input=data,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=MAX_VIDEO_SECONDS,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
    except subprocess.TimeoutExpired:
        return None, f"was not decoded in {MAX_VIDEO_SECONDS} s: it is damaged or very long. Save it again, or cut it."
    if worker.returncode:
        return None, _FAULTS.get(worker.returncode, _DAMAGED)
    return np.load(io.BytesIO(worker.stdout)), None
