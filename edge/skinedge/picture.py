"""The one way from a file to a model's pixels. The runner, training and evaluation all use it."""

import functools
import io
import math
import os
import stat
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from .errors import PictureError
from .framing import WHOLE, Box, Pixels, content_box, may_have_border

if TYPE_CHECKING:
    from PIL import ImageCms

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MIN_SIDE = 128
MAX_PIXELS = 250_000_000
MAX_BYTES = 300_000_000

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own limit is below a 200-megapixel phone photo. It refuses at twice its setting.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True)
class Picture:
    """`pixels` is (size, size, 3) sRGB. All is of the upright photo."""

    pixels: Pixels
    frame: tuple[int, int]
    """The photo's own width and height."""
    box: Box
    """Left, top, right and bottom of what was kept, as shares of the frame."""

    def area(self, frame: tuple[int, int] | None = None) -> Box:
        """The box in pixels, of the photo or of something drawn over the whole of it."""
        return _area(self.box, frame or self.frame)

    @property
    def short_side(self) -> int:
        left, top, right, bottom = self.area()
        return round(min(right - left, bottom - top))


def _area(box: Box, frame: tuple[int, int]) -> Box:
    return box[0] * frame[0], box[1] * frame[1], box[2] * frame[0], box[3] * frame[1]


def load(source: Source, size: int) -> Picture:
    """Decode, trim borders, squash to a square, convert to sRGB and turn upright."""
    try:
        if isinstance(source, np.ndarray):
            source = _from_array(source)
        if isinstance(source, Image.Image):
            return _as_viewed(source, *_framed(source, size), source.size)
        if not isinstance(source, str | os.PathLike | bytes):
            raise PictureError(
                f"expected a path, bytes, a PIL image or an array, got {type(source).__name__}"
            )
        with _open_file(source) as file:
            return _decode(file, size)
    except UnidentifiedImageError:
        raise PictureError("not a picture in a format that can be read") from None
    except Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut off ({str(error).strip()})"
        raise PictureError(cause) from error


def _too_many_pixels() -> PictureError:
    return PictureError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels", "too_large")


def _open_file(source: str | os.PathLike[str] | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        length = len(source)
    else:
        status = os.stat(source)
        if not stat.S_ISREG(status.st_mode):
            raise PictureError("not a regular file")
        length = status.st_size
    if length == 0:
        raise PictureError("the file is empty")
    if length > MAX_BYTES:
        raise PictureError(f"larger than the limit of {MAX_BYTES // 10**6} MB", "too_large")
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


@functools.cache
def _formats(common: bool) -> list[str]:
    """The decoders to try. All but JPEG and PNG are slow to import, so they wait until needed."""
    if common:
        return ["JPEG", "PNG"]
    formats = ["WEBP", "TIFF", "BMP", "AVIF", "GIF"]
    with suppress(ImportError):  # 32-bit Raspberry Pi OS has no wheel.
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats.append("HEIF")
    Image.init()
    return [name for name in formats if name in Image.OPEN]


def _decode(file: BinaryIO, size: int) -> Picture:
    image, full = _opened(file, size, WHOLE)
    small, box = _framed(image, size)
    left, top, right, bottom = _area(box, image.size)
    if image.size != full and min(right - left, bottom - top) < size:
        # What is left inside the borders needs a finer scale than the whole frame did.
        image, _ = _opened(file, size, box)
        small, box = _framed(image, size)
    return _as_viewed(image, small, box, full)


def _opened(file: BinaryIO, size: int, kept: Box) -> tuple[Image.Image, tuple[int, int]]:
    """The picture, set to be decoded no finer than `kept` needs, and its full size."""
    try:
        image = Image.open(file, formats=_formats(True))
    except UnidentifiedImageError:
        image = Image.open(file, formats=_formats(False))
    full = image.size
    if full[0] * full[1] > MAX_PIXELS:
        raise _too_many_pixels()
    left, top, right, bottom = kept
    if image.format in ("JPEG", "MPO"):
        image.draft(None, (math.ceil(size / (right - left)), math.ceil(size / (bottom - top))))
        # Where the data stops but an end marker follows, libjpeg paints the rest grey and calls it done.
        if _is_grey(image, image.height - 1) and not _is_grey(image, 0):
            raise PictureError("damaged or cut off (its last rows are missing)")
    return image, full


def _is_grey(image: Image.Image, row: int) -> bool:
    return set(image.crop((0, row, image.width, row + 1)).tobytes()) == {128}


def _framed(image: Image.Image, size: int) -> tuple[Image.Image, Box]:
    """A square of what lies inside the borders, and where that is."""
    if 0 in image.size:
        raise PictureError("the picture has no pixels")
    image.load()
    opaque = _opaque(image)
    small = _resize(opaque, size, WHOLE)
    box = WHOLE
    if may_have_border(np.asarray(small.convert("RGB"))):
        box = content_box(np.asarray(_resize(opaque, min(max(image.size), 3 * size), box).convert("RGB")))
    return small if box == WHOLE else _resize(opaque, size, box), box


def _as_viewed(image: Image.Image, small: Image.Image, box: Box, frame: tuple[int, int]) -> Picture:
    """Apply `image`'s colour profile and orientation to its square, which costs less than to the whole."""
    small = _to_srgb(small, image.info.get("icc_profile"))
    if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
        small = small.transpose(_UPRIGHT[orientation])
        if orientation >= 5:
            frame, box = (frame[1], frame[0]), (box[1], box[0], box[3], box[2])
        if orientation in (2, 3, 6, 7):
            box = (1 - box[2], box[1], 1 - box[0], box[3])
        if orientation in (3, 4, 7, 8):
            box = (box[0], 1 - box[3], box[2], 1 - box[1])
    return Picture(np.asarray(small), frame, box)


def _opaque(image: Image.Image) -> Image.Image:
    """Eight-bit RGB, CMYK or grey. What is transparent turns black, like any other border."""
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        backdrop = Image.new("RGB", image.size)
        backdrop.paste(layer, mask=layer)
        return backdrop
    return image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB")


def _resize(image: Image.Image, size: int, box: Box) -> Image.Image:
    return image.resize((size, size), Image.Resampling.HAMMING, _area(box, image.size), reducing_gap=2.0)


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and (transform := _srgb_transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> "ImageCms.ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:  # Viewers too read a picture with a broken profile as sRGB.
        return None


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise PictureError(
            f"expected an array of shape (height, width) or (height, width, 3 or 4), got {array.shape}"
        )
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.round(array * 255).astype(np.uint8)
    if array.dtype != np.uint8:
        raise PictureError(
            f"expected uint8 values, or floats from 0 to 1, got {array.dtype} "
            f"from {array.min()} to {array.max()}"
        )
    return Image.fromarray(array)
