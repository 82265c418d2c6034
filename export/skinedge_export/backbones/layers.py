"""The layers of the mobile backbones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .base import EPSILON, MOMENTUM

KERNEL_SIZE = 0.04  # Root mean square.


def _wide_depthwise(x: tf.Tensor, kernel: tf.Tensor, strides: list[int]) -> tf.Tensor:
    """A depthwise convolution whose kernel gradient is taken in strips three columns wide.

    On AVX2, oneDNN has a fast routine for those only, and takes 20 times as long for a 5x5 kernel.
    """

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        size, stride = kernel.shape[0], strides[1]
        before, after = (size - stride) // 2, (size - stride + 1) // 2

        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            padded = tf.pad(x, [[0, 0], [before, after], [before, after], [0, 0]])
            strips = []
            for start in range(0, size, 3):
                width = min(3, size - start)
                strip = padded[:, :, start : padded.shape[2] - size + start + width]
                shape = (size, width, *kernel.shape[2:])
                strips.append(tf.nn.depthwise_conv2d_backprop_filter(strip, shape, dy, strides, "VALID"))
            dx = tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), kernel, dy, strides, "SAME")
            return dx, tf.concat(strips, axis=1)

        return tf.nn.depthwise_conv2d(x, kernel, strides, "SAME"), gradients

    return convolve(x, kernel)


class ConvUnit(keras.layers.Layer):
    """Convolution, batch normalisation and activation. `filters=None` makes it depthwise.

    Keras's own layers cost a quarter more to train on a CPU: they do not use the fused
    normalisation kernel, nor fold a frozen normalisation into its convolution.
    """

    def __init__(
        self,
        source: tuple[str, str],
        inputs: int,
        filters: int | None,
        size: int,
        stride: int,
        activation: Callable[[tf.Tensor], tf.Tensor] | None,
    ) -> None:
        super().__init__(name=source[0].replace(".", "_"))
        self.source = source  # timm's names for the convolution and its normalisation
        self.depthwise = filters is None
        self.strides = [1, stride, stride, 1]
        self.activation = activation
        self.channels = filters or inputs
        self.shape = (size, size, inputs, filters or 1)
        stored = self.shape if self.depthwise else (size * size * inputs, self.channels)
        self.filters = self.add_weight(stored, "he_normal", name="filters")
        shape = (self.channels,)
        self.gamma = self.add_weight(shape, "ones", name="gamma")
        self.beta = self.add_weight(shape, "zeros", name="beta")
        statistic: dict[str, Any] = {"trainable": False, "aggregation": "mean"}
        self.mean = self.add_weight(shape, "zeros", name="mean", **statistic)
        self.variance = self.add_weight(shape, "ones", name="variance", **statistic)
        self.built = True

    @property
    def kernel(self) -> tf.Tensor:
        return tf.reshape(self.filters, self.shape)

    def named_weights(self) -> dict[str, keras.Variable]:
        convolution, norm = self.source
        return {
            f"{convolution}.weight": self.filters,
            f"{norm}.weight": self.gamma,
            f"{norm}.bias": self.beta,
            f"{norm}.running_mean": self.mean,
            f"{norm}.running_var": self.variance,
        }

    def folded(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The kernel and bias of one convolution that includes the normalisation."""
        scale = self.gamma * tf.math.rsqrt(self.variance + EPSILON)
        return self.kernel * (scale[:, None] if self.depthwise else scale), self.beta - self.mean * scale

    def rescale(self) -> None:
        """Bring the kernel to a standard size without changing what the unit computes.

        Published kernels differ tenfold in size, and a learning rate would mean as much less to some.
        """
        factor = KERNEL_SIZE / np.sqrt(np.mean(self.filters.numpy() ** 2))
        variance = self.variance.numpy()
        self.gamma.assign(self.gamma * np.sqrt((variance + EPSILON / factor**2) / (variance + EPSILON)))
        self.filters.assign(self.filters * factor)
        self.mean.assign(self.mean * factor)
        self.variance.assign(variance * factor**2)

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor | np.ndarray) -> tf.Tensor:
        convolution = tf.nn.depthwise_conv2d if self.depthwise else tf.nn.conv2d
        return convolution(x, tf.convert_to_tensor(kernel), self.strides, "SAME")

    def activate(self, x: tf.Tensor) -> tf.Tensor:
        return self.activation(x) if self.activation else x

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.trainable):
            kernel, bias = self.folded()
            return self.activate(tf.nn.bias_add(self.convolve(x, kernel), bias))
        if self.depthwise and self.shape[0] > 3:
            x = _wide_depthwise(x, self.kernel, self.strides)
        else:
            x = self.convolve(x, self.kernel)
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            x, self.gamma.value, self.beta.value, epsilon=EPSILON
        )
        self.mean.assign(MOMENTUM * self.mean + (1 - MOMENTUM) * mean)
        self.variance.assign(MOMENTUM * self.variance + (1 - MOMENTUM) * variance)
        return self.activate(x)


@dataclass(frozen=True)
class Block:
    units: list[ConvUnit]
    residual: bool = False


def level_ends(blocks: list[Block]) -> list[int]:
    """The index of the last block before each halving of the side, and of the last of all."""
    halving = [index for index, block in enumerate(blocks) if any(u.strides[1] > 1 for u in block.units)]
    return [index - 1 for index in halving[1:]] + [len(blocks) - 1]
