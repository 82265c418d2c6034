import io
import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms, ImageDraw, ImageFile, ImageOps

from conftest import encoded
from skinedge.drawn import lesion
from skinedge.errors import PictureError
from skinedge.files import walked
from skinedge.picture import MAX_BYTES, load

CLEAN = lesion(1)


def distance(source, reference=CLEAN):
    return np.abs(load(source, 224).pixels.astype(int) - load(reference, 224).pixels).mean()


def heic(image):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=90)
    return file.getvalue()


def wide_gamut(primaries, curve, gamma=None):
    """The clean picture in another colour space, with that space's profile. `primaries` are XYZ under D50."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())

    def put(tag, skip, *numbers):
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(f">{len(numbers)}i", profile, start + skip, *(round(n * 65536) for n in numbers))

    for tag, primary in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True):
        put(tag, 8, *primary)
    if gamma:
        put(b"rTRC", 12, gamma, 1, 0, 0, 0)  # The three channels share it.
    srgb = [[0.4361, 0.2225, 0.0139], [0.3851, 0.7169, 0.0971], [0.1431, 0.0606, 0.7141]]
    linear = ((np.asarray(CLEAN) / 255 + 0.055) / 1.055) ** 2.4 @ srgb @ np.linalg.inv(primaries)
    stored = Image.fromarray(np.round(255 * curve(linear)).astype(np.uint8))
    assert distance(stored) > 2.5
    return encoded(stored, quality=95, icc_profile=bytes(profile))


P3 = [[0.5151, 0.2412, -0.0011], [0.2920, 0.6922, 0.0419], [0.1571, 0.0666, 0.7841]]
ADOBE = [[0.6097, 0.3111, 0.0195], [0.2053, 0.6257, 0.0609], [0.1492, 0.0632, 0.7446]]
FORMS = {
    "jpeg": lambda: encoded(CLEAN, quality=95),
    "progressive": lambda: encoded(CLEAN, quality=95, progressive=True),
    "cmyk": lambda: encoded(CLEAN.convert("CMYK"), quality=95),
    "multi-picture": lambda: encoded(CLEAN, "MPO", quality=95, save_all=True, append_images=[lesion(2)]),
    "motion photo": lambda: encoded(CLEAN, quality=95) + b"\0\0\0\x18ftypmp42" + bytes(5000),
    "gain map": lambda: encoded(
        CLEAN, "MPO", quality=95, save_all=True, append_images=[CLEAN.convert("L").reduce(4)]
    ),
    "48 megapixels": lambda: encoded(CLEAN.resize((8000, 6000), Image.Resampling.BILINEAR), quality=90),
    "portrait": lambda: encoded(CLEAN.resize((600, 1100)), quality=95),
    "wide": lambda: encoded(CLEAN.resize((1800, 450)), quality=95),
    "display p3": lambda: wide_gamut(P3, lambda linear: 1.055 * linear ** (1 / 2.4) - 0.055),
    "adobe rgb": lambda: wide_gamut(ADOBE, lambda linear: linear ** (1 / 2.2), gamma=2.2),
    "16-bit png": lambda: cv2.imencode(".png", np.asarray(CLEAN, np.uint16)[..., ::-1] * 257)[1].tobytes(),
    "png": lambda: encoded(CLEAN, "PNG"),
    "palette": lambda: encoded(CLEAN.quantize(dither=Image.Dither.NONE), "PNG"),
    "alpha": lambda: encoded(CLEAN.convert("RGBA"), "PNG"),
    "webp": lambda: encoded(CLEAN, "WEBP", quality=95),
    "tiff": lambda: encoded(CLEAN, "TIFF"),
    "gif": lambda: encoded(CLEAN.quantize(dither=Image.Dither.NONE), "GIF"),
    "bmp": lambda: encoded(CLEAN, "BMP"),
    "avif": lambda: encoded(CLEAN, "AVIF", quality=90, speed=10),
    "heic": lambda: heic(CLEAN),
    "array": lambda: np.asarray(CLEAN),
    "float array": lambda: np.asarray(CLEAN) / 255,
    "four channels": lambda: np.asarray(CLEAN.convert("RGBA")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_pixels(form):
    assert distance(FORMS[form]()) < 1.6


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_that_of_a_viewer(form, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = encoded(CLEAN, form, exif=exif)
    assert distance(file, np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))) < 1


def test_sixteen_bit_grey_is_scaled_not_clipped():
    grey = CLEAN.convert("L")
    assert distance(encoded(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG"), grey) == 0


def test_a_grey_array_is_the_grey_picture():
    grey = CLEAN.convert("L")
    assert distance(np.asarray(grey), grey) == distance(np.asarray(grey)[..., None], grey) == 0


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    stored = Image.merge("RGB", CLEAN.split()[::-1])
    assert distance(encoded(stored, "PNG")) > 5
    assert distance(encoded(stored, "PNG", icc_profile=swapped)) < 0.5


@pytest.mark.parametrize("bars", [(0, 90), (300, 0), (900, 700)])
def test_black_bars_are_trimmed(bars):
    framed = encoded(ImageOps.expand(CLEAN, bars), quality=95)
    assert distance(framed) < 3
    assert load(framed, 224).short_side == pytest.approx(450, abs=25)


def test_a_round_view_fills_the_frame():
    mask = Image.new("L", CLEAN.size)
    ImageDraw.Draw(mask).ellipse((100, 25, 500, 425), 255)
    view = Image.composite(CLEAN, Image.new("RGB", CLEAN.size), mask)
    assert load(view, 224).box == pytest.approx((1 / 6, 1 / 18, 5 / 6, 17 / 18), abs=0.015)


def huge_png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        + chunk(b"IDAT")
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"hello", "not a picture"),
        (encoded(CLEAN)[:9000], "cut off"),
        (encoded(CLEAN)[:9000] + b"\xff\xd9", "cut off"),
        (encoded(CLEAN, "PNG")[:9000], "cut off"),
        (huge_png(16_000), "250 megapixels"),
        (huge_png(90_000), "250 megapixels"),
        (encoded(CLEAN, "PNG")[:9000] + bytes(500) + encoded(CLEAN, "PNG")[9500:], "damaged"),
        (encoded(CLEAN)[:170] + bytes(500) + encoded(CLEAN)[670:], "damaged|not a picture"),
        (os.devnull, "not a regular file"),
        ("no such file.jpg", "No such file"),
        (np.zeros((3, 200, 200), np.uint8), r"shape .* got \(3, 200, 200\)"),
        (np.full((200, 200, 3), 80.0), "floats from 0 to 1"),
        (None, "expected a path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_picture_is_refused_with_its_cause(source, cause):
    with pytest.raises(PictureError, match=cause):
        load(source, 224)


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.jpg", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(PictureError, match="300 MB"):
        load(tmp_path / "huge.jpg", 224)


def test_files_of_real_cameras_and_editors_load(real_data):
    shapes = [load(path, 224).pixels.shape for path in walked([real_data / "formats"])]
    assert len(shapes) > 25
    assert set(shapes) == {(224, 224, 3)}


def test_what_is_transparent_is_a_black_border():
    framed = ImageOps.expand(CLEAN.convert("RGBA"), 100, (255, 255, 255, 0))
    assert distance(encoded(framed, "PNG", compress_level=1)) < 3


def test_a_lack_of_memory_is_one_pictures_error(monkeypatch):
    def exhausted(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(Image.Image, "resize", exhausted)
    with pytest.raises(PictureError, match="memory") as refusal:
        load(CLEAN, 224)
    assert refusal.value.code == "too_large"


def test_without_pillow_heif_a_heic_names_it(monkeypatch):
    file = heic(CLEAN.reduce(4))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PictureError, match="needs pillow-heif") as refusal:
        load(file, 224)
    assert refusal.value.code == "missing_decoder"


def test_pillows_settings_stay_the_host_programs(tmp_path):
    (tmp_path / "a.heic").write_bytes(heic(CLEAN.reduce(4)))
    program = """
import sys, warnings, numpy
from PIL import Image, ImageFile
def state():
    return Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, warnings.filters[:], "HEIF" in Image.OPEN
before = state()
from skinedge.picture import load
load(sys.argv[1], 224)
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.heic"], check=True)


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_the_host_programs_settings_change_no_answer(form, monkeypatch):
    file = encoded(CLEAN, form)
    expected = load(file, 224).pixels
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert np.array_equal(load(file, 224).pixels, expected)
    with pytest.raises(PictureError, match="cut off"):
        load(file[:9000], 224)
