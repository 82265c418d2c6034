"""Keeping the sharpest frame of one view, as NAME.png with its result in NAME.json."""

import io
import itertools
import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from .result import Result

_BETTER = 1.05  # A frame that is sharper by less is not worth writing again.


class Capture:
    """Writes early, and replaces the files with better ones, so that a stopped program loses nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path: Path | None = None
        self._sharpness = -1.0
        self._unsaved: tuple[Image.Image, Result] | None = None

    def offer(self, image: Image.Image, result: Result) -> None:
        if (sharpness := _sharpness(image)) > _BETTER * self._sharpness:
            self._sharpness, self._unsaved = sharpness, (image.copy(), result)

    def save(self) -> Path | None:
        """Write the best frame so far, unless it is already written."""
        if not self._unsaved:
            return None
        (image, result), self._unsaved = self._unsaved, None
        picture = io.BytesIO()  # Lossless, so that classifying the file gives the same result.
        upright = ImageOps.exif_transpose(image)
        (upright.convert("RGB") if upright.mode == "CMYK" else upright).save(picture, "PNG", compress_level=1)
        path = self._path = self._path or _unused(self._folder)
        record = json.dumps(replace(result, path=str(path)), default=vars) + "\n"
        _write({path: picture.getvalue(), path.with_suffix(".json"): record.encode()})
        return path


def _sharpness(image: Image.Image) -> float:
    """The Laplacian's spread, relative to the brightness. Shrinking first takes out most sensor noise."""
    grey = np.asarray(image.convert("L").reduce(max(1, min(image.size) // 224)), np.float32)
    laplacian = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:] - 4 * grey[1:-1, 1:-1]
    return float(laplacian.std() / (grey.mean() + 1)) if laplacian.size else 0.0


def _unused(folder: Path) -> Path:
    """Claims a name from the time, which no other file or process has."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        path = folder / f"{stamp}-{number:02}.png"
        if not path.with_suffix(".json").exists():
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
    return path


def _write(files: dict[Path, bytes]) -> None:
    """A full disk leaves the earlier files as they were."""
    partial = {path: path.with_name(f".{path.name}.partial") for path in files}
    try:
        for path, content in files.items():
            partial[path].write_bytes(content)
        for path in files:
            partial[path].replace(path)
    finally:
        for path in files:
            partial[path].unlink(missing_ok=True)
            if path.exists() and not path.stat().st_size:  # Claimed, and never written.
                path.unlink()
