"""Drawn pictures in the manner of dermoscopy, for the sample, benchmarks, checks and tests. None is a lesion.

`python -m skinedge.drawn FILE` draws the sample picture.
"""

import functools
import sys

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]

BROWN: Colour = (140, 82, 56)
PIGMENTS: tuple[Colour, ...] = (BROWN, (84, 54, 52), (176, 112, 84), (150, 52, 84), (190, 120, 130))


def _noise(cells: int, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    grid = rng.standard_normal((cells * 3 // 4, cells), np.float32)
    return np.asarray(Image.fromarray(grid).resize(size, Image.Resampling.BICUBIC))


def _shape(size: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the patch's centre: as a share of its reach, and plainly, squared."""
    x = np.linspace(-4 / 3, 4 / 3, size[0], dtype=np.float32) - rng.uniform(-0.1, 0.1)
    y = np.linspace(-1, 1, size[1], dtype=np.float32)[:, None] - rng.uniform(-0.1, 0.1)
    radius = np.hypot(x / rng.uniform(0.55, 0.8), y / rng.uniform(0.45, 0.7))
    for cells, strength in ((7, 0.08), (20, 0.05), (60, 0.04)):
        radius = radius + strength * _noise(cells, size, rng)
    return radius, x**2 + y**2


def mask(seed: int = 0, size: tuple[int, int] = (600, 450)) -> Image.Image:
    """Of `lesion` with that seed and size."""
    return Image.fromarray(_shape(size, np.random.default_rng(seed))[0] < 1)


def lesion(seed: int = 0, pigment: Colour | None = None, size: tuple[int, int] = (600, 450)) -> Image.Image:
    """An uneven, netted patch of `pigment` on mottled skin, with a few hairs."""
    rng = np.random.default_rng(seed)
    width, noise = size[0], functools.partial(_noise, size=size, rng=rng)
    radius, square = _shape(size, rng)
    patch = 1 / (1 + np.exp(np.minimum(9 * (radius - 1), 30)))
    net = np.exp(-4 * noise(110) ** 2)
    depth = patch * (0.7 + 0.3 * net + 0.5 * np.maximum(1 - radius, 0) + 0.12 * noise(14) + 0.08 * noise(45))

    skin = np.array([224, 166, 164]) + rng.normal(0, 5, 3)
    colour = np.array(PIGMENTS[seed % len(PIGMENTS)] if pigment is None else pigment)
    light = 1 - 0.035 * square + 0.008 * noise(10) + 0.01 * noise(70) + 0.008 * noise(240)
    flush = (0.012 * noise(30) + 0.008 * noise(130))[..., None] * np.array([0, 1, 0.9])
    pixels = skin * (colour / skin) ** depth[..., None] * (light[..., None] + flush)
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    along = np.linspace(0, 1, 40)[:, None]
    for _ in range(3):
        start, bend, end = rng.uniform(0, 1, 2) * size + rng.normal(0, width / 6, (3, 2))
        points = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        ImageDraw.Draw(image, "RGBA").line(points.ravel().tolist(), (110, 70, 56, 110), max(1, width // 500))
    return image


if __name__ == "__main__":
    lesion().save(sys.argv[1], quality=92, comment="Drawn by skinedge.drawn; not a real lesion")
