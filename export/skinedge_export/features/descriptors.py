"""The sets of handcrafted features. Each turns (N, 224, 224, 3) uint8 pictures into (N, features)."""

import numpy as np
import tensorflow as tf

from . import filters
from .measures import LEVELS, LUMA, cmyk, histograms, hsl, hsv, lab, moments, texture, xyz

SIDE = 224
# Where skin and lesions lie, channel by channel.
_SIX = {
    "red": (0.2, 1), "green": (0.1, 0.9), "blue": (0.1, 0.9),
    "hue": (80, 230), "saturation": (0, 0.72), "value": (0.2, 1),
}  # fmt: skip
_NINE = _SIX | {"lightness": (15, 90), "a": (-4, 44), "b": (-20, 40)}
_SIXTEEN = _SIX | {
    "hsl hue": (80, 230), "hsl saturation": (0, 0.9), "hsl lightness": (0.15, 0.95),
    "x": (0, 0.8), "y": (0, 0.8), "z": (0, 0.8),
    "cyan": (0, 0.2), "magenta": (0, 0.6), "yellow": (0, 0.72), "black": (0, 0.8),
}  # fmt: skip


def _halved(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.avg_pool2d(x, 2, 2, "VALID")


def _row(parts: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(part, (-1, int(np.prod(part.shape[1:])))) for part in parts], axis=1)


def _areas(lightness: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Weights that sum to one for the centre, what is darker than the skin, and that skin; the dark share."""
    radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, side)] * 2)).astype(np.float32).ravel()
    centre, ring = (radius < 0.45).astype(np.float32), ((radius > 0.7) & (radius < 1.05)).astype(np.float32)
    skin = tf.reduce_sum(lightness * (ring / ring.sum()), axis=1, keepdims=True)
    dark = tf.sigmoid((skin - 8 - lightness) / 2) * (radius < 0.9).astype(np.float32) + 1e-3 * centre
    ones = tf.ones_like(skin)
    weights = tf.stack([ones * centre, dark, ones * ring], axis=1)
    return weights / tf.reduce_sum(weights, axis=2, keepdims=True), tf.reduce_mean(
        dark, axis=1, keepdims=True
    )


def regions(pixels: tf.Tensor) -> tf.Tensor:
    """400 features: colours of the centre, the dark area and the skin around, and texture at three scales."""
    fine = _halved(tf.cast(pixels, tf.float32)) / 255
    middle = _halved(fine)
    side = 42
    rgb = tf.reshape(tf.image.resize(middle, (side, side)), (-1, 3))
    colours = tf.reshape(tf.concat([rgb, hsv(rgb), lab(rgb)], axis=1), (-1, side * side, len(_NINE)))
    areas, dark_share = _areas(colours[..., 6], side)
    mean, deviation, skewness = moments(colours, areas, _NINE)
    parts = [
        tf.sqrt(histograms(colours, areas[:, :2], _NINE, 12) + 1e-4),  # The root evens their spread.
        mean,
        tf.math.log(deviation),
        tf.clip_by_value(skewness, -4, 4),
        mean[:, :2] - mean[:, 2:],
        deviation[:, :2] / (deviation[:, :2] + deviation[:, 2:]),
        tf.sqrt(dark_share),
    ]
    # Three scales of brightness, of redness, and of both without their slow changes.
    mixes = np.column_stack([LUMA, [1, -1, 0]]).astype(np.float32)
    for scale in (fine[:, 34:78, 34:78], middle[:, 8:48, 8:48], _halved(middle)):
        planes = tf.nn.conv2d(scale, mixes[None, None], 1, "VALID")
        detail = planes - tf.nn.avg_pool2d(planes, 3, 1, "SAME")
        centred = planes - tf.reduce_mean(planes, axis=(1, 2), keepdims=True)
        spread = tf.sqrt(tf.reduce_mean(centred * centred, axis=(1, 2), keepdims=True) + 1e-5)
        levels = tf.concat([centred * (3 / spread), detail * np.array([100, 250], np.float32)], axis=-1)
        stacked = tf.reshape(tf.transpose(levels + LEVELS / 2, (0, 3, 1, 2)), (-1, *scale.shape[1:3]))
        parts += [tf.reshape(texture(stacked), (-1, 4 * 5)), tf.math.log(spread)]
    return _row(parts)


def colour_texture(pixels: tf.Tensor) -> tf.Tensor:
    """386 features: 21 of each of 16 colour channels, 40 of co-occurrence, and 10 of Canny's edges."""
    fine = _halved(tf.cast(pixels, tf.float32))
    count = (fine.shape[1] // 2) ** 2
    rgb = tf.reshape(_halved(fine) / 255, (-1, 3))
    colours = tf.concat([rgb, hsv(rgb), hsl(rgb), xyz(rgb), cmyk(rgb)], axis=1)
    colours = tf.reshape(colours, (-1, count, len(_SIXTEEN)))
    whole = tf.ones_like(tf.transpose(colours[..., :1], (0, 2, 1))) / count
    mean, deviation, skewness = moments(colours, whole, _SIXTEEN)
    shares = tf.sqrt(histograms(colours, whole, _SIXTEEN, 18) + 1e-4)

    grey = filters.median(filters.equalise(filters.brightness(fine)))
    steps = [
        (far * down, far * across) for far in (1, 3) for down, across in ((0, 1), (1, 1), (1, 0), (1, -1))
    ]
    textures = [texture(grey[..., 0] * (LEVELS / 256), [step]) for step in steps]
    third = grey.shape[1] // 3
    edges = tf.nn.avg_pool2d(filters.edges(grey), third, third, "VALID")
    density = tf.reduce_mean(edges, axis=(1, 2))
    return _row(
        [shares, mean, tf.math.log(deviation), tf.clip_by_value(skewness, -4, 4), *textures, edges, density]
    )


DESCRIPTORS = {"regions": regions, "colour-texture": colour_texture}


def described(pixels: tf.Tensor, name: str) -> tf.Tensor:
    """By one of `DESCRIPTORS`, for pictures of any size."""
    return DESCRIPTORS[name](pixels if pixels.shape[1] == SIDE else tf.image.resize(pixels, (SIDE, SIDE)))
