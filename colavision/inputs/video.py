"""Evenly spaced frames of a clip."""

from colavision.records import VIDEO_FRAMES, Picture


def video_pictures(location: str, data: bytes | None = None) -> tuple[Picture, ...]:
    return tuple(Picture(location, data, frame) for frame in range(VIDEO_FRAMES))
