"""A folder of explanations, in which no file is written over but an earlier explanation of the same photo."""

import hashlib
import io
import itertools
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image, PngImagePlugin

from ..files import MARK
from ..result import Result, failure
from ..workers import Workers
from .explanation import Explanation

_LONGEST_STEM = 200  # Bytes. With a number and the suffix, a name must stay within 255.


class _Encoded(NamedTuple):
    """The figure's and the mask's PNG files, which both hold `photo_id`."""

    result: Result
    photo_id: str = ""
    files: tuple[bytes | None, ...] = ()


def save_into(folder: Path, explanations: Iterable[Explanation], threads: int) -> Iterator[Result]:
    """Write NAME.png and NAME.mask.png for each picture that gets a label."""
    folder.mkdir(parents=True, exist_ok=True)
    for encoded in Workers(threads).stream(_encoded, explanations):
        yield _saved(encoded, folder) if encoded.files else encoded.result


def _encoded(explanation: Explanation) -> _Encoded:
    result = explanation.result
    if explanation.figure is None:
        return _Encoded(result)
    place = os.fsencode(os.path.realpath(result.path)) if result.path else b""
    photo_id = hashlib.sha256(place + explanation.digest).hexdigest()[:16]
    info = PngImagePlugin.PngInfo()
    info.add_text(MARK, photo_id)

    def png(image: Image.Image) -> bytes:
        file = io.BytesIO()
        image.save(file, "PNG", pnginfo=info, compress_level=1, compress_type=zlib.Z_RLE)
        return file.getvalue()

    try:
        mask = explanation.mask  # It has the photo's own size.
        return _Encoded(result, photo_id, (png(explanation.figure), png(mask) if mask else None))
    except MemoryError as error:
        return _Encoded(failure(error, result.model, result.path, result.timing_ms))


def _saved(encoded: _Encoded, folder: Path) -> Result:
    result, photo_id, files = encoded
    stem = Path(result.path).stem if result.path else "stdin"
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    for number in itertools.count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        paths = folder / f"{name}.png", folder / f"{name}.mask.png"
        if all(not os.path.lexists(path) or _photo_id(path) == photo_id for path in paths):
            break
    for path, content in zip(paths, files, strict=True):
        if content is None:
            path.unlink(missing_ok=True)  # Another bundle's mask would pass for this one's.
        else:
            path.write_bytes(content)
    return replace(result, explanation=str(paths[0]))


def _photo_id(path: Path) -> str | None:
    """Which photo a file of ours explains, or None for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get(MARK)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
