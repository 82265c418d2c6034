"""Training pictures, decoded once into a temporary file, so that memory does not grow with the data."""

import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from skinedge.errors import PictureError
from skinedge.picture import Pixels, load

from ..recipe import INPUT_SIZE
from .dataset import Findings, Sample

_SHAPE = (INPUT_SIZE, INPUT_SIZE, 3)
_BYTES = INPUT_SIZE * INPUT_SIZE * 3


class PixelStore:
    """The pictures at `paths` that can be read. Those that cannot are added to `findings`."""

    def __init__(self, paths: list[Path], scratch: Path, findings: Findings) -> None:
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._lock = threading.Lock()
        self._offsets = {path: index * _BYTES for index, path in enumerate(dict.fromkeys(paths))}

        def decode(path: Path) -> PictureError | None:
            try:
                pixels = load(path, INPUT_SIZE).pixels
            except PictureError as error:
                return error
            with self._lock:
                self._file.seek(self._offsets[path])
                self._file.write(pixels.tobytes())
            return None

        paths = list(self._offsets)
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            errors = list(tqdm(pool.map(decode, paths), "Reading pictures", len(paths), leave=False))
        finally:
            pool.shutdown(cancel_futures=True)
        for path, error in zip(paths, errors, strict=True):
            if error:
                findings.add("Left out, unreadable", f"{path} ({error})")
                del self._offsets[path]

    def __contains__(self, path: Path) -> bool:
        return path in self._offsets

    def __getitem__(self, path: Path) -> Pixels:
        with self._lock:
            self._file.seek(self._offsets[path])
            content = self._file.read(_BYTES)
        return np.frombuffer(content, np.uint8).reshape(_SHAPE)


@dataclass(frozen=True)
class Part:
    """The training or the validation pictures. `labels` index the run's classes."""

    samples: list[Sample]
    labels: NDArray[np.int64]
    store: PixelStore

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Pixels:
        return self.store[self.samples[index].path]

    def chances(self, balance: float) -> NDArray[np.float64]:
        """How often to draw each picture: rare classes more, much-photographed lesions less."""
        _, groups, sizes = np.unique([s.group for s in self.samples], return_inverse=True, return_counts=True)
        weights = sizes[groups] ** -0.5
        weights *= (np.bincount(self.labels) ** (1 - balance) / np.bincount(self.labels, weights))[
            self.labels
        ]
        return weights / weights.sum()
