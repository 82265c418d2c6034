"""The frames of a camera or a video file, through OpenCV."""

import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing

import cv2

from .backends.session import quiet
from .errors import SkinedgeError
from .stream import Frame


def frames(source: str, whole_file: bool = False) -> Iterator[Frame]:
    """The frames of a camera's number, a device or a file, as RGB arrays.

    Frames that came while the caller was busy are dropped, and a file plays at its own speed. With
    `whole_file`, a file gives every frame, as fast as they are asked for. A camera that stops is an error.
    """
    is_number = source.isdecimal() and len(source) < 5
    if not (is_number or os.path.exists(source)):  # OpenCV would also open a network address.
        raise SkinedgeError(f"cannot open {source}: expected a camera's number, a device or a video file")
    with quiet():
        capture = cv2.VideoCapture(int(source) if is_number else os.path.abspath(source))
    if not capture.isOpened():
        raise SkinedgeError(f"cannot open {source} as a camera or a video")
    is_file = not is_number and os.path.isfile(source)
    stream = _read(capture, source, is_file)
    for frame in stream if is_file and whole_file else _newest(stream):
        yield frame._replace(picture=cv2.cvtColor(frame.picture, cv2.COLOR_BGR2RGB))


def _read(capture: "cv2.VideoCapture", source: str, is_file: bool) -> Generator[Frame, None, None]:
    rate, start = capture.get(cv2.CAP_PROP_FPS), time.monotonic()
    try:
        for number in itertools.count():
            got, bgr = capture.read()
            if not got:
                break
            yield Frame(
                number, number / (rate if rate > 0 else 30) if is_file else time.monotonic() - start, bgr
            )
    except cv2.error as error:
        raise SkinedgeError(f"cannot read {source}: {error}") from None
    finally:
        capture.release()
    if not number:
        raise SkinedgeError(f"{source} gave no frames")
    if not is_file:
        raise SkinedgeError(f"lost the camera {source} after {number} frames")


def _newest(stream: Generator[Frame, None, None]) -> Iterator[Frame]:
    """Reads on in another thread, and keeps only the newest frame. None comes before its time."""
    newest: deque[Frame] = deque(maxlen=1)
    errors: list[Exception] = []
    arrived, ended = threading.Event(), threading.Event()

    def read() -> None:
        start = time.monotonic()
        try:
            with closing(stream):
                for frame in stream:
                    if ended.wait(start + frame.seconds - time.monotonic()):
                        break
                    newest.append(frame)
                    arrived.set()
        except Exception as error:  # Raised again in the caller's thread.
            errors.append(error)
        finally:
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
    if errors:
        raise errors[0]
