"""What every kind of model shares: one forward pass, for training, calibration and export alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..backbones.base import Backbone, constant, restore, stored
from ..storage import Arrays, Record, within

Graph = Callable[[tf.Tensor], dict[str, tf.Tensor]]
"""From (N, side, side, 3) uint8 pictures to named outputs, of which the first is "scores"."""


@dataclass(frozen=True)
class Mode:
    """How a forward pass runs."""

    training: bool = False
    size: int | None = None
    """The side at which the backbone runs, while training is at one of its smaller sizes."""
    exported: bool = False
    """Whether the weights are constants."""
    ranges: Arrays | None = None
    """Measured activations, with which an exported backbone computes in int8."""

    @classmethod
    def export(cls, record: Record, int8: bool) -> "Mode":
        return cls(exported=True, ranges=record.arrays if int8 else None)

    def maps(self, backbone: Backbone, pixels: tf.Tensor, size: int, prefix: str = "") -> list[tf.Tensor]:
        """`prefix` is that of the backbone's arrays."""
        if self.exported:
            ranges = within(prefix, self.ranges) if self.ranges and prefix else self.ranges
            return backbone.constant(pixels, size, ranges)
        side = self.size or size
        return backbone(tf.image.resize(tf.cast(pixels, tf.float32), (side, side)), training=self.training)

    def apply(self, layer: keras.layers.Layer, x: Any) -> Any:
        return constant(layer)(x) if self.exported else layer(x, training=self.training)

    def value(self, variable: keras.Variable) -> tf.Tensor | np.ndarray:
        if not self.exported:
            return tf.convert_to_tensor(variable)
        with tf.init_scope():
            return variable.numpy()


class Network(keras.layers.Layer):
    """A model that is trained by gradient descent."""

    backbones: list[Backbone]

    def forward(self, picture: tf.Tensor, mode: Mode) -> dict[str, tf.Tensor]:
        """As a `Graph`, whose "scores" are logits."""
        raise NotImplementedError

    def named_weights(self) -> dict[str, keras.Variable]:
        raise NotImplementedError

    def statistics(self) -> list[keras.Variable]:
        return [variable for backbone in self.backbones for variable in backbone.statistics()]

    def stored(self) -> Arrays:
        return stored(self.named_weights())

    def restore(self, arrays: Arrays) -> None:
        restore(self.named_weights(), arrays)
