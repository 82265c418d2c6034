"""A backbone as constants for a graph, in float or with the marks that make the converter write int8.

Activation ranges are measured on real pictures after training and stored, so an export needs no dataset.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from .backbones import DEVIATION, MEAN, Backbone
from .layers import ConvUnit

Arrays = dict[str, np.ndarray]
Tap = Callable[[str, tf.Tensor], tf.Tensor]

_ZERO = 116.0  # An int8 picture has one zero point for all channels: this is near each channel's mean.
_TAIL = 1e-5  # The share of an activation's values that may lie beyond each end of its range.


def embed(backbone: Backbone, pixels: tf.Tensor, size: int, ranges: Arrays | None = None) -> tf.Tensor:
    """The pooled features of uint8 pictures. With `ranges`, as int8 arithmetic computes them."""
    if ranges is None:
        return _embed(backbone, pixels, size, lambda name, x: x, int8=False)

    def mark(name: str, x: tf.Tensor) -> tf.Tensor:
        low, high = (-_ZERO, 255 - _ZERO) if name == "input" else ranges[f"range.{name}"].tolist()
        return tf.quantization.fake_quant_with_min_max_vars(x, low, high)

    return _embed(backbone, pixels, size, mark, int8=True)


def measure_ranges(backbone: Backbone, batches: Iterable[Pixels], size: int) -> Arrays:
    seen: dict[str, list[np.ndarray]] = defaultdict(list)

    def note(name: str, x: tf.Tensor) -> tf.Tensor:
        values = np.sort(x.numpy(), axis=None)
        tail = int(_TAIL * values.size)
        seen[f"range.{name}"].append(values[[tail, -1 - tail]])
        return x

    for batch in batches:
        _embed(backbone, tf.constant(batch), size, note, int8=False)
    return {
        name: np.array([min(np.mean(ends, 0)[0], 0), max(np.mean(ends, 0)[1], 1e-3)], np.float32)
        for name, ends in seen.items()
    }


def _embed(backbone: Backbone, pixels: tf.Tensor, size: int, tap: Tap, int8: bool) -> tf.Tensor:
    zero = np.full(3, _ZERO, np.float32) if int8 else MEAN
    x = tap("input", tf.cast(pixels, tf.float32) - (_ZERO if int8 else MEAN))
    if size != pixels.shape[1]:
        x = tap("input", tf.image.resize(x, (size, size)))
    for index, block in enumerate(backbone.blocks):
        start = x
        for unit in block.units:
            with tf.init_scope():
                kernel, bias = (tensor.numpy() for tensor in unit.folded())
            if unit is backbone.units[0]:  # It takes over the rest of the normalisation.
                kernel = kernel / DEVIATION[:, None]
                bias = bias + (zero - MEAN) @ kernel.sum(axis=(0, 1))
            x = unit.convolve(x, _marked(unit, kernel, bias) if int8 else kernel)
            x = tap(unit.name, unit.activate(tf.nn.bias_add(x, bias)))
        if block.residual:
            x = tap(f"sum{index}", x + start)
    return tf.reduce_mean(x, axis=(1, 2))


def _marked(unit: ConvUnit, kernel: np.ndarray, bias: np.ndarray) -> tf.Tensor:
    """Symmetric int8 for each output channel. A dead channel's scale must still hold its bias in int32."""
    by_channel = kernel.reshape(1, *kernel.shape[:2], -1) if unit.depthwise else kernel
    limit = np.maximum(np.abs(by_channel).max(axis=(0, 1, 2)), np.maximum(np.abs(bias) * 1e-3, 1e-5))
    marked = tf.quantization.fake_quant_with_min_max_vars_per_channel(
        by_channel, -limit, limit, narrow_range=True
    )
    return tf.reshape(marked, kernel.shape) if unit.depthwise else marked
