"""A camera or a video file as a stream of steady answers, for `skinedge watch`."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from .backends.session import quiet
from .classifier import Classifier
from .decision import average
from .errors import SkinedgeError
from .result import Result

MEMORY_SECONDS = 0.5  # A frame's weight in the answer falls to 1/e in this time.


class Frame(NamedTuple):
    number: int
    seconds: float
    bgr: np.ndarray


def newest_frames(source: str) -> Iterator[Frame]:
    """Always the newest frame: those that came while the caller was busy are dropped.

    `source` is a camera's number, a device or a file. A file plays at its own speed.
    """
    if not (source.isdecimal() or os.path.exists(source)):  # OpenCV would also open a network address.
        raise SkinedgeError(f"cannot open {source}: expected a camera's number, a device or a video file")
    with quiet():
        capture = cv2.VideoCapture(int(source) if source.isdecimal() else os.path.abspath(source))
    if not capture.isOpened():
        raise SkinedgeError(f"cannot open {source} as a camera or a video")
    rate = capture.get(cv2.CAP_PROP_FPS)
    period = 1 / (rate if rate > 0 else 30) if os.path.isfile(source) else None
    newest: deque[Frame] = deque(maxlen=1)
    arrived, ended = threading.Event(), threading.Event()

    def read() -> None:
        start, number = time.monotonic(), 0
        try:
            while not ended.is_set() and (grabbed := capture.read())[0]:
                seconds = number * period if period else time.monotonic() - start
                ended.wait(start + seconds - time.monotonic())
                newest.append(Frame(number, seconds, grabbed[1]))
                arrived.set()
                number += 1
        finally:
            capture.release()
            ended.set()
            arrived.set()

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while not ended.is_set() or newest:
            if newest:
                yield newest.pop()
            else:
                arrived.wait()
                arrived.clear()
    finally:
        ended.set()
        reader.join(2)


class Steadier:
    """Votes on each member's recent average. A refused frame is told at once, and starts it afresh."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._average: Result | None = None
        self._seconds = 0.0

    def add(self, result: Result, seconds: float) -> Result:
        if result.status != "ok":
            self._average = None
            return result
        if self._average and self._average.modality == result.modality:
            kept, classifier = math.exp((self._seconds - seconds) / MEMORY_SECONDS), self._classifier
            result = average([result, self._average], [1 - kept, kept], classifier.bundle, classifier.vote)
        self._average, self._seconds = result, seconds
        return result


def watch(classifier: Classifier, source: str) -> Iterator[tuple[Frame, Result, float]]:
    """Each frame that was classified, the steadied result, and the recent frames a second."""
    steadier = Steadier(classifier)
    done = deque([time.monotonic()], maxlen=30)
    for frame in newest_frames(source):
        result = classifier.classify(cv2.cvtColor(frame.bgr, cv2.COLOR_BGR2RGB))
        done.append(time.monotonic())
        yield (
            frame,
            steadier.add(replace(result, path=source), frame.seconds),
            (len(done) - 1) / (done[-1] - done[0]),
        )
    if len(done) == 1:
        raise SkinedgeError(f"{source} gave no frames")
