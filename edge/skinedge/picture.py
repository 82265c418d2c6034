"""The one way from a file to a model's pixels. The runner, training and evaluation all use it."""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from .colour import to_srgb
from .decode import decode, from_array, read
from .errors import PictureError
from .framing import WHOLE, Box, Pixels, content_box, may_have_border
from .limits import MAX_BYTES, MAX_PIXELS

__all__ = [
    "MAX_BYTES",
    "MIN_SIDE",
    "Box",
    "Picture",
    "Pixels",
    "Source",
    "as_picture_errors",
    "load",
    "to_image",
]

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MIN_SIDE = 128
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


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
    with as_picture_errors():
        if isinstance(source, str | os.PathLike | bytes):
            return _from_file(read(source), size)
        image = to_image(source)
        return _as_viewed(image, *_framed(image, size), image.size)


def to_image(source: Source) -> Image.Image:
    """Decoded at its full size, and otherwise as it is stored."""
    with as_picture_errors():
        if isinstance(source, str | os.PathLike | bytes):
            source, _ = decode(read(source), (MAX_PIXELS, MAX_PIXELS))
        elif isinstance(source, np.ndarray):
            source = from_array(source)
        elif not isinstance(source, Image.Image):
            raise PictureError(
                f"expected a path, bytes, a PIL image or an array, got {type(source).__name__}"
            )
        if 0 in source.size:
            raise PictureError("the picture has no pixels")
        source.load()
        return source


@contextmanager
def as_picture_errors() -> Iterator[None]:
    """Turns what reading or decoding a file raises into a `PictureError`."""
    try:
        yield
    except MemoryError:
        raise PictureError("too large for this device's memory", "too_large") from None
    except Image.DecompressionBombError:
        raise PictureError(
            "larger than Pillow's limit for its format: save it as JPEG", "too_large"
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, struct.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut off ({str(error).strip()})"
        raise PictureError(cause) from error


def _from_file(data: bytes, size: int) -> Picture:
    image, frame = decode(data, (size, size))
    small, box = _framed(image, size)
    width, height = box[2] - box[0], box[3] - box[1]
    if image.size != frame and min(width * image.width, height * image.height) < size:
        # What is left inside the borders needs a finer scale than the whole frame did.
        image, _ = decode(data, (math.ceil(size / width), math.ceil(size / height)))
        small, box = _framed(image, size)
    return _as_viewed(image, small, box, frame)


def _framed(image: Image.Image, size: int) -> tuple[Image.Image, Box]:
    """A square of what lies inside the borders, and where that is."""
    image = _eight_bit(image)
    small, box = _resized(image, size, WHOLE), WHOLE
    if may_have_border(_rgb(small)):
        box = content_box(_rgb(_resized(image, min(max(image.size), 3 * size), WHOLE)))
    return small if box == WHOLE else _resized(image, size, box), box


def _as_viewed(image: Image.Image, small: Image.Image, box: Box, frame: tuple[int, int]) -> Picture:
    """Apply `image`'s colour profile and orientation to its square, which costs less than to the whole."""
    small = to_srgb(small, image.info)
    if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
        small = small.transpose(_UPRIGHT[orientation])
        if orientation >= 5:
            frame, box = (frame[1], frame[0]), (box[1], box[0], box[3], box[2])
        if orientation in (2, 3, 6, 7):
            box = (1 - box[2], box[1], 1 - box[0], box[3])
        if orientation in (3, 4, 7, 8):
            box = (box[0], 1 - box[3], box[2], 1 - box[1])
    return Picture(np.asarray(small), frame, box)


def _eight_bit(image: Image.Image) -> Image.Image:
    """RGB, CMYK or grey. Alpha is premultiplied, so what is transparent turns black like any other border."""
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return (image if image.mode == "RGBA" else image.convert("RGBA")).convert("RGBa")
    return image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB")


def _resized(image: Image.Image, size: int, box: Box) -> Image.Image:
    small = image.resize((size, size), Image.Resampling.HAMMING, _area(box, image.size), reducing_gap=2.0)
    return Image.merge("RGB", small.split()[:3]) if small.mode == "RGBa" else small


def _rgb(image: Image.Image) -> Pixels:
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
