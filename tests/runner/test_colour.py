"""Colour that a file states as `nclx` codes. The constants are those of ITU-R BT.2087 and BT.2100."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from conftest import encoded
from skinedge.drawn import lesion
from skinedge.picture import load

CLEAN = lesion(1, size=(224, 224))
LIGHT = ((np.asarray(CLEAN) / 255 + 0.055) / 1.055) ** 2.4
P3 = LIGHT @ np.transpose([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
BT2020 = LIGHT @ np.transpose([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def pq(nits):
    root = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * root) / (1 + 2392 / 128 * root)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * (nits @ [0.2627, 0.6780, 0.0593] / 1000)[..., None] ** (-0.2 / 1.2)
    high = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


SPACES = {
    "display p3": (12, 13, 1.055 * P3 ** (1 / 2.4) - 0.055),
    "bt.2020": (9, 14, 1.099 * BT2020**0.45 - 0.099),
    "pq": (9, 16, pq(203 * BT2020)),
    "hlg": (9, 18, hlg(203 * BT2020)),
}


def heic(values, primaries, transfer):
    file, deep = io.BytesIO(), np.round(values * 65535).astype(np.uint16)
    pillow_heif.from_bytes("RGB;16", CLEAN.size, deep.tobytes()).save(
        file, quality=95, chroma=444, color_primaries=primaries, transfer_characteristics=transfer
    )
    return file.getvalue()


def eight_bit(values):
    return Image.fromarray(np.round(values * 255).astype(np.uint8))


def avif(values, primaries, transfer):
    file = encoded(eight_bit(values), "AVIF", quality=100, speed=10, subsampling="4:4:4")
    start = file.index(b"colrnclx") + 8
    return file[:start] + bytes([0, primaries, 0, transfer]) + file[start + 4 :]


def png(values, primaries, transfer):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    return encoded(eight_bit(values), "PNG", pnginfo=chunks)


def distance(file):
    return np.abs(load(file, 224).pixels.astype(int) - CLEAN).mean()


@pytest.mark.parametrize("saved", [heic, avif, png])
@pytest.mark.parametrize("space", SPACES)
def test_wide_gamut_and_hdr_give_the_srgb_pixels(space, saved):
    primaries, transfer, values = SPACES[space]
    assert distance(eight_bit(values)) > 3
    assert distance(saved(values, primaries, transfer)) < 2


@pytest.mark.parametrize("codes", [(1, 13), (1, 1), (2, 2), (5, 6)])
def test_the_codes_that_cameras_put_on_srgb_change_nothing(codes):
    assert distance(png(np.asarray(CLEAN) / 255, *codes)) == 0
