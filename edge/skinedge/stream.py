"""Classifying any stream of frames: a running average within each view, and its best frame."""

import math
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from .capture import Capture
from .classifier import Classifier
from .decision import average
from .errors import PictureError, SkinedgeError
from .picture import Source, to_image
from .result import Result

MEMORY_SECONDS = 0.5  # A frame's weight in the answer falls to 1/e in this time.
STEADY_SECONDS = 0.4  # A view is captured once it has had usable frames for this long.
_THUMBNAIL, _SHAKE = 32, 3  # A view may move by 3 of its thumbnail's 32 pixels.
_SAME_VIEW = 0.3  # The most by which two thumbnails differ, as a share of their contrast.


class Frame(NamedTuple):
    number: int
    seconds: float
    picture: Source


class Update(NamedTuple):
    """What a stream says after one frame."""

    frame: int
    seconds: float
    result: Result
    """The vote on the recent frames of this view, or this frame's refusal."""
    captured: Path | None
    """The file of this view's best frame, if it was written or replaced just now."""


def classify_frames(
    classifier: Classifier,
    frames: Iterable[Source | Frame],
    fps: float | None = None,
    capture: str | os.PathLike[str] | None = None,
) -> Iterator[Update]:
    """An update for each frame. Only then is the next one asked for, so a camera may reuse its buffer.

    Args:
        frames: RGB arrays, or anything else that `Classifier.classify` takes.
        fps: The rate of a recording. Without it, frames are timed as they arrive.
        capture: A folder for the sharpest frame of each steady view, and that frame's result.
    """
    if fps is not None and not fps > 0:
        raise SkinedgeError(f"expected a frame rate above 0, got {fps}")
    folder = None if capture is None else Path(capture)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    return _updates(classifier, _timed(frames, fps), folder)


def _timed(frames: Iterable[Source | Frame], fps: float | None) -> Iterator[Frame]:
    start = time.monotonic()
    for number, frame in enumerate(frames):
        seconds = number / fps if fps else time.monotonic() - start
        yield frame if isinstance(frame, Frame) else Frame(number, seconds, frame)


def _updates(classifier: Classifier, frames: Iterable[Frame], folder: Path | None) -> Iterator[Update]:
    view = _View(None, classifier, folder)
    for number, seconds, picture in frames:
        try:
            image = to_image(picture)
            thumbnail = _thumbnail(image)
        except PictureError:
            yield Update(number, seconds, classifier.classify(picture), None)
            continue
        result = classifier.classify(image)
        if not view.shows(thumbnail):
            view = _View(thumbnail, classifier, folder)
        yield Update(number, seconds, *view.add(image, result, seconds))


class _View:
    """The frames in which the camera points at one place. Nothing of one view carries over to the next."""

    def __init__(self, thumbnail: np.ndarray | None, classifier: Classifier, folder: Path | None) -> None:
        self._thumbnail, self._classifier = thumbnail, classifier
        self._capture = Capture(folder) if folder else None
        self._average: Result | None = None
        self._first, self._last = math.inf, 0.0

    def shows(self, thumbnail: np.ndarray) -> bool:
        return self._thumbnail is not None and _difference(self._thumbnail, thumbnail) <= _SAME_VIEW

    def add(self, image: Image.Image, result: Result, seconds: float) -> tuple[Result, Path | None]:
        if result.status != "ok":
            self._average = None
            return result, None
        self._first, saved = min(self._first, seconds), None
        if self._capture:
            self._capture.offer(image, result)
            if seconds - self._first >= STEADY_SECONDS:
                saved = self._capture.save()
        if self._average and self._average.modality == result.modality:
            kept, classifier = math.exp((self._last - seconds) / MEMORY_SECONDS), self._classifier
            result = average([result, self._average], [1 - kept, kept], classifier.bundle, classifier.vote)
        self._average, self._last = result, seconds
        return result, saved


def _thumbnail(image: Image.Image) -> np.ndarray:
    """Relative to its mean, so that a change of exposure or white balance is no new view."""
    small = image.resize((4 * _THUMBNAIL,) * 2, Image.Resampling.NEAREST).convert("RGB").reduce(4)
    pixels = np.asarray(small, np.float32) + 1
    return pixels / pixels.mean(axis=(0, 1))


def _difference(first: np.ndarray, other: np.ndarray) -> float:
    """At the shift that fits best, as a share of the contrast."""
    centre = first[_SHAKE:-_SHAKE, _SHAKE:-_SHAKE]
    errors = sliding_window_view(other, centre.shape) - centre
    return float(errors.reshape(-1, centre.size).std(axis=1).min() / (centre.std() + 0.02))
