"""Colour spaces, histograms, moments and texture, in operators that TFLite and ONNX have.

Counting is done with matrix products, which XNNPACK runs fast: a histogram is a region's weights
times one-hot levels, and a co-occurrence matrix is one-hot levels times their shifted selves.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

LEVELS = 16
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)

Spans = Mapping[str, tuple[float, float]]  # What each channel's histogram spans. The end bins take the rest.


def hsv(rgb: tf.Tensor) -> tf.Tensor:
    """From 0..1. Hue is in degrees and half a turn on, so that skin's reds do not straddle zero."""
    red, green, blue = tf.split(rgb, 3, axis=-1)
    value = tf.maximum(tf.maximum(red, green), blue)
    chroma = value - tf.minimum(tf.minimum(red, green), blue)
    step = 60 / (chroma + 1e-7)
    hue = tf.where(
        red >= value,
        180 + (green - blue) * step,
        tf.where(green >= value, 300 + (blue - red) * step, 60 + (red - green) * step),
    )
    return tf.concat([hue, chroma / (value + 1e-7), value], axis=-1)


def hsl(rgb: tf.Tensor) -> tf.Tensor:
    """Hue as in `hsv`, saturation and lightness."""
    high, low = tf.reduce_max(rgb, axis=-1, keepdims=True), tf.reduce_min(rgb, axis=-1, keepdims=True)
    saturation = (high - low) / (1 - tf.abs(high + low - 1) + 1e-6)
    return tf.concat([hsv(rgb)[..., :1], saturation, (high + low) / 2], axis=-1)


def cmyk(rgb: tf.Tensor) -> tf.Tensor:
    high = tf.reduce_max(rgb, axis=-1, keepdims=True)
    return tf.concat([(high - rgb) / (high + 1e-7), 1 - high], axis=-1)


def xyz(rgb: tf.Tensor) -> tf.Tensor:
    """As shares of D65's white, from (pixels, 3) sRGB in 0..1."""
    linear = tf.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    return linear @ (_XYZ / _XYZ.sum(axis=1, keepdims=True)).T.astype(np.float32)


def lab(rgb: tf.Tensor) -> tf.Tensor:
    shares = xyz(rgb)
    root = tf.where(shares > 0.008856, tf.maximum(shares, 1e-6) ** (1 / 3), 7.787 * shares + 16 / 116)
    return root @ _LAB.T - np.array([16, 0, 0], np.float32)


def one_hot(values: tf.Tensor, levels: int) -> tf.Tensor:
    """One more axis, with a one at the whole part of each value, clipped to the levels."""
    level = tf.floor(tf.clip_by_value(values, 0, levels - 1))
    return tf.nn.relu(1 - tf.abs(level[..., None] - np.arange(levels, dtype=np.float32)))


def histograms(values: tf.Tensor, regions: tf.Tensor, spans: Spans, count: int) -> tf.Tensor:
    """From (N, pixels, channels) values and (N, regions, pixels) weights, (N, regions, channels x count)."""
    low, high = np.array(list(spans.values()), np.float32).T
    bins = one_hot((values - low) * (count / (high - low)), count)
    return regions @ tf.reshape(bins, (-1, values.shape[1], len(spans) * count))


def moments(values: tf.Tensor, regions: tf.Tensor, spans: Spans) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Mean, standard deviation and skewness, each (N, regions, channels)."""
    centre = tf.reduce_mean(values, axis=1, keepdims=True)  # Taking it off first spares float32.
    x = values - centre
    mean, square, cube = regions @ x, regions @ (x * x), regions @ (x * x * x)
    floor = np.array([(1e-3 * (high - low)) ** 2 for low, high in spans.values()], np.float32)
    variance = tf.maximum(square - mean * mean, floor)
    deviation = tf.sqrt(variance)
    return (
        mean + centre,
        deviation,
        (cube - 3 * mean * square + 2 * mean * mean * mean) / (variance * deviation),
    )


def texture(levels: tf.Tensor, steps: Sequence[tuple[int, int]] = ((0, 1), (1, 0))) -> tf.Tensor:
    """Contrast, energy, correlation, homogeneity and entropy of (N, side, side) values from 0 to LEVELS.

    The co-occurrence matrix is symmetric, and pools the pairs that lie `steps` of (down, across) apart.
    """
    hot = one_hot(levels, LEVELS)
    side = levels.shape[1]
    pairs = [(side - down) * (side - abs(across)) for down, across in steps]

    def count(down: int, across: int) -> tf.Tensor:
        left, right = max(-across, 0), max(across, 0)
        ends = hot[:, : side - down, left : side - right], hot[:, down:, right : side - left]
        flat = (tf.reshape(end, (-1, end.shape[1] * end.shape[2], LEVELS)) for end in ends)
        return tf.matmul(*flat, transpose_a=True)

    counts = sum(count(*step) for step in steps)
    shares = tf.reshape(counts + tf.transpose(counts, (0, 2, 1)), (-1, LEVELS**2)) / (2 * sum(pairs))
    i, j = np.indices((LEVELS, LEVELS), np.float32).reshape(2, -1) - (LEVELS - 1) / 2
    weights = np.column_stack([(i - j) ** 2, 1 / (1 + (i - j) ** 2), i, i * i]).astype(np.float32)
    contrast, homogeneity, mean, square = tf.split(shares @ weights, 4, axis=1)
    correlation = 1 - contrast / (2 * tf.maximum(square - mean * mean, 1e-4))
    energy = tf.sqrt(tf.reduce_sum(shares * shares, axis=1, keepdims=True))
    entropy = -tf.reduce_sum(shares * tf.math.log(shares + 1e-12), axis=1, keepdims=True)
    return tf.concat([contrast, energy, correlation, homogeneity, entropy], axis=1)
