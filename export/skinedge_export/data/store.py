"""Pictures and masks, decoded once into temporary files, so that memory does not grow with the data."""

import math
import os
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from skinedge.errors import PictureError
from skinedge.picture import Picture, Pixels, load

from .dataset import Findings, Sample


class DiskArrays:
    """Arrays of one shape in a temporary file, by the path of their picture."""

    def __init__(self, shape: tuple[int, ...], scratch: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._lock, self._shape = threading.Lock(), shape
        self._offsets: dict[Path, int] = {}

    def __contains__(self, path: object) -> bool:
        return path in self._offsets

    def __setitem__(self, path: Path, pixels: Pixels) -> None:
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(pixels.tobytes())
            self._offsets[path] = offset

    def __getitem__(self, path: Path) -> Pixels:
        with self._lock:
            self._file.seek(self._offsets[path])
            content = self._file.read(math.prod(self._shape))
        return np.frombuffer(content, np.uint8).reshape(self._shape)


class PixelStore:
    """Samples' `pictures` as squares of `size`, and their `masks`."""

    def __init__(self, size: int, scratch: Path) -> None:
        self.size = size
        self.pictures, self.masks = DiskArrays((size, size, 3), scratch), DiskArrays((size, size), scratch)

    def add(self, samples: Sequence[Sample], findings: Findings) -> DiskArrays:
        """Returns `pictures`. Those that cannot be read go to `findings`."""
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            faults = list(tqdm(pool.map(self._add, samples), "Reading pictures", len(samples), leave=False))
        finally:
            pool.shutdown(cancel_futures=True)
        for fault in filter(None, faults):
            findings.add(*fault)
        return self.pictures

    def _add(self, sample: Sample) -> tuple[str, str] | None:
        try:
            picture = load(sample.path, self.size)
        except PictureError as error:
            return "Left out, unreadable", f"{sample.path} ({error})"
        self.pictures[sample.path] = picture.pixels
        if sample.mask:
            try:
                mask = load_mask(sample.mask, picture)
            except PictureError as error:
                return "Masks left out, unreadable", f"{sample.mask} ({error})"
            self.masks[sample.path] = mask
        return None


def load_mask(path: Path, picture: Picture) -> Pixels:
    """From 0 to 255 on the lesion, framed as `picture` is."""
    try:
        with Image.open(path) as file:
            grey = file.convert("L")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise PictureError(str(error)) from error
    half = np.asarray(grey).max() / 2  # Masks come as 0 and 255, and as 0 and 1.
    mask = grey.point(lambda level: 255 * (level > half))
    side = len(picture.pixels)
    return np.asarray(mask.resize((side, side), Image.Resampling.BOX, picture.area(mask.size)))


@dataclass(frozen=True)
class Part:
    """The training or the validation pictures. `labels` index the run's classes."""

    samples: list[Sample]
    labels: NDArray[np.int64]
    store: PixelStore

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Pixels:
        return self.store.pictures[self.samples[index].path]

    def where(self, kept: Sequence[bool] | NDArray[np.bool_]) -> "Part":
        indices = np.flatnonzero(kept)
        return Part([self.samples[index] for index in indices], self.labels[indices], self.store)

    def masked(self) -> "Part":
        """Those that have a mask."""
        return self.where([sample.path in self.store.masks for sample in self.samples])

    def mask(self, index: int) -> Pixels:
        return self.store.masks[self.samples[index].path]

    def sources(self) -> NDArray[np.int64]:
        """An index for each picture's data set and modality."""
        return np.unique([f"{s.source} {s.modality}" for s in self.samples], return_inverse=True)[1]

    def chances(self, balance: float) -> NDArray[np.float64]:
        """How often to draw each picture: what is rare in its source more, much-photographed lesions less."""
        _, groups, sizes = np.unique([s.group for s in self.samples], return_inverse=True, return_counts=True)
        cells = np.unique(self.sources() * (self.labels.max() + 1) + self.labels, return_inverse=True)[1]
        weights = sizes[groups] ** -0.5
        weights *= (np.bincount(cells) ** (1 - balance) / np.bincount(cells, weights))[cells]
        return weights / weights.sum()

    def priors(self, chances: NDArray[np.float64], classes: int) -> NDArray[np.float64]:
        """(N, classes): how often each class is drawn from the picture's source.

        A loss that adds their logs to the logits leaves a network nothing to gain by knowing the camera.
        A tenth comes from all sources, so that a class that one lacks is still told apart in its pictures.
        """
        sources = self.sources()
        drawn = np.zeros((sources.max() + 1, classes))
        np.add.at(drawn, (sources, self.labels), chances)
        return (0.9 * drawn / drawn.sum(axis=1, keepdims=True) + 0.1 * drawn.sum(axis=0) + 1e-9)[sources]
