"""Finding the photo inside its borders. The web page repeats this in JavaScript.

Three kinds of border are trimmed:

- black, of any shape;
- neutral dark grey, of any shape, around something much brighter: a clip-on dermatoscope's surround;
- any other plain colour, but only where it ends in straight edges, and one is sharp. No lesion has those,
  so plain skin is never taken for a border.
"""

from typing import Any

import numpy as np

Pixels = np.ndarray[Any, np.dtype[np.uint8]]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the frame."""
_Lines = tuple[int, int, int, int]
"""The same in pixels."""

WHOLE: Box = (0, 0, 1, 1)
BLACK = 32  # A pixel with no channel above this is black.
DARK_GREY = 96  # The lightest surround that may have any shape.
NOISE = 12  # Colours whose channels differ by no more than this are the same.
PLAIN = 5  # Three quarters of a border's outermost line are this close to its colour.


def may_have_border(pixels: Pixels) -> bool:
    """A quick look at a small copy, which spares most photos the larger one that `content_box` wants."""
    corners = pixels[0, 0].max(), pixels[-1, -1].max()  # Any bar covers one of these two.
    return min(corners) <= BLACK or _inside_plain(pixels) is not None


def content_box(pixels: Pixels) -> Box:
    """What lies inside the borders of an RGB picture. Borders may be nested, as in a screenshot."""
    height, width = pixels.shape[:2]
    x = y = 0
    for inside in (_inside_black, _inside_plain, _inside_plain, _inside_plain, _inside_black):
        if lines := inside(pixels):
            left, top, right, bottom = lines
            if right - left >= width / 8 and bottom - top >= height / 8:
                pixels, x, y = pixels[top:bottom, left:right], x + left, y + top
    return x / width, y / height, (x + pixels.shape[1]) / width, (y + pixels.shape[0]) / height


def _inside_black(pixels: Pixels) -> _Lines | None:
    return _around(_distance(pixels, [0, 0, 0]) > BLACK)


def _inside_plain(pixels: Pixels) -> _Lines | None:
    """Tries the colour of each side that is plain."""
    for side in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]):
        ordered, count = np.sort(side, axis=0, kind="stable"), len(side)
        low, colour, high = (ordered[at].tolist() for at in (count // 4, count // 2, (3 * count - 1) // 4))
        # The quartiles rule out most sides, at less cost.
        if any(max(b - a, c - b) > PLAIN for a, b, c in zip(low, colour, high, strict=True)):
            continue
        if (_distance(side, colour) <= PLAIN).mean() < 0.75:
            continue
        distance = _distance(pixels, colour)
        lines = _rectangle(distance)
        if not lines and BLACK - NOISE < max(colour) <= min(DARK_GREY, min(colour) + NOISE):
            lines = _around(distance > NOISE)
            if lines and pixels[lines[1] : lines[3], lines[0] : lines[2]].mean() < max(colour) + 3 * NOISE:
                lines = None
        if lines:
            return lines
    return None


def _distance(pixels: Pixels, colour: list[int]) -> np.ndarray:
    """Each pixel's largest difference from `colour` in any channel."""
    red, green, blue = (np.abs(pixels[..., i] - np.int16(colour[i]), dtype=np.int16) for i in range(3))
    return np.maximum(np.maximum(red, green), blue)


def _around(content: np.ndarray) -> _Lines | None:
    """The box around content of any shape."""
    columns, rows = (content.mean(axis=axis) > 0.02 for axis in (0, 1))
    if min(columns.mean(), rows.mean()) < 1 / 8:  # A dark picture, not a framed one.
        return None
    return _spanned(columns, rows)


def _rectangle(distance: np.ndarray) -> _Lines | None:
    """The box of a photo with straight edges. Sparse lines, such as a caption's, stay outside it."""
    content = distance > NOISE
    columns, rows = (content.mean(axis=axis) for axis in (0, 1))
    if not (lines := _spanned(columns > columns.max() / 2, rows > rows.max() / 2)):
        return None
    left, top, right, bottom = lines
    sharp = []
    for across, start, end in ((distance[:, left:right], top, bottom), (distance[top:bottom].T, left, right)):
        step = 2 + len(across) // 100
        if end - start <= step:
            return None
        for ordered, edge in ((across, start), (across[::-1], len(across) - end)):
            outer, inner = ordered[max(0, edge - step)], ordered[edge + step]
            if edge:
                if (outer > NOISE).mean() > 0.2:
                    return None
                sharp.append((inner > 2 * NOISE).mean() >= 0.7)
    # Along some edges, the photo may have nearly the border's colour.
    return lines if any(sharp) else None


def _spanned(columns: np.ndarray, rows: np.ndarray) -> _Lines | None:
    """From the first marked column and row to the last. None if that is nothing, or everything."""
    spans = []
    for marked in (columns, rows):
        if not marked.any():
            return None
        first, last = np.flatnonzero(marked)[[0, -1]].tolist()
        # A border's edge falls within a line, so that line goes too.
        spans.append((first + (first > 0), last + (last == len(marked) - 1)))
    (left, right), (top, bottom) = spans
    lines = left, top, right, bottom
    return lines if left < right and top < bottom and lines != (0, 0, len(columns), len(rows)) else None
