"""A mobile backbone as constants for a graph, in float or with the fake quantization that becomes int8.

Activations are measured on real pictures after training and stored, so an export needs no dataset.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from ..storage import Arrays
from .base import DEVIATION, MEAN
from .layers import Block, ConvUnit

Tap = Callable[[str, tf.Tensor], tf.Tensor]

_ZERO = 116.0  # An int8 picture has one zero point for all channels: this is near each channel's mean.
_TAIL = 1e-5  # The share of an activation's values that may lie beyond each end of its range.
_EVEN = "even"  # The name of an activation whose channels were each divided by their peak.
_FIXED = {"input": (-_ZERO, 255 - _ZERO), _EVEN: (-1.25, 1.25)}


def maps(blocks: list[Block], pixels: tf.Tensor, size: int, measured: Arrays | None) -> list[tf.Tensor]:
    """Each block's output for uint8 pictures. With `measure`'s arrays, as int8 arithmetic computes them."""
    if measured is None:
        return _maps(blocks, pixels, size, lambda name, x: x, None)

    def quantize(name: str, x: tf.Tensor) -> tf.Tensor:
        low, high = _FIXED.get(name) or measured[f"range.{name}"].tolist()
        return tf.quantization.fake_quant_with_min_max_vars(x, low, high)

    return _maps(blocks, pixels, size, quantize, measured)


def measure(blocks: list[Block], batches: Iterable[Pixels], size: int) -> Arrays:
    """Each activation's range, and its mean and peak by channel."""
    seen: dict[str, list[np.ndarray]] = defaultdict(list)

    def note(name: str, x: tf.Tensor) -> tf.Tensor:
        values = np.sort(x.numpy(), axis=None)
        tail = int(_TAIL * values.size)
        seen[f"range.{name}"].append(np.array([min(values[tail], 0), max(values[-1 - tail], 1e-3)]))
        seen[f"mean.{name}"].append(tf.reduce_mean(x, axis=(0, 1, 2)).numpy())
        seen[f"peak.{name}"].append(tf.reduce_max(tf.abs(x), axis=(0, 1, 2)).numpy())
        return x

    for batch in batches:
        _maps(blocks, tf.constant(batch), size, note, None)
    return {name: np.array(np.mean(values, axis=0), np.float32) for name, values in seen.items()}


def _maps(
    blocks: list[Block], pixels: tf.Tensor, size: int, tap: Tap, int8: Arrays | None
) -> list[tf.Tensor]:
    zero = _ZERO if int8 else MEAN
    name, outputs, divided = "input", [], None
    x = tap(name, tf.cast(pixels, tf.float32) - zero)
    if size != pixels.shape[1]:
        x = tap(name, tf.image.resize(x, (size, size)))
    for index, block in enumerate(blocks):
        start, peaks = x, _peaks(blocks, index, int8) if int8 else None
        for unit in block.units:
            with tf.init_scope():
                kernel, bias = (tensor.numpy() for tensor in unit.folded())
            if name == "input":  # The first unit takes over the rest of the normalisation.
                kernel = kernel / DEVIATION[:, None]
                bias = bias + (zero - MEAN) @ kernel.sum(axis=(0, 1))
            evens = peaks is not None and unit is block.units[-1]
            if evens:
                kernel, bias = kernel / peaks, bias / peaks
            if int8:
                mean = int8[f"mean.{name}"] + (MEAN - zero if name == "input" else 0)
                if divided is not None:
                    kernel, mean, divided = kernel * divided[:, None], mean / divided, None
                kernel, bias = _quantized(unit, kernel, bias, mean)
            name = unit.name
            x = tap(_EVEN if evens else name, unit.activate(tf.nn.bias_add(unit.convolve(x, kernel), bias)))
        if block.residual:
            name = f"sum{index}"
            x = tap(name, x + start) if peaks is None else tap(_EVEN, x + tap(_EVEN, _divide(start, peaks)))
        divided = peaks
        outputs.append(x if peaks is None else x * peaks)
    return outputs


def _peaks(blocks: list[Block], index: int, measured: Arrays) -> np.ndarray | None:
    """What to divide a block's sum by, if a depthwise convolution alone reads it and can multiply it back.

    MobileNetV4 has such a sum whose channels differ fiftyfold, so that one int8 step drowns the small ones.
    """
    block, reader = blocks[index], blocks[min(index + 1, len(blocks) - 1)]
    if not block.residual or reader.residual or not reader.units[0].depthwise:
        return None
    names = [f"peak.{name}" for name in (f"sum{index - 1}", block.units[-1].name, f"sum{index}")]
    return np.max([measured[name] for name in names], axis=0).clip(1e-3) if names[0] in measured else None


def _divide(x: tf.Tensor, by: np.ndarray) -> tf.Tensor:
    """As a convolution, since only those have an int8 scale for each channel."""
    kernel = _fake_quantized((1 / by).reshape(1, 1, 1, -1), 1 / by)
    return tf.nn.depthwise_conv2d(x, tf.reshape(kernel, (1, 1, -1, 1)), [1, 1, 1, 1], "SAME")


def _fake_quantized(kernel: np.ndarray, limit: np.ndarray) -> tf.Tensor:
    return tf.quantization.fake_quant_with_min_max_vars_per_channel(kernel, -limit, limit, narrow_range=True)


def _quantized(
    unit: ConvUnit, kernel: np.ndarray, bias: np.ndarray, mean: np.ndarray
) -> tuple[tf.Tensor, np.ndarray]:
    """The kernel as symmetric int8 for each output channel, and a bias to go with it.

    Rounding a kernel shifts its output on the `mean` input. The bias takes that shift back.
    """
    by_channel = kernel.reshape(1, *kernel.shape[:2], -1) if unit.depthwise else kernel
    # A dead channel's scale must still hold its bias in int32.
    limit = np.maximum(np.abs(by_channel).max(axis=(0, 1, 2)), np.maximum(np.abs(bias) * 1e-3, 1e-5))
    rounded = np.round(by_channel * (127 / limit)) * (limit / 127)
    error = (rounded.reshape(kernel.shape) - kernel).sum(axis=(0, 1))
    shift = mean * error[:, 0] if unit.depthwise else mean @ error
    # Graphs with one frozen stem have equal kernels, which the converter would merge and quantize again.
    # A nudge far below one step keeps them apart, and changes no int8 value.
    rounded += limit * np.float32(1e-4 * (zlib.crc32(shift.tobytes()) / 2**32))
    int8 = _fake_quantized(rounded, limit)
    return tf.reshape(int8, kernel.shape) if unit.depthwise else int8, bias - shift
