"""Pictures that the gate should refuse, and odd ones that it should accept, made from good pictures."""

import cv2
import numpy as np

from skinedge.picture import Pixels


def blurred(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Badly out of focus, or shaken."""
    if rng.random() < 0.75:
        return cv2.GaussianBlur(pixels, (0, 0), np.exp(rng.uniform(np.log(2.2), np.log(12))))
    length = int(rng.integers(16, 40))
    return cv2.blur(cv2.GaussianBlur(pixels, (0, 0), 1), (length, 1) if rng.random() < 0.5 else (1, length))


def bare(pixels: Pixels, lesion: np.ndarray, rng: np.random.Generator) -> Pixels | None:
    """The largest square of skin clear of the `lesion` mask, enlarged and mirrored to fill the frame."""
    side = len(pixels)
    clear = np.pad((~lesion & (pixels.max(axis=2) > 70)).astype(np.uint8), 1)
    room = cv2.distanceTransform(cv2.erode(clear, np.ones((9, 9))), cv2.DIST_C, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(room.argmax(), room.shape)
    half = int(room.max()) - 1
    if half < side // 8:
        return None
    patch = pixels[row - half : row + half, column - half : column + half]
    size = min(side, int(2 * half * np.exp(rng.uniform(0, 1.3))))
    patch = cv2.resize(patch, (size, size), interpolation=cv2.INTER_CUBIC)
    return np.pad(patch, ((0, side - size), (0, side - size), (0, 0)), "reflect")


def unusual(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Dark skin, a dermatoscope's round view, a ruler, or slightly soft focus."""
    side = len(pixels)
    if rng.random() < 0.2:
        tint = np.array([0.62, 0.5, 0.42]) * np.exp(rng.normal(0, 0.05, 3)) * rng.uniform(0.7, 1.3)
        pixels = cv2.transform(pixels, np.diag(tint))
    if rng.random() < 0.08:
        pixels, (x, y) = pixels.copy(), rng.integers(side // 2, size=2) * [1, 2]
        for tick in range(int(rng.integers(10, 30))):
            cv2.line(pixels, (x + 4 * tick, y), (x + 4 * tick, y + (5 if tick % 5 else 9)), (40, 30, 30))
    if rng.random() < 0.15:
        axis = np.linspace(-1, 1, side, dtype=np.float32)
        edge = (rng.uniform(0.98, 1.3) - np.hypot(axis, axis[:, None])) / rng.uniform(0.01, 0.2)
        pixels = (pixels * edge.clip(0, 1)[..., None]).astype(np.uint8)
    if rng.random() < 0.15:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.1))
    return pixels


def disguised(pixels: Pixels, skin: Pixels, rng: np.random.Generator) -> Pixels:
    """A part of an ordinary photo, often in the colours of `skin`, so that colour alone cannot tell."""
    side = len(pixels)
    size = int(side * rng.uniform(0.3, 1.3))
    if size < side:
        row, column = rng.integers(side - size, size=2)
        pixels = cv2.resize(pixels[row : row + size, column : column + size], (side, side))
    chance = rng.random()
    if chance < 0.35:
        colours = skin[::8, ::8].reshape(-1, 3)
        ramp = cv2.blur(colours[np.argsort(colours.sum(axis=1)), None], (1, 31))
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        tinted = cv2.resize(ramp, (1, 256))[:, 0][cv2.equalizeHist(grey)]
        return cv2.addWeighted(tinted, 0.75, pixels, 0.25, 0)
    return np.ascontiguousarray(pixels[..., rng.permutation(3)]) if chance < 0.55 else pixels


def fur(side: int, rng: np.random.Generator) -> Pixels:
    """Bent strands in patches of light and shade, like a coat or wood: the things most like skin."""

    def field(rows: int, columns: int) -> np.ndarray:
        grid = rng.standard_normal((rows, columns), np.float32)
        return cv2.resize(grid, (side, side), interpolation=cv2.INTER_CUBIC)

    strands = field(int(rng.integers(50, 200)), int(rng.integers(6, 30)))
    y, x = np.indices((side, side), np.float32)
    bent = cv2.remap(
        strands, x + 25 * field(3, 3), y + 25 * field(3, 3), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    shade = rng.uniform(0.03, 0.16) * bent + rng.uniform(0.05, 0.3) * field(*rng.integers(3, 12, 2).tolist())
    coat = rng.uniform(120, 215) * np.array([1, 0.78, 0.6]) ** rng.uniform(0.3, 1.6)
    pixels = (coat * np.exp(shade[..., None] * [1, 1.15, 1.3])).clip(0, 255).astype(np.uint8)
    for _ in range(int(rng.integers(3))):  # A dark eye or knot must not make it a lesion.
        centre, axes = rng.integers(side, size=2).tolist(), rng.integers(8, side // 5, 2).tolist()
        cv2.ellipse(
            pixels, centre, axes, 0, 0, 360, (coat * rng.uniform(0.1, 0.6, 3)).tolist(), -1, cv2.LINE_AA
        )
    return pixels


def clutter(side: int, rng: np.random.Generator) -> Pixels:
    """Drawn things that are no photo of skin: flat colour, noise, shapes, stripes and writing."""

    def colour() -> list[int]:
        return rng.integers(256, size=3).tolist()

    cells = int(np.exp(rng.uniform(0, np.log(side))))
    grain = rng.normal(colour(), rng.uniform(0, 70), (cells, cells, 3)).clip(0, 255).astype(np.uint8)
    pixels = cv2.resize(grain, (side, side), interpolation=cv2.INTER_CUBIC)
    for _ in range(int(rng.integers(2)) * int(rng.integers(3, 25))):
        corner, other = rng.integers(side, size=(2, 2)).tolist()
        shape = rng.integers(3)
        if shape == 0:
            cv2.rectangle(pixels, corner, other, colour(), -1)
        elif shape == 1:
            cv2.line(pixels, corner, other, colour(), int(rng.integers(2, 12)))
        else:
            text = "".join(map(chr, rng.integers(48, 123, 12)))
            cv2.putText(pixels, text, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 1.5), colour())
    return pixels
