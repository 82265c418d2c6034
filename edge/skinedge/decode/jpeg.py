"""JPEG at a reduced scale, and telling a whole file from one that is cut off.

The end marker does not tell them apart. Webcams leave it out of whole files, and repair tools add it to cut
ones, whose missing part libjpeg then paints grey without an error. So a file in doubt is decoded again with
filler after its data: the pixels of a whole file do not change.
"""

import io
import math
import re
import struct
from typing import cast

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from ..errors import PictureError
from ..limits import check_size

SIGNATURE = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_SEGMENT = re.compile(b"\xff([\xc0-\xcf\xda-\xfe])")
_FRAME_MARKERS = b"\xc0\xc1\xc2\xc3\xc5\xc6\xc7\xc9\xca\xcb\xcd\xce\xcf"
_SCAN = re.compile(b"\xff\xda")
_NOISE = bytes(range(254, 0, -3))
# With each restart marker, for a file that is cut just where one is due.
_FILLER = _NOISE + b"".join(bytes([0xFF, marker]) + _NOISE for marker in range(0xD0, 0xD8))


class _Jpeg(JpegImageFile):
    """Our size limit in place of Pillow's, which is a global setting and below a 200-megapixel photo.

    Pillow parses a header that states one pixel, and decodes the real one.
    """

    def _open(self) -> None:
        file = cast(io.BytesIO, self.fp)
        data, at = file.getvalue(), 2
        while (segment := _SEGMENT.search(data, at)) and segment[1] not in _FRAME_MARKERS:
            at = segment.end() + int.from_bytes(data[segment.end() : segment.end() + 2])
        if not segment:
            raise SyntaxError("it states no size")
        at = segment.end() + 3
        height, width = struct.unpack_from(">HH", data, at)
        check_size((width, height))
        if width * height <= (Image.MAX_IMAGE_PIXELS or math.inf):
            return super()._open()
        self.fp = io.BytesIO(data[:at] + struct.pack(">HH", 1, 1) + data[at + 4 :])
        super()._open()
        file.seek(self.fp.tell())
        self.fp, self._size = file, (width, height)
        self.tile = [tile._replace(extents=tile.extents and (0, 0, width, height)) for tile in self.tile]


def decode(data: bytes, at_least: tuple[int, int]) -> tuple[Image.Image, tuple[int, int]]:
    """The picture, at the smallest of JPEG's scales that leaves `at_least` pixels, and its full size."""
    file = io.BytesIO(data)
    image = _Jpeg(file)
    size, start = image.size, file.tell()
    progressive = "progressive" in image.info
    if not progressive and data.endswith(_END) and not _ends_in_grey(_loaded(image, at_least)):
        return image, size

    end = data.find(_END, start)  # A second picture or a video may follow it.
    # An interrupted download can leave a file of the full length that ends in zeros.
    body = data[:end] if end >= 0 else data[: len(data.rstrip(b"\0")) + 16].removesuffix(b"\xff")
    if progressive and not _has_all_scans(body, start, image.layers):
        raise PictureError("damaged or cut off (its last scans are missing)")
    scale = size if progressive and end < 0 else at_least  # The last scan has only the finest detail.
    whole = _decoded(body, at_least)
    if end < 0 or _ends_in_grey(whole):
        plain = whole if scale == at_least else _decoded(body, scale)
        if plain.tobytes() != _decoded(body + _FILLER, scale).tobytes():
            raise PictureError("damaged or cut off (its last rows are missing)")
    return whole, size


def _decoded(body: bytes, at_least: tuple[int, int]) -> Image.Image:
    return _loaded(_Jpeg(io.BytesIO(body + _END)), at_least)


def _loaded(image: JpegImageFile, at_least: tuple[int, int]) -> Image.Image:
    image.draft(None, at_least)
    image.load()
    return image


def _ends_in_grey(image: Image.Image) -> bool:
    """Whether the last pixel has the brightness of missing data. Its colour may be a neighbour's."""
    last = Image.new(image.mode, (1, 1), image.getpixel((-1, -1)))
    levels = last.tobytes() if image.mode == "CMYK" else last.convert("L").tobytes()
    return abs(levels[-1] - 128) <= 1


def _has_all_scans(body: bytes, start: int, components: int) -> bool:
    """Whether a progressive file gives all 64 coefficients of each component down to their last bit."""
    finished: set[tuple[int, int]] = set()
    for scan in _SCAN.finditer(body, body.rfind(_SCAN.pattern, 0, start)):
        length = int.from_bytes(body[scan.end() : scan.end() + 2])
        header = body[scan.end() + 2 : scan.end() + length]
        if len(header) == length - 2 >= 6 and header[-1] & 15 == 0:
            first, last = header[-3:-1]
            finished |= {(component, n) for component in header[1:-3:2] for n in range(first, last + 1)}
    return len(finished) >= 64 * components
