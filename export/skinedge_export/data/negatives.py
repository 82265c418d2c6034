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


def plain_corner(pixels: Pixels) -> Pixels | None:
    """For a picture with no mask: its evenest corner, mirrored to fill the frame, if that is plain skin."""
    size = len(pixels) // 4
    corners = [np.rot90(pixels, turns)[:size, :size] for turns in range(4)]
    spreads = [corner.std(axis=(0, 1)).max() / (corner.mean() + 1) for corner in corners]
    if min(spreads) > 0.06:
        return None
    half = cv2.resize(np.ascontiguousarray(corners[np.argmin(spreads)]), None, fx=2, fy=2)
    return np.pad(half, ((0, len(pixels) - len(half)),) * 2 + ((0, 0),), "reflect")


def swapped(pixels: Pixels) -> Pixels:
    """Red for blue. A picture with as much of each would stay a good one, so it is made warmer first."""
    red, _, blue, _ = cv2.mean(pixels)
    gain = min(1, 0.88 * (red + 1) / (blue + 1))
    return cv2.transform(pixels, np.array([[0, 0, gain], [0, 1, 0], [1, 0, 0]]))


def unusual(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Dark skin, a faint lesion, or slightly soft focus."""
    if rng.random() < 0.2:
        tint = np.array([0.62, 0.5, 0.42]) * np.exp(rng.normal(0, 0.05, 3)) * rng.uniform(0.7, 1.3)
        pixels = cv2.transform(pixels, np.diag(tint))
    if rng.random() < 0.1:
        faint = rng.uniform(0.2, 0.5)
        pixels = cv2.addWeighted(pixels, 1 - faint, np.full_like(pixels, cv2.mean(pixels)[:3]), faint, 0)
    if rng.random() < 0.15:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.1))
    return pixels


def thing(photo: Pixels | None, skin: Pixels, rng: np.random.Generator) -> Pixels:
    """No lesion: a part of an ordinary `photo`, or something drawn. It may lie on a plain ground."""
    if photo is None or rng.random() < 0.3:
        photo = (fur, clutter, fabric)[rng.integers(3)](len(skin), rng)
    elif rng.random() < 0.2:
        return on_a_ground(photo, skin, rng)
    return disguised(photo, skin, rng)


def on_a_ground(photo: Pixels, skin: Pixels, rng: np.random.Generator) -> Pixels:
    """A thing in the middle of a table or a sheet, as a lesion is in the middle of skin."""
    side = len(photo)
    angles = np.sort(rng.uniform(0, 2 * np.pi, int(rng.integers(5, 24))))
    reach = side * rng.uniform(0.25, 0.45) * rng.uniform(rng.uniform(0.4, 1), 1, (len(angles), 1))
    outline = side / 2 + reach * np.column_stack([np.cos(angles), np.sin(angles)])
    inside = cv2.fillPoly(np.zeros((side, side), np.float32), [outline.astype(np.int32)], (1,))
    inside = cv2.blur(inside, (3, 3))
    colour = (
        np.median(skin[::16, ::16], axis=(0, 1))
        if rng.random() < 0.5
        else rng.normal(rng.uniform(90, 245), 8, 3)
    )
    return cv2.blendLinear(photo, np.full_like(photo, colour.clip(0, 255)), inside, 1 - inside)


def disguised(pixels: Pixels, skin: Pixels, rng: np.random.Generator) -> Pixels:
    """A part of an ordinary photo, often in the colours of `skin`, so that colour alone cannot tell."""
    side = len(pixels)
    size = int(side * rng.uniform(0.18, 1.2))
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


def fabric(side: int, rng: np.random.Generator) -> Pixels:
    """Woven, knitted or ribbed cloth, with folds."""
    y, x = np.indices((side, side), np.float32)
    folds, wobble = (
        cv2.resize(rng.standard_normal((n, n), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
        for n in (4, 12)
    )
    rate, other = np.exp(rng.uniform(-1.5, 0.5)) * np.array([1, rng.choice([0.1, 0.5, 1])], np.float32)
    across, down = np.sin(rate * (x + 4 * folds + wobble)), np.sin(other * (y + 4 * folds))
    weave = across * down if rng.random() < 0.5 else np.maximum(across, down)
    shade = rng.uniform(0.05, 0.35) * weave + rng.uniform(0, 0.2) * folds
    shade += rng.uniform(0.01, 0.08) * rng.standard_normal((side, side), np.float32)
    return (rng.uniform(50, 220, 3) * np.exp(shade[..., None])).clip(0, 255).astype(np.uint8)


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
