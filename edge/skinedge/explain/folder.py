"""A folder of explanations, in which no file is written over but an earlier explanation of the same photo."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image, PngImagePlugin

from ..files import MARK
from ..result import Result
from .explanation import Explanation

_LONGEST_STEM = 200  # Bytes. With a number and the suffix, a name must stay within 255.


def save_into(folder: Path, explanations: Iterable[Explanation]) -> Iterator[Result]:
    """Write NAME.png and NAME.mask.png for each picture that gets a label."""
    folder.mkdir(parents=True, exist_ok=True)
    for explanation in explanations:
        yield _saved(explanation, folder)


def _saved(explanation: Explanation, folder: Path) -> Result:
    result = explanation.result
    if explanation.figure is None:
        return result
    place = os.fsencode(os.path.realpath(result.path)) if result.path else b""
    photo_id = hashlib.sha256(place + explanation.digest).hexdigest()[:16]
    stem = Path(result.path).stem if result.path else "stdin"
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    for number in itertools.count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        paths = folder / f"{name}.png", folder / f"{name}.mask.png"
        if all(not os.path.lexists(path) or _photo_id(path) == photo_id for path in paths):
            break
    info = PngImagePlugin.PngInfo()
    info.add_text(MARK, photo_id)
    for path, image in zip(paths, (explanation.figure, explanation.mask), strict=True):
        if image is None:
            path.unlink(missing_ok=True)  # Another bundle's mask would pass for this one's.
        else:
            image.save(path, "PNG", pnginfo=info, compress_level=1)
    return replace(result, explanation=str(paths[0]))


def _photo_id(path: Path) -> str | None:
    """Which photo a file of ours explains, or None for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get(MARK)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
