"""What every backend offers, and the pool that lets threads share one."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from ..bundle import Graph
from ..errors import BackendError
from ..picture import Pixels

_STDERR = threading.RLock()


class Session(Protocol):
    """One loaded graph, for one thread at a time."""

    backend: str

    def run(self, batch: Pixels) -> list[np.ndarray]:
        """From a (1, size, size, 3) picture to the graph's outputs, in arrays that the caller may keep."""


class Output(NamedTuple):
    scores: np.ndarray
    backend: str
    ms: float
    extra: np.ndarray | None = None
    """A CNN member's activation map, or the segmenter's cut-out."""


class Sessions:
    """As many sessions of one graph as threads use it at once."""

    def __init__(self, graph: Graph, load: Callable[[], Session]) -> None:
        self.graph = graph
        self._load = load
        self._idle = [self._new()]
        self.backend = self._idle[0].backend
        self.bytes = graph.files["onnx" if self.backend.startswith("onnx") else "tflite"].path.stat().st_size

    def _new(self) -> Session:
        try:
            return self._load()
        except (RuntimeError, ValueError, OSError) as error:
            raise BackendError(f"cannot load {self.graph.name}: {error}") from error

    def run(self, pixels: Pixels) -> Output:
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new()
        start = time.perf_counter()
        try:
            scores, *extra = (batch[0] for batch in session.run(pixels[None]))
        except (RuntimeError, ValueError) as error:
            raise BackendError(f"{self.graph.name} failed on {session.backend}: {error}") from error
        ms = (time.perf_counter() - start) * 1000
        self._idle.append(session)
        if scores.size != self.graph.outputs or not np.isfinite(scores).all():
            raise BackendError(
                f"{self.graph.name} gave {scores}: expected {self.graph.outputs} finite numbers"
            )
        return Output(scores, session.backend, ms, *extra[:1])


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what native code writes to standard error. The runtimes have no switch for their logs."""
    if os.environ.get("SKINEDGE_VERBOSE"):
        yield
        return
    with _STDERR, open(os.devnull, "wb") as nowhere:
        sys.stderr.flush()
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
