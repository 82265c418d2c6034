"""Converting to sRGB, from an ICC profile or from the `nclx` codes of ITU-T H.273."""

import functools
import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL import ImageCms

_D65 = (0.3127, 0.3290)
_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
_SRGB = (0.640, 0.330), (0.300, 0.600), (0.150, 0.060)
# Red, green and blue as xy. Cameras put the codes of standard-definition video on sRGB photos, so those
# are not here. DCI-P3 (11) has another white, to which the eye adapts.
_WIDE_PRIMARIES = {9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), 11: _P3, 12: _P3}
_HDR_WHITE = 203  # The luminance of paper in HDR, in cd/m2, from ITU-R BT.2408.
_HLG = 18


def _srgb(v: np.ndarray) -> np.ndarray:
    return np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)


def _bt709(v: np.ndarray) -> np.ndarray:
    return np.where(v < 0.081, v / 4.5, ((v + 0.099) / 1.099) ** (1 / 0.45))


def _pq(v: np.ndarray) -> np.ndarray:
    root = v ** (1 / 78.84375)
    return (
        10_000 / _HDR_WHITE * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    )


def _hlg(v: np.ndarray) -> np.ndarray:
    return np.where(v <= 0.5, v**2 / 3, (np.exp((v - 0.55991073) / 0.17883277) + 0.28466892) / 12)


# From a stored value to linear light, by transfer code. Any other code counts as sRGB.
_CURVES: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    **dict.fromkeys((1, 6, 14, 15), _bt709),
    4: lambda v: v**2.2,
    5: lambda v: v**2.8,
    8: lambda v: v,
    16: _pq,
    17: lambda v: v**2.6,
    _HLG: _hlg,
}


def to_srgb(image: Image.Image, info: Mapping[Any, Any]) -> Image.Image:
    """`image` as RGB, given the `info` of the file that it came from."""
    if nclx := info.get("nclx_profile"):
        return _from_nclx(image.convert("RGB"), nclx["color_primaries"], nclx["transfer_characteristics"])
    if (profile := info.get("icc_profile")) and (transform := _icc_transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=8)
def _icc_transform(profile: bytes, mode: str) -> "ImageCms.ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:  # Viewers too read a picture with a broken profile as sRGB.
        return None


def _from_nclx(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    curve = _CURVES.get(transfer, _srgb)
    if primaries not in _WIDE_PRIMARIES and curve in (_srgb, _bt709):  # Browsers show both as sRGB.
        return image
    to_xyz = _to_xyz(_WIDE_PRIMARIES.get(primaries, _SRGB))
    light = curve(np.arange(256) / 255)[np.asarray(image)]
    if transfer == _HLG:  # It stores the scene's light; this is that of a 1,000 cd/m2 screen.
        light *= 1000 / _HDR_WHITE * (light @ to_xyz[1])[..., None] ** 0.2
    light = (light @ np.linalg.solve(_to_xyz(_SRGB), to_xyz).T).clip(0)
    light /= light.max(axis=2, keepdims=True).clip(1)  # What is brighter than white keeps its hue.
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray(np.round(255 * encoded).astype(np.uint8))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, _D65))
    matrix = np.column_stack(columns)
    return matrix * np.linalg.solve(matrix, white)
