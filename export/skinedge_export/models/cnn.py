"""A backbone with a head that classifies."""

from collections.abc import Callable

import keras
import tensorflow as tf

from .. import backbones
from ..features.filters import filtered
from ..recipe import Cnn
from ..storage import Record
from .base import Graph, Mode, Network

DROPOUT = 0.2


class Neck(keras.layers.Layer):
    """From a backbone's last map to what the last layer reads. By default it only pools."""

    def __init__(self, settings: Cnn, width: int) -> None:
        super().__init__()
        filters = [settings.head_filters] * bool(settings.head_filters)
        self.convolutions = [keras.layers.Conv2D(n, 3, padding="same", activation="relu") for n in filters]
        self.dense = [keras.layers.Dense(units, "relu") for units in settings.head_units]
        self.pool = tf.reduce_mean if settings.pooling == "mean" else tf.reduce_max
        for layer, outputs in zip(
            [*self.convolutions, *self.dense], [*filters, *settings.head_units], strict=True
        ):
            layer.build((None, None, None, width) if layer in self.convolutions else (None, width))
            width = outputs
        self.width, self.built = width, True

    def call(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For the whole picture, (N, width); and for each place of the map alone, (N x places, width)."""
        for convolution in self.convolutions:
            x = convolution(x)
        whole, places = self.pool(x, axis=(1, 2)), tf.reshape(x, (-1, x.shape[3]))
        for dense in self.dense:
            whole, places = dense(whole), dense(places)
        return whole, places


class Classifier(Network):
    """Its (N, classes) logits are under equal class priors."""

    def __init__(self, settings: Cnn, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.backbones = [backbones.build(settings.backbone, settings.sizes[-1])]
        self.neck = Neck(settings, self.backbones[0].widths[-1])
        self.dropout = keras.layers.Dropout(DROPOUT)
        self.head = keras.layers.Dense(classes, kernel_initializer="zeros", name="head")
        self.head.build((None, self.neck.width))
        self.built = True

    def prepare(self, picture: tf.Tensor) -> tf.Tensor:
        """What the backbone gets: the picture filtered, then cropped."""
        picture, side = filtered(picture, self.settings.filters), self.settings.crop
        start = (picture.shape[1] - side) // 2
        return picture[:, start : start + side, start : start + side] if side else picture

    def forward(self, picture: tf.Tensor, mode: Mode) -> dict[str, tf.Tensor]:
        """The head stays in float, so that probabilities are not rounded to 256 steps."""
        last = mode.maps(self.backbones[0], self.prepare(picture), self.settings.sizes[-1])[-1]
        embedding, places = mode.apply(self.neck, last)
        kernel, bias = mode.value(self.head.kernel), mode.value(self.head.bias)
        return {
            "scores": self.dropout(embedding, training=mode.training) @ kernel + bias,
            "activation": tf.reshape(places @ kernel, (-1, *last.shape[1:3], bias.shape[0])),
            "embedding": embedding,
        }

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            **self.backbones[0].named_weights(),
            **{f"neck.{index}": weight for index, weight in enumerate(self.neck.weights)},
            "head.weight": self.head.kernel,
            "head.bias": self.head.bias,
        }


def _restored(settings: Cnn, record: Record, int8: bool) -> Graph:
    network = Classifier(settings, len(record.arrays["head.bias"]))
    network.restore(record.arrays)
    return lambda picture: network.forward(picture, Mode.export(record, int8))


def graph(settings: Cnn, record: Record, int8: bool) -> Graph:
    forward = _restored(settings, record, int8)
    return lambda picture: {name: x for name, x in forward(picture).items() if name != "embedding"}


def embedding(settings: Cnn, record: Record, int8: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    forward = _restored(settings, record, int8)
    return lambda picture: forward(picture)["embedding"]
