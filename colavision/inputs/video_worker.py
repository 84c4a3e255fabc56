"""The process that decodes one clip: its bytes on stdin, its frames as a NumPy array on stdout."""

import io
import sys

# decord's seeking can land on the wrong frame, so a clip is played through unless that would take long.
_PLAYED_PIXELS = 10**9


def main(count: int, seconds: int) -> None:
    import decord
    import numpy as np

    clip = io.BytesIO(sys.stdin.buffer.read())
    confine(seconds)
    reader = decord.VideoReader(clip, num_threads=1)
    first = reader.next().asnumpy()
    wanted = [(2 * part + 1) * len(reader) // (2 * count) for part in range(count)]  # the middle of each equal part
    frames = {0: first}
    if wanted[-1] * first.shape[0] * first.shape[1] <= _PLAYED_PIXELS:
        for index in range(1, wanted[-1] + 1):
            frame = reader.next()
            if index in wanted:
                frames[index] = frame.asnumpy()
    else:
        frames = {index: reader[index].asnumpy() for index in wanted}
    np.save(output := io.BytesIO(), np.stack([frames[index] for index in wanted]))
    sys.stdout.buffer.write(output.getbuffer())


def confine(seconds: int) -> None:
    """From here on no file or socket can be opened, and an endless loop ends even if the parent has gone."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (2 * seconds, 2 * seconds))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
