import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

from colavision.errors import ColaError
from colavision.inputs import video
from colavision.inputs.images import check_image, identify_all, load_image
from colavision.inputs.video import video_pictures

MIDDLES = [3, 9, 15, 21, 28, 34, 40, 46]


def clip(format="mp4", codec="libx264", length=50, rotation=0):
    """Eight black or white bars spell each frame's number. Frames come at irregular times, except in AVI."""
    with av.open(file := io.BytesIO(), "w", format) as container:
        stream = container.add_stream(codec, rate=25, width=128, height=32)
        stream.codec_context.gop_size = 12
        container.metadata["title"] = "Our cafe"
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(length):
            bars = (255 * (number >> np.arange(8) & 1)).astype(np.uint8).repeat(16)
            frame = av.VideoFrame.from_ndarray(np.tile(bars[None, :, None], (32, 1, 3)))
            frame.pts, frame.time_base = number if format == "avi" else number + number**2 // 20, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def number(image):
    return sum((image.getpixel((16 * bit + 8, 16))[0] > 128) << bit for bit in range(8))


def load(data):
    return [load_image(picture) for picture in video_pictures("clip.mp4", data)]


@pytest.fixture(autouse=True)
def decodings(monkeypatch):
    video._clip.cache_clear()
    calls, decode = [], video._decode
    monkeypatch.setattr(video, "_decode", lambda data: calls.append(1) or decode(data))
    return calls


@pytest.fixture(params=["decord", "av"])
def decoder(request, tmp_path, monkeypatch):
    if request.param == "av":
        (tmp_path / "decord.py").write_text("raise ImportError")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.parametrize(("format", "codec"), [("mp4", "libx264"), ("webm", "libvpx"), ("avi", "mpeg4")])
def test_frames_are_evenly_spaced(decoder, format, codec):
    assert list(map(number, load(clip(format, codec)))) == MIDDLES


def test_a_title_need_not_be_utf8(decoder):
    data = clip("avi", "mpeg4")
    assert b"Our cafe" in data
    assert list(map(number, load(data.replace(b"Our cafe", b"Our caf\xe9")))) == MIDDLES


def test_a_short_portrait_clip(decoder):
    frames = load(clip(length=3, rotation=90))
    assert [number(frame.rotate(-90, expand=True)) for frame in frames] == [0, 0, 0, 1, 1, 2, 2, 2]


def test_a_clip_is_decoded_once(tmp_path, decodings):
    (tmp_path / "ü 1.mp4").write_bytes(clip())
    pictures = video_pictures(str(tmp_path / "ü 1.mp4"))
    with ThreadPoolExecutor(4) as pool:
        assert list(map(number, pool.map(load_image, pictures + identify_all(pictures)))) == MIDDLES * 2
    assert len(decodings) == 1


def test_a_truncated_clip_fails_once(decoder, decodings):
    data = clip()
    for picture in video_pictures("clip.mp4", data[: len(data) // 2]):
        with pytest.raises(ColaError, match=r"clip\.mp4 is damaged"):
            load_image(picture)
    assert len(decodings) == 1


def test_a_decoder_that_hangs_is_ended(tmp_path, monkeypatch):
    (tmp_path / "decord.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(video, "MAX_VIDEO_SECONDS", 1)
    with pytest.raises(ColaError, match="not decoded in 1 s"):
        load(clip())


def test_large_frames_are_refused(decoder, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAME_PIXELS", 100)
    with pytest.raises(ColaError, match="pixels"):
        load(clip())


@pytest.mark.parametrize("playlist", ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"])
def test_a_playlist_never_reaches_ffmpeg(tmp_path, decodings, playlist):
    (tmp_path / "other.mp4").write_bytes(clip())
    picture = video_pictures("clip.mp4", playlist.format(tmp_path / "other.mp4").encode())[0]
    for use in (check_image, load_image):
        with pytest.raises(ColaError, match="not a video"):
            use(picture)
    assert not decodings


def test_the_decoding_process_can_open_nothing():
    script = "import sys; from colavision.inputs.video_worker import confine; confine(60); open(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", script, __file__], capture_output=True, text=True)
    assert "Too many open files" in result.stderr
