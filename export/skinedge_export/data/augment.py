"""Random changes that leave the diagnosis as it is: the view, the light, and the camera's processing."""

import cv2
import numpy as np

from skinedge.picture import Pixels

from . import artifacts

_FILTERS = (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4)
_NOISE = np.random.default_rng(0).standard_normal((512, 512, 3), np.float32)


def view(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Turn, mirror, zoom, stretch and shift. Some views keep the pixel grid, and so all the detail."""
    if rng.random() < 0.5:
        pixels = cv2.flip(pixels, 1)
    if rng.random() < 0.2:
        return np.ascontiguousarray(np.rot90(pixels, int(rng.integers(4))))
    side = len(pixels)
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom = np.exp(rng.uniform(-0.15, 0.35) + rng.uniform(-0.12, 0.12) * np.array([1, -1]))
    linear = turn * zoom[:, None]
    centre = np.full(2, (side - 1) / 2)
    shift = centre + rng.uniform(-0.09, 0.09, 2) * side - linear @ centre
    return cv2.warpAffine(
        pixels,
        np.column_stack([linear, shift]),
        (side, side),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REFLECT_101,
    )


def light(pixels: Pixels, rng: np.random.Generator, strength: float = 1.0) -> Pixels:
    """Change exposure, white balance, contrast and saturation, as one colour matrix."""
    exposure, contrast, saturation = np.exp(rng.normal([-0.02, 0, 0], [0.1, 0.12, 0.12]) * strength)
    gains = exposure * np.exp(rng.normal(0, 0.04 * strength, 3))
    matrix = gains[:, None] * (saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114]))
    offset = (1 - contrast) * matrix @ cv2.mean(pixels)[:3]
    return cv2.transform(pixels, np.column_stack([contrast * matrix, offset]))


def tint(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Darker skin, or the cast of a lamp that the camera did not correct for."""
    if rng.random() < 0.5:
        gains = np.array([0.55, 0.42, 0.35]) ** (rng.uniform(0.15, 1.15) * rng.uniform(0.88, 1.12, 3))
    else:
        gains = np.exp(rng.uniform(-0.3, 0.3) * np.array([-0.85, 0, 1]) + rng.normal(0, 0.03, 3))
    return cv2.transform(pixels, np.diag(gains))


# In the order in which they happen to a photo, each with its chance.
_CONDITIONS = (
    (artifacts.farther, 0.1),
    (artifacts.ink, 0.08),
    (artifacts.hair, 0.15),
    (tint, 0.3),
    (artifacts.glare, 0.08),
    (artifacts.surround, 0.14),
)


def conditions(pixels: Pixels, rng: np.random.Generator, rate: float = 1.0) -> Pixels:
    """As pictures are really taken. `rate` scales the chance of each change."""
    for change, chance in _CONDITIONS:
        if rng.random() < chance * rate:
            pixels = change(pixels, rng)
    return pixels


def process(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Resample, soften or sharpen, add noise and compress, as cameras and apps do."""
    side = len(pixels)
    if rng.random() < 0.35:
        between = int(side * np.exp(rng.uniform(-0.25, 0.35)))
        for size in (between, side):
            pixels = cv2.resize(pixels, (size, size), interpolation=_FILTERS[rng.integers(len(_FILTERS))])
    if rng.random() < 0.6:
        softness = rng.uniform(-0.8, 0.8)
        pixels = cv2.addWeighted(pixels, 1 - softness, cv2.GaussianBlur(pixels, (3, 3), 0.8), softness, 0)
    if rng.random() < 0.25:
        row, column = rng.integers(len(_NOISE) - side, size=2)
        noise = _NOISE[row : row + side, column : column + side]
        pixels = cv2.addWeighted(pixels, 1, noise, rng.uniform(0.5, 3), 0, dtype=cv2.CV_8U)
    if rng.random() < 0.5:
        _, file = cv2.imencode(
            ".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 99))]
        )
        pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
    return pixels


def photographed(pixels: Pixels, rng: np.random.Generator, rate: float = 1.0) -> Pixels:
    """All that may happen to a view between the skin and the file. `rate` is that of `conditions`."""
    return process(light(conditions(pixels, rng, rate), rng), rng)
