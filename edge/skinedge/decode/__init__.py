"""From a file or an array to a decoded PIL image, with the colour profile and orientation that it states.

Pillow's settings belong to the host program, so none is changed here and no format is registered.
"""

import io
import os
import stat

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from ..errors import PictureError
from ..limits import MAX_BYTES, check_size
from . import jpeg

Size = tuple[int, int]

_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_OTHER_FORMATS = ["WEBP", "TIFF", "BMP", "AVIF", "GIF"]


def read(source: str | os.PathLike[str] | bytes) -> bytes:
    """A file's bytes, unless there are none or too many."""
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
    if isinstance(source, bytes):
        return source
    with open(source, "rb") as file:
        return file.read()


def decode(data: bytes, at_least: Size) -> tuple[Image.Image, Size]:
    """The picture and its full size. A JPEG comes at a reduced scale, if that leaves `at_least` pixels."""
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.decode(data, at_least)
    if data[128:132] == b"DICM":
        from . import dicom

        return dicom.decode(data, at_least)
    image = _opened(data)
    check_size(image.size)
    image.load()
    return image, image.size


def _opened(data: bytes) -> Image.Image:
    file = io.BytesIO(data)
    image: Image.Image
    if data.startswith(b"\x89PNG"):
        from PIL.PngImagePlugin import PngImageFile

        if ImageFile.LOAD_TRUNCATED_IMAGES:  # The host program asked Pillow not to notice.
            PngImageFile(io.BytesIO(data)).verify()
        image = PngImageFile(file)  # `Image.open` would apply Pillow's own, lower size limit.
        return _with_nclx(image, data[: data.find(b"IDAT")], b"\0\0\0\4cICP", 1)
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS and b"avif" not in data[:40]:
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            message = "reading HEIC needs pillow-heif: install it, or save the photo as JPEG"
            raise PictureError(message, "missing_decoder") from None
        return HeifImageFile(file)
    try:
        image = Image.open(file, formats=_OTHER_FORMATS)
    except UnidentifiedImageError:
        raise PictureError("not a picture in a format that can be read") from None
    if image.format == "AVIF" and "icc_profile" not in image.info:
        return _with_nclx(image, data[: data.find(b"mdat")], b"colrnclx", 2)
    return image


def _with_nclx(image: Image.Image, header: bytes, tag: bytes, width: int) -> Image.Image:
    """Note the colour codes that follow `tag` as pillow-heif does. Pillow passes over them."""
    if codes := header.partition(tag)[2]:
        image.info["nclx_profile"] = {
            "color_primaries": codes[width - 1],
            "transfer_characteristics": codes[2 * width - 1],
        }
    return image


def from_array(array: np.ndarray) -> Image.Image:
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
