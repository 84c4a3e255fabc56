"""The process that decodes one clip: its bytes on stdin, its frames as a NumPy array on stdout."""

import io
import sys
from typing import Any

TOO_LARGE, NO_DECODER = 3, 4  # exit statuses

# decord's seeking can land on the wrong frame, so a clip is played through unless that would take long.
_PLAYED_PIXELS = 10**9


def main(count: int, seconds: int, max_pixels: int) -> None:
    import numpy as np

    try:
        import decord as library

        decode = _with_decord
    except ImportError:  # it has no wheel for macOS or ARM
        try:
            import av as library
            import av.subtitles.stream  # PyAV imports it late, when no file can be opened
        except ImportError:
            sys.exit(NO_DECODER)
        decode = _with_av
    clip = io.BytesIO(sys.stdin.buffer.read())
    confine(seconds)
    np.save(output := io.BytesIO(), np.stack(decode(library, clip, count, max_pixels)))
    sys.stdout.buffer.write(output.getbuffer())


def confine(seconds: int) -> None:
    """From here on no file or socket can be opened, and an endless loop ends even if the parent has gone."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (2 * seconds, 2 * seconds))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _middles(length: int, count: int) -> list[int]:
    """The middle of each equal part, since a clip's very first and last frames are often black."""
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def _with_decord(library: Any, clip: io.BytesIO, count: int, max_pixels: int) -> list[Any]:
    reader = library.VideoReader(clip, num_threads=1)
    wanted, frames = _middles(len(reader), count), {0: reader.next().asnumpy()}
    if frames[0].shape[2] != 3:  # as the decord2 fork returns for a rotated clip
        sys.exit("not RGB")
    if (pixels := frames[0].size // 3) > max_pixels:
        sys.exit(TOO_LARGE)
    if wanted[-1] * pixels > _PLAYED_PIXELS:
        return [reader[index].asnumpy() for index in wanted]
    for index in range(1, wanted[-1] + 1):
        frame = reader.next()
        if index in wanted:
            frames[index] = frame.asnumpy()
    return [frames[index] for index in wanted]


def _with_av(library: Any, clip: io.BytesIO, count: int, max_pixels: int) -> list[Any]:
    import numpy as np

    with library.open(clip) as container:  # headers misstate the count
        length = sum(1 for packet in container.demux(video=0) if packet.size and not packet.is_discard)
    wanted, frames = _middles(length, count), {}
    clip.seek(0)
    with library.open(clip) as container:
        for index, frame in enumerate(container.decode(video=0)):
            if frame.width * frame.height > max_pixels:
                sys.exit(TOO_LARGE)
            if index in wanted:
                frames[index] = np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
    return [frames[index] for index in wanted]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
