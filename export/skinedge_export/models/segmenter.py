"""The segmenter: one encoder or several side by side, and a light decoder that outlines the lesion."""

import keras
import tensorflow as tf

from .. import backbones
from ..backbones.layers import ConvUnit
from ..features.filters import filtered
from ..recipe import Segmenter
from ..storage import Record, prefixed
from .base import Graph, Mode, Network

LEVELS = 4  # Down to a sixteenth of the side. The last level would be most of the weights.
WIDTH = 32


class Decoder(keras.layers.Layer):
    """From the coarsest maps to those at a quarter of the side, adding each encoder's at each level."""

    def __init__(self, widths: list[list[int]]) -> None:
        super().__init__()
        self.units: list[ConvUnit] = []

        def unit(inputs: int, filters: int | None, size: int, activated: bool = True) -> ConvUnit:
            names = f"decoder.{len(self.units)}.conv", f"decoder.{len(self.units)}.bn"
            self.units.append(ConvUnit(names, inputs, filters, size, 1, tf.nn.relu if activated else None))
            return self.units[-1]

        self.stages = [
            ([unit(width, WIDTH, 1, False) for width in level], [unit(WIDTH, None, 3), unit(WIDTH, WIDTH, 1)])
            for level in list(zip(*widths, strict=True))[:0:-1]
        ]
        self.context = keras.layers.Dense(WIDTH, kernel_initializer="zeros")
        self.context.build((None, widths[0][-1]))
        self.last = keras.layers.Conv2D(1, 3, padding="same", kernel_initializer="zeros")
        self.last.build((None, None, None, WIDTH))
        self.built = True

    def call(self, maps: list[list[tf.Tensor]], training: bool = False) -> tf.Tensor:
        x = self.context(tf.reduce_mean(maps[0][-1], axis=(1, 2)))[:, None, None]
        for (sides, refiners), level in zip(self.stages, list(zip(*maps, strict=True))[:0:-1], strict=True):
            size = level[0].shape[1:3]
            x = x if x.shape[1] == 1 else tf.image.resize(x, size)
            for side, map_ in zip(sides, level, strict=True):
                added = side(map_, training=training)
                x = x + (added if added.shape[1:3] == size else tf.image.resize(added, size))
            for refiner in refiners:
                x = refiner(x, training=training)
        return self.last(x)


class SegmentationNetwork(Network):
    """Its logits are (N, side, side)."""

    def __init__(self, settings: Segmenter) -> None:
        super().__init__()
        self.settings = settings
        self.backbones = [backbones.build(name, settings.sizes[-1], LEVELS) for name in settings.backbones]
        self.decoder = Decoder([backbone.widths for backbone in self.backbones])
        self.built = True

    def forward(self, picture: tf.Tensor, mode: Mode) -> dict[str, tf.Tensor]:
        """With the filtered picture, black outside the lesion, or whole where there is none."""
        pixels = filtered(picture, self.settings.filters)
        maps = [
            mode.maps(backbone, pixels, self.settings.sizes[-1], f"encoder{index}")
            for index, backbone in enumerate(self.backbones)
        ]
        logits = tf.image.resize(mode.apply(self.decoder, maps), picture.shape[1:3])
        inside = tf.cast(logits > 0, tf.float32)
        kept = inside + 1 - tf.reduce_max(inside, axis=(1, 2), keepdims=True)
        return {
            "scores": tf.reshape(logits, (-1, *picture.shape[1:3])),
            "cut_out": tf.cast(tf.cast(pixels, tf.float32) * kept, tf.uint8),
        }

    def named_weights(self) -> dict[str, keras.Variable]:
        weights = {
            name: weight for unit in self.decoder.units for name, weight in unit.named_weights().items()
        }
        for name, layer in (("context", self.decoder.context), ("last", self.decoder.last)):
            weights |= {f"{name}.weight": layer.kernel, f"{name}.bias": layer.bias}
        for index, backbone in enumerate(self.backbones):
            weights |= prefixed(f"encoder{index}", backbone.named_weights())
        return weights

    def statistics(self) -> list[keras.Variable]:
        return super().statistics() + [v for unit in self.decoder.units for v in (unit.mean, unit.variance)]


def graph(settings: Segmenter, record: Record, int8: bool) -> Graph:
    """Its scores are how likely each pixel is the lesion's."""
    network = SegmentationNetwork(settings)
    network.restore(record.arrays)

    def outputs(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        found = network.forward(picture, Mode.export(record, int8))
        return found | {"scores": tf.sigmoid(found["scores"])}

    return outputs
