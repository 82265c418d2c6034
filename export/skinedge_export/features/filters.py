"""What a recipe can do to a picture before a graph sees it, in operators that TFLite and ONNX have.

Each takes and gives (N, side, side, channels) values of 0 to 255. Borders repeat their last pixel.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from .measures import LUMA, one_hot

CANNY_LIMITS = (50, 150)
HYSTERESIS_STEPS = 12  # How far a weak edge is followed from a strong one. A graph cannot loop until done.
_SMOOTH, _SLOPE = np.array([1, 2, 1], np.float32), np.array([-1, 0, 1], np.float32)


def brightness(x: tf.Tensor) -> tf.Tensor:
    return tf.floor(tf.nn.conv2d(x, LUMA[None, None], 1, "VALID") + 0.5) if x.shape[3] == 3 else x


def grey(x: tf.Tensor) -> tf.Tensor:
    return tf.concat([brightness(x)] * 3, axis=3)


def _padded(x: tf.Tensor) -> tf.Tensor:
    x = tf.concat([x[:, :1], x, x[:, -1:]], axis=1)
    return tf.concat([x[:, :, :1], x, x[:, :, -1:]], axis=2)


def _convolved(x: tf.Tensor, down: np.ndarray, across: np.ndarray) -> tf.Tensor:
    kernel = np.tile(np.outer(down, across)[..., None, None], (1, 1, x.shape[3], 1))
    return tf.nn.depthwise_conv2d(_padded(x), kernel, [1, 1, 1, 1], "VALID")


def gaussian(x: tf.Tensor) -> tf.Tensor:
    return _convolved(x, _SMOOTH / 4, _SMOOTH / 4)


def median(x: tf.Tensor) -> tf.Tensor:
    """Of 3x3 pixels: with each column sorted, it is the middle of the highest low, middle and lowest high."""

    def ordered(a: tf.Tensor, b: tf.Tensor, c: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        low, high = tf.minimum(a, b), tf.maximum(a, b)
        return tf.minimum(low, c), tf.maximum(low, tf.minimum(high, c)), tf.maximum(high, c)

    x = _padded(x)
    columns = ordered(x[:, :-2], x[:, 1:-1], x[:, 2:])
    lows, middles, highs = (ordered(c[:, :, :-2], c[:, :, 1:-1], c[:, :, 2:]) for c in columns)
    return ordered(lows[2], middles[1], highs[0])[1]


def equalise(x: tf.Tensor) -> tf.Tensor:
    """The brightness's histogram. All channels move by the same amount, which keeps the hue."""
    light = brightness(x)
    count = x.shape[1] * x.shape[2]
    flat = tf.reshape(light, (-1, count))
    # 256 levels as 16 times 16, so that counting and looking up are small matrix products.
    coarse = one_hot(flat / 16, 16)
    fine = one_hot(flat - 16 * tf.floor(flat / 16), 16)
    counts = tf.reshape(tf.matmul(coarse, fine, transpose_a=True), (-1, 256))
    reached = counts @ np.triu(np.ones((256, 256), np.float32))
    darkest = tf.reduce_min(reached + count * tf.nn.relu(1 - reached), axis=1, keepdims=True)
    table = (reached - darkest) * (255 / tf.maximum(count - darkest, 1))
    wanted = tf.reduce_sum((coarse @ tf.reshape(table, (-1, 16, 16))) * fine, axis=2)
    return x + tf.reshape(tf.floor(wanted + 0.5), (-1, *light.shape[1:])) - light


def slopes(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Sobel's derivatives of the brightness: across, and down."""
    light = brightness(x)
    return _convolved(light, _SMOOTH, _SLOPE), _convolved(light, _SLOPE, _SMOOTH)


def edges(x: tf.Tensor) -> tf.Tensor:
    """Canny's, as one channel of ones and zeros. Slopes are whole numbers, so clipping compares them."""
    across, down = slopes(x)
    size = tf.abs(across) + tf.abs(down)
    around = tf.pad(size, [[0, 0], [1, 1], [1, 1], [0, 0]])

    def above(one: tf.Tensor, other: tf.Tensor | int) -> tf.Tensor:
        return tf.clip_by_value(one - other, 0, 1)

    def peak(row: int, column: int, strict: bool) -> tf.Tensor:
        before, after = (
            around[:, 1 + sign * row :, 1 + sign * column :][:, : x.shape[1], : x.shape[2]]
            for sign in (-1, 1)
        )
        return above(size, before) * (above(size, after) if strict else 1 - above(after, size))

    level = tf.cast(tf.abs(down) < 0.41421356 * tf.abs(across), tf.float32)
    upright = tf.cast(tf.abs(down) > 2.41421356 * tf.abs(across), tf.float32)
    rising = above(-across * down, 0)
    slanted = rising * peak(1, -1, True) + (1 - rising) * peak(1, 1, True)
    ridge = level * peak(0, 1, False) + upright * peak(1, 0, False) + (1 - level - upright) * slanted
    weak, found = (ridge * above(size, limit) for limit in CANNY_LIMITS)
    for _ in range(HYSTERESIS_STEPS):
        found = weak * tf.nn.max_pool2d(found, 3, 1, "SAME")
    return found


def sobel(x: tf.Tensor) -> tf.Tensor:
    """The picture, darker where its brightness is steep."""
    across, down = slopes(x)
    return x - tf.sqrt(across * across + down * down) / 4


def canny(x: tf.Tensor) -> tf.Tensor:
    """The picture, with its edges drawn in black."""
    return x * (1 - edges(x))


def contrast(x: tf.Tensor) -> tf.Tensor:
    """Each pixel moves away from the mean by up to the mean absolute deviation, less the skewness."""
    offset = x - tf.reduce_mean(x, axis=(1, 2), keepdims=True)
    deviation, variance, cube = (
        tf.reduce_mean(values, axis=(1, 2), keepdims=True)
        for values in (tf.abs(offset), offset * offset, offset * offset * offset)
    )
    skewness = cube / ((variance + 1) * tf.sqrt(variance + 1))
    return x + deviation * tf.tanh(offset / (2 * deviation + 1)) - skewness


FILTERS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    step.__name__: step for step in (grey, equalise, gaussian, median, sobel, canny, contrast)
}


def filtered(pixels: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """uint8 pictures after the named filters."""
    if not names:
        return pixels
    x = tf.cast(pixels, tf.float32)
    for name in names:
        x = tf.floor(tf.clip_by_value(FILTERS[name](x), 0, 255) + 0.5)
    return tf.cast(x, tf.uint8)
