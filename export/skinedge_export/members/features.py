"""Colour and texture features, in operators that TFLite and ONNX have. Training and the graph share them.

Counting is done with matrix products, which XNNPACK runs fast: a histogram is a region's weights
times one-hot levels, and a co-occurrence matrix is one-hot levels times their shifted selves.
"""

import numpy as np
import tensorflow as tf

BINS = 12
LEVELS = 16
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)

# What the histograms span, channel by channel: where skin and lesions lie. The end bins take the rest.
CHANNELS = {
    "red": (0.2, 1), "green": (0.1, 0.9), "blue": (0.1, 0.9),
    "hue": (80, 230), "saturation": (0, 0.72), "value": (0.2, 1),
    "lightness": (15, 90), "a": (-4, 44), "b": (-20, 40),
}  # fmt: skip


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


def lab(rgb: tf.Tensor) -> tf.Tensor:
    """CIELAB under D65, from (pixels, 3) sRGB in 0..1."""
    linear = tf.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = linear @ (_XYZ / _XYZ.sum(axis=1, keepdims=True)).T.astype(np.float32)
    root = tf.where(xyz > 0.008856, tf.maximum(xyz, 1e-6) ** (1 / 3), 7.787 * xyz + 16 / 116)
    return root @ _LAB.T - np.array([16, 0, 0], np.float32)


def one_hot(values: tf.Tensor, levels: int) -> tf.Tensor:
    """One more axis, with a one at the whole part of each value, clipped to the levels."""
    level = tf.floor(tf.clip_by_value(values, 0, levels - 1))
    return tf.nn.relu(1 - tf.abs(level[..., None] - np.arange(levels, dtype=np.float32)))


def histograms(values: tf.Tensor, regions: tf.Tensor) -> tf.Tensor:
    """From (N, pixels, channels) values and (N, regions, pixels) weights, (N, regions, channels x bins)."""
    low, high = np.array(list(CHANNELS.values()), np.float32).T
    bins = one_hot((values - low) * (BINS / (high - low)), BINS)
    return regions @ tf.reshape(bins, (-1, values.shape[1], len(CHANNELS) * BINS))


def moments(values: tf.Tensor, regions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Mean, standard deviation and skewness, each (N, regions, channels)."""
    centre = tf.reduce_mean(values, axis=1, keepdims=True)  # Taking it off first spares float32.
    x = values - centre
    mean, square, cube = regions @ x, regions @ (x * x), regions @ (x * x * x)
    floor = np.array([(1e-3 * (high - low)) ** 2 for low, high in CHANNELS.values()], np.float32)
    variance = tf.maximum(square - mean * mean, floor)
    deviation = tf.sqrt(variance)
    return (
        mean + centre,
        deviation,
        (cube - 3 * mean * square + 2 * mean * mean * mean) / (variance * deviation),
    )


def texture(levels: tf.Tensor) -> tf.Tensor:
    """Contrast, energy, correlation, homogeneity and entropy of (N, side, side) values from 0 to LEVELS.

    The co-occurrence matrix is symmetric, and pools neighbours to the right and below.
    """
    hot = one_hot(levels, LEVELS)
    pairs = levels.shape[1] * (levels.shape[1] - 1)

    def count(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        return tf.matmul(*(tf.reshape(x, (-1, pairs, LEVELS)) for x in (one, other)), transpose_a=True)

    counts = count(hot[:, :, :-1], hot[:, :, 1:]) + count(hot[:, :-1], hot[:, 1:])
    shares = tf.reshape(counts + tf.transpose(counts, (0, 2, 1)), (-1, LEVELS**2)) / (4 * pairs)
    i, j = np.indices((LEVELS, LEVELS), np.float32).reshape(2, -1) - (LEVELS - 1) / 2
    weights = np.column_stack([(i - j) ** 2, 1 / (1 + (i - j) ** 2), i, i * i]).astype(np.float32)
    contrast, homogeneity, mean, square = tf.split(shares @ weights, 4, axis=1)
    correlation = 1 - contrast / (2 * tf.maximum(square - mean * mean, 1e-4))
    energy = tf.sqrt(tf.reduce_sum(shares * shares, axis=1, keepdims=True))
    entropy = -tf.reduce_sum(shares * tf.math.log(shares + 1e-12), axis=1, keepdims=True)
    return tf.concat([contrast, energy, correlation, homogeneity, entropy], axis=1)


def _regions(lightness: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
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


def features(pixels: tf.Tensor) -> tf.Tensor:
    """From (N, 224, 224, 3) uint8 pictures, (N, 400) features."""

    def halve(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.avg_pool2d(x, 2, 2, "VALID")

    fine = halve(tf.cast(pixels, tf.float32)) / 255
    middle = halve(fine)
    side = 42
    rgb = tf.reshape(tf.image.resize(middle, (side, side)), (-1, 3))
    colours = tf.reshape(tf.concat([rgb, hsv(rgb), lab(rgb)], axis=1), (-1, side * side, len(CHANNELS)))
    regions, dark_share = _regions(colours[..., 6], side)
    mean, deviation, skewness = moments(colours, regions)
    parts = [
        tf.sqrt(histograms(colours, regions[:, :2]) + 1e-4),  # The root evens out the bins' spread.
        mean,
        tf.math.log(deviation),
        tf.clip_by_value(skewness, -4, 4),
        mean[:, :2] - mean[:, 2:],
        deviation[:, :2] / (deviation[:, :2] + deviation[:, 2:]),
        tf.sqrt(dark_share),
    ]
    # Three scales of brightness, of redness, and of both without their slow changes.
    mixes = np.column_stack([_LUMA, [1, -1, 0]]).astype(np.float32)
    for scale in (fine[:, 34:78, 34:78], middle[:, 8:48, 8:48], halve(middle)):
        planes = tf.nn.conv2d(scale, mixes[None, None], 1, "VALID")
        detail = planes - tf.nn.avg_pool2d(planes, 3, 1, "SAME")
        centred = planes - tf.reduce_mean(planes, axis=(1, 2), keepdims=True)
        spread = tf.sqrt(tf.reduce_mean(centred * centred, axis=(1, 2), keepdims=True) + 1e-5)
        levels = tf.concat([centred * (3 / spread), detail * np.array([100, 250], np.float32)], axis=-1)
        stacked = tf.reshape(tf.transpose(levels + LEVELS / 2, (0, 3, 1, 2)), (-1, *scale.shape[1:3]))
        parts += [tf.reshape(texture(stacked), (-1, 4 * 5)), tf.math.log(spread)]
    return tf.concat([tf.reshape(part, (-1, int(np.prod(part.shape[1:])))) for part in parts], axis=1)
