"""What gets into real photos beside the lesion: hair, ink, glare, a lens's rim, and the skin around it."""

import cv2
import numpy as np

from skinedge.picture import Pixels

_INKS = ((70, 30, 120), (30, 40, 130), (25, 25, 35), (110, 60, 150))
_SUBPIXEL = 3  # Bits of OpenCV's fixed-point coordinates.


def _painted(pixels: Pixels, mask: Pixels, colour: np.ndarray, opacity: float) -> Pixels:
    share = mask.astype(np.float32) * np.float32(opacity / 255)
    paint = cv2.merge([np.full(mask.shape, level, np.uint8) for level in colour.clip(0, 255)])
    return cv2.blendLinear(paint, pixels, share, 1 - share)


def hair(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    side = len(pixels)
    mask, along = np.zeros((side, side), np.uint8), np.linspace(0, 1, 16)[:, None]
    thick = rng.random() < 0.3
    for start, bend, end in rng.uniform(-0.15, 1.15, (int(rng.integers(2, 32)), 3, 2)) * side:
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        points, width = (curve * 2**_SUBPIXEL).astype(np.int32), 1 + int(thick and rng.random() < 0.5)
        cv2.polylines(mask, [points], False, int(rng.integers(150, 256)), width, cv2.LINE_AA, _SUBPIXEL)
    shade = rng.uniform(170, 230) if rng.random() < 0.12 else rng.uniform(10, 80)
    return _painted(pixels, mask, shade * np.array([1, 0.8, 0.7]), rng.uniform(0.5, 1))


def ink(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """A surgical marker's dots, strokes or ring around the lesion, or a ruler's ticks."""
    side = len(pixels)
    mask, kind = np.zeros((side, side), np.uint8), rng.integers(4)
    reach, width = rng.uniform(0.33, 0.5) * side, max(1, int(rng.uniform(0.012, 0.05) * side))
    if kind == 0:
        axes, start = (int(reach), int(reach * rng.uniform(0.85, 1.15))), rng.uniform(0, 360)
        cv2.ellipse(mask, (side // 2, side // 2), axes, 0, start, start + rng.uniform(60, 400), 255, width)
    elif kind == 1:
        row = int(rng.uniform(0.03, 0.2) * side)
        mask[row : row + 2 + width, side // 6 : -side // 6 : int(rng.integers(4, 16))] = 255
        mask = np.ascontiguousarray(np.rot90(mask, int(rng.integers(4))))
    else:
        for angle in rng.uniform(0, 2 * np.pi, int(rng.integers(1, 8))):
            start = side / 2 + reach * np.array([np.cos(angle), np.sin(angle)])
            end = start + rng.normal(0, 0.08 * side * (kind == 2), 2)
            cv2.line(mask, start.astype(int).tolist(), end.astype(int).tolist(), 255, width * int(kind - 1))
    colour = np.array(_INKS[2 if kind == 1 else rng.integers(len(_INKS))]) + rng.normal(0, 12, 3)
    soft = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.3, 0.6 if kind == 1 else 2))
    return _painted(pixels, soft, colour, rng.uniform(0.45, 0.95))


def glare(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Small reflections, or a wide sheen."""
    side = len(pixels)
    mask, wide = np.zeros((side, side), np.uint8), rng.random() < 0.4
    for _ in range(int(rng.integers(1, 3 if wide else 14))):
        axes = (1 + rng.uniform(0.3, 1, 2) * side * (0.16 if wide else 0.035)).astype(int).tolist()
        cv2.ellipse(mask, rng.integers(side, size=2).tolist(), axes, rng.uniform(0, 180), 0, 360, 255, -1)
    soft = cv2.GaussianBlur(mask, (0, 0), rng.uniform(3, 10) if wide else rng.uniform(0.5, 2.5))
    return _painted(pixels, soft, np.full(3, 255), rng.uniform(0.5, 1))


def surround(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """A dermatoscope's round view, or what is left of a border."""
    side = len(pixels)
    if rng.random() < 0.8:
        axis = np.linspace(-1, 1, side, dtype=np.float32)
        x, y = axis + rng.normal(0, 0.03), axis[:, None] + rng.normal(0, 0.03)
        radius = np.hypot(x * rng.choice([1, 1, 4 / 3]), y)
        outside = ((radius - rng.uniform(0.85, 1.3)) / np.exp(rng.uniform(-4.5, -1.2))).clip(0, 1)
        mask = np.ascontiguousarray(np.rot90((255 * outside).astype(np.uint8), int(rng.integers(2))))
        level = rng.uniform(200, 255) if rng.random() < 0.1 else max(0, rng.uniform(-25, 90))
    else:
        top, bottom, left, right = (rng.uniform(-0.08, 0.14, 4).clip(0) * side).astype(int)
        mask, level = np.full((side, side), 255, np.uint8), rng.uniform(-30, 300)
        mask[top : side - bottom, left : side - right] = 0
    return _painted(pixels, mask, level + rng.normal(0, 3, 3), 1)


def farther(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """From up to three and a half times the distance, amid skin that is made from the picture's rim."""
    side = len(pixels)
    size = int(side / np.exp(rng.uniform(0.15, 1.25)))
    small = cv2.resize(pixels, (size, size), interpolation=cv2.INTER_AREA)
    top, left = ((side - size) * rng.uniform(0.35, 0.65, 2)).astype(int).tolist()
    margins, chance = (top, side - size - top, left, side - size - left), rng.random()
    if chance < 0.2:
        return cv2.copyMakeBorder(small, *margins, cv2.BORDER_REFLECT)
    padded = cv2.copyMakeBorder(small, *margins, cv2.BORDER_REPLICATE)
    if chance < 0.35:
        return padded
    rim = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    plain = np.full_like(pixels, np.median(rim, axis=0))
    skin = cv2.addWeighted(cv2.blur(padded, (41, 41)), share := rng.uniform(0, 0.7), plain, 1 - share, 0)
    inset = int(rng.integers(1 + size // 12))
    inside = np.zeros((side, side), np.float32)
    inside[top + inset : top + size - inset, left + inset : left + size - inset] = 1
    inside = cv2.blur(inside, (2 * inset + 1, 2 * inset + 1))
    return cv2.blendLinear(padded, skin, inside, 1 - inside)
