"""A backbone with a head that classifies."""

import keras
import tensorflow as tf

from .. import backbones
from ..recipe import Cnn
from .finetune import Trainee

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


class Network(Trainee):
    """Its (N, classes) logits are under equal class priors."""

    def __init__(self, settings: Cnn, classes: int) -> None:
        super().__init__()
        self.backbones = [backbones.build(settings.backbone, settings.sizes[-1])]
        self.neck = Neck(settings, self.backbones[0].widths[-1])
        self.dropout = keras.layers.Dropout(DROPOUT)
        self.head = keras.layers.Dense(classes, kernel_initializer="zeros", name="head")
        self.head.build((None, self.neck.width))
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.head(self.dropout(self.embed(x, training), training=training))

    def embed(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.neck(self.backbones[0](x, training=training)[-1])[0]

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            **self.backbones[0].named_weights(),
            **{f"neck.{index}": weight for index, weight in enumerate(self.neck.weights)},
            "head.weight": self.head.kernel,
            "head.bias": self.head.bias,
        }
