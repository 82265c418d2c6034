"""What every backend offers, and the pool that lets threads share one."""

import ctypes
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
from ..workers import FORKABLE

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
    """A CNN member's activation map, the segmenter's cut-out, or the gate's scores for the modalities."""


class Sessions:
    """As many sessions of one graph as threads use it at once.

    A session with threads or a device of its own does not survive a fork. For those, `load_in_child` makes
    the ones that a forked process uses.
    """

    def __init__(
        self, graph: Graph, load: Callable[[], Session], load_in_child: Callable[[], Session] | None = None
    ) -> None:
        self.graph = graph
        self._load, self._load_in_child = load, load_in_child
        self._idle = [self._new()]
        self.backend = self._idle[0].backend
        self.bytes = graph.files["onnx" if self.backend.startswith("onnx") else "tflite"].path.stat().st_size
        FORKABLE.add(self)

    def after_fork(self) -> None:
        if self._load_in_child:
            # Never freed, even at exit: that would wait for threads that this process does not have.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._idle))
            self._load, self._idle = self._load_in_child, []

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
        except (RuntimeError, ValueError, IndexError) as error:
            raise BackendError(f"{self.graph.name} failed on {session.backend}: {error}") from error
        ms = (time.perf_counter() - start) * 1000
        self._idle.append(session)
        if scores.size != self.graph.outputs or not np.isfinite(scores).all():
            raise BackendError(
                f"{self.graph.name} gave {scores}: expected {self.graph.outputs} finite numbers"
            )
        return Output(scores, session.backend, ms, *extra[:1])


def hides_logs() -> bool:
    return os.environ.get("SKINEDGE_VERBOSE") == "0"


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what native code writes to standard error. The runtimes have no switch for their logs.

    That drops what other threads write meanwhile too, so it takes SKINEDGE_VERBOSE=0, which the command sets.
    """
    if not hides_logs():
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
