"""What every backbone offers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from ..storage import Arrays

LEVELS = 5
MOMENTUM = 0.95  # Of the normalisation's running statistics.
EPSILON = 1e-5  # timm's; Keras's default is 1e-3.
MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


class Backbone(keras.layers.Layer):
    """From (N, side, side, 3) values of 0 to 255, to a feature map at each level: a halving of the side."""

    widths: list[int]
    """The channels of each level."""

    def named_weights(self) -> dict[str, keras.Variable]:
        """Under the names that runs store them by."""
        raise NotImplementedError

    def statistics(self) -> list[keras.Variable]:
        """The running means and variances that training moves."""
        raise NotImplementedError

    def settle(self, pictures: tf.Tensor) -> None:
        """Make random weights usable as they are: without statistics, their features all but vanish.

        The offset keeps most units active. Without it they are so chaotic that int8 changes every feature.
        """
        for variable in self.weights:
            if variable.name == "beta":
                variable.assign(tf.fill(variable.shape, 1.5))
        for variable in self.statistics():
            variable.assign(tf.zeros(variable.shape))
        self(pictures, training=True)
        for variable in self.statistics():
            variable.assign(variable / (1 - MOMENTUM))

    def freeze(self, blocks: int) -> None:
        raise NotImplementedError

    def load_imagenet(self, folder: Path | None) -> None:
        """Download the published weights, or take them from `folder`."""
        raise NotImplementedError

    def measure(self, batches: Iterable[Pixels], size: int) -> Arrays:
        """What `constant` needs to know of real pictures to write int8."""
        return {}

    def constant(self, pixels: tf.Tensor, size: int, measured: Arrays | None) -> list[tf.Tensor]:
        """The maps of uint8 pictures at `size`, for an exported graph. With `measured`, they may be int8."""
        raise NotImplementedError


def constant(layer: keras.layers.Layer) -> Callable[..., Any]:
    """`layer` with its weights as they are now, for an exported graph."""

    def call(*inputs: Any) -> Any:
        with tf.init_scope():
            values = [(variable, variable.numpy()) for variable in layer.weights]
        with keras.StatelessScope(values):
            return layer(*inputs)

    return call


def stored(weights: dict[str, keras.Variable]) -> Arrays:
    """Kernels in float16, which halves the size. The normalisation's vectors need float32's range."""
    return {name: w.numpy().astype(np.float16 if w.ndim > 1 else np.float32) for name, w in weights.items()}


def restore(weights: dict[str, keras.Variable], arrays: Arrays) -> None:
    for name, weight in weights.items():
        weight.assign(arrays[name].astype(np.float32))
