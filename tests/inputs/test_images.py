import io

import numpy as np
import pytest
from PIL import Image

from colavision.errors import ColaError
from colavision.inputs import images, limits
from colavision.inputs.images import check_image, identify, identify_all, load_image
from colavision.records import Picture

QUARTERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8).repeat(32, 0).repeat(48, 1)
UPRIGHT = Image.fromarray(QUARTERS)
# How a camera stores the upright scene under each EXIF orientation.
STORED = {
    1: QUARTERS,
    2: QUARTERS[:, ::-1],
    3: QUARTERS[::-1, ::-1],
    4: QUARTERS[::-1],
    5: QUARTERS.swapaxes(0, 1),
    6: np.rot90(QUARTERS),
    7: QUARTERS[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(QUARTERS, -1),
}


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return Picture("photo.jpg", file.getvalue())


def assert_upright(picture):
    image = load_image(picture)
    assert (image.mode, image.size, image.getexif().get(0x0112, 1)) == ("RGB", UPRIGHT.size, 1)
    assert np.abs(np.asarray(image, int) - QUARTERS).mean() < 6


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_orientations(format):
    for orientation, pixels in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        assert_upright(saved(Image.fromarray(pixels), format, exif=exif.tobytes()))


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("RGB", "BMP"), ("RGB", "JPEG2000")]
)
def test_modes_and_formats(mode, format):
    assert_upright(saved(UPRIGHT.convert(mode), format))


def test_damaged_exif_is_ignored():
    assert_upright(saved(UPRIGHT, "PNG", exif=b"Exif\0\0nonsense"))


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_gives_its_first_frame(format):
    assert_upright(saved(UPRIGHT, format, save_all=True, append_images=[UPRIGHT.rotate(180)]))


@pytest.mark.parametrize(
    ("mode", "colour", "options"),
    [
        ("RGBA", (9, 9, 9, 0), {}),
        ("LA", (9, 0), {}),
        ("P", (9, 9, 9), {"transparency": 0}),
        ("RGB", (9, 9, 9), {"transparency": (9, 9, 9)}),
        ("I;16", 9, {"transparency": 9}),
    ],
)
def test_hidden_pixels_are_white(mode, colour, options):
    assert load_image(saved(Image.new(mode, (2, 2), colour), "PNG", **options)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("kind", "white", "format"),
    [("<u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("<u2", 65535, "PPM"), ("f4", 1, "TIFF")],
)
def test_deep_pixels_are_scaled(kind, white, format):
    ramp = (np.array([[0, 0.2, 1]]) * white).astype(kind)
    assert np.asarray(load_image(saved(Image.fromarray(ramp), format)))[0, :, 0].tolist() == [0, 51, 255]


def test_only_huge_jpegs_are_reduced():
    usual, huge = (saved(UPRIGHT.resize(size), "JPEG") for size in [(3999, 300), (8064, 600)])
    assert load_image(usual).tobytes() == Image.open(io.BytesIO(usual.data)).tobytes()
    assert load_image(huge).size == (2016, 150)
    assert load_image(huge._replace(box=(8000, 500, 9000, 700))).size == (64, 100)


def test_boxes():
    picture = saved(UPRIGHT, "PNG")
    assert load_image(picture._replace(box=(48, -5, 96, 32))).getcolors() == [(48 * 32, (0, 255, 0))]
    with pytest.raises(ColaError, match="covers none"):
        load_image(picture._replace(box=(96, 0, 100, 10)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (saved(UPRIGHT, "EPS").data, "not an image"),
        (saved(UPRIGHT, "JPEG").data[:-100], "cut short"),
        (saved(UPRIGHT, "PNG").data[:-60], "cut short"),
    ],
    ids=["empty", "html", "eps", "jpeg", "png"],
)
def test_broken_files_are_named(data, cause):
    with pytest.raises(ColaError, match=f"photo.jpg .*{cause}"):
        load_image(Picture("photo.jpg", data))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(ColaError, match=f"{limits.MAX_PIXELS:,} pixels"):
        check_image(Picture("huge.ppm", f"P6 {side} {side} 255 ".encode()))


def test_unreadable_and_oversize_files(tmp_path):
    with (tmp_path / "big.jpg").open("wb") as file:
        file.truncate(limits.MAX_IMAGE_BYTES + 1)
    for name, cause in [("big.jpg", "100 MB"), ("gone.jpg", "does not exist"), ("", "directory")]:
        with pytest.raises(ColaError, match=cause):
            identify(Picture(str(tmp_path / name)))


def test_digests_follow_content_frame_and_box(tmp_path):
    picture = saved(UPRIGHT, "PNG")
    (path := tmp_path / "ü [1] #%20?*.webp").write_bytes(picture.data)
    on_disk = Picture(str(path))
    assert_upright(on_disk)
    assert identify(on_disk).digest == identify(picture).digest
    kinds = [on_disk, on_disk._replace(frame=0), on_disk._replace(frame=1), on_disk._replace(box=(0, 0, 1, 1))]
    before = identify_all(kinds)
    assert before == tuple(map(images.identify, kinds))
    path.write_bytes(b"changed")
    assert len({picture.digest for picture in before + tuple(map(identify, kinds))}) == 8
