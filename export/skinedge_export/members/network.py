"""A backbone with a linear head, and its weights as a run stores them."""

from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from ..data.store import Part
from ..recipe import INPUT_SIZE
from .backbones import Backbone

DROPOUT = 0.2


class Network(keras.layers.Layer):
    """From (N, side, side, 3) values of 0 to 255, to (N, classes) logits under equal class priors."""

    def __init__(self, architecture: str, classes: int) -> None:
        super().__init__()
        self.backbone = Backbone(architecture)
        self.dropout = keras.layers.Dropout(DROPOUT)
        self.head = keras.layers.Dense(classes, kernel_initializer="zeros", name="head")
        self.head.build((None, self.backbone.channels))
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.head(self.dropout(self.embed(x, training), training=training))

    def embed(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.reduce_mean(self.backbone(x, training=training), axis=(1, 2))

    def named_weights(self) -> dict[str, keras.Variable]:
        return self.backbone.named_weights() | {"head.weight": self.head.kernel, "head.bias": self.head.bias}

    def stored(self) -> dict[str, np.ndarray]:
        """Kernels in float16, which halves the size. The normalisation's vectors need float32's range."""
        return {
            name: weight.numpy().astype(np.float16 if weight.ndim > 1 else np.float32)
            for name, weight in self.named_weights().items()
        }

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        for name, weight in self.named_weights().items():
            if name in arrays or not name.startswith("head."):
                weight.assign(arrays[name].astype(np.float32))


def batches(pictures: Part | list[Pixels], size: int = 16) -> Iterator[Pixels]:
    for start in range(0, len(pictures), size):
        yield np.stack([pictures[index] for index in range(start, min(start + size, len(pictures)))])


def traced(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[Pixels], tf.Tensor]:
    """`function` as one graph for batches of pictures of any length."""
    signature = [tf.TensorSpec((None, INPUT_SIZE, INPUT_SIZE, 3), tf.uint8)]
    return tf.function(function, input_signature=signature, autograph=False)
