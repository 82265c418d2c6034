"""The segmenter: one encoder or several side by side, and a light decoder that outlines the lesion."""

from dataclasses import replace

import cv2
import keras
import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from .. import backbones
from ..backbones.base import constant
from ..backbones.layers import ConvUnit
from ..data import augment
from ..evaluation.metrics import dice
from ..recipe import INPUT_SIZE, Segmenter
from ..storage import Record, prefixed, within
from .batching import batches, calibration
from .finetune import Course, Predict, Trainee, finetune, strategy
from .job import Graph, Job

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


class Outliner(Trainee):
    """Its logits are (N, side, side)."""

    def __init__(self, settings: Segmenter) -> None:
        super().__init__()
        self.backbones = [backbones.build(name, settings.sizes[-1], LEVELS) for name in settings.backbones]
        self.decoder = Decoder([backbone.widths for backbone in self.backbones])
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        maps = [backbone(x, training=training) for backbone in self.backbones]
        return tf.image.resize(self.decoder(maps, training=training), x.shape[1:3])[..., 0]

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


class Outlines(Course):
    """Varied views with their masks. A small dataset's pictures are drawn more often than a large one's."""

    settings: Segmenter

    def __init__(self, settings: Segmenter, job: Job) -> None:
        super().__init__(settings, job)
        sources = np.array([sample.source for sample in job.train.samples])
        weights = np.bincount(sources)[sources] ** -0.5
        self.chances = weights / weights.sum()

    def network(self) -> Outliner:
        return Outliner(self.settings)

    def lessons(self, count: int, size: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        train, pictures, masks = self.job.train, [], []
        for index in rng.choice(len(train), count, p=self.chances):
            both = augment.view(np.dstack([train[index], train.mask(index)]), rng)
            view = augment.light(cv2.cvtColor(both, cv2.COLOR_RGBA2RGB), rng)
            pictures.append(self.shrink(augment.process(view, rng), size))
            masks.append(self.shrink(both[..., 3], size))
        return np.array(pictures), np.array(masks, np.float32) / 255

    def loss(self, network: Outliner, pictures: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        logits = network(pictures, training=True)
        entropy = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))
        return entropy + tf.reduce_mean(keras.losses.dice(targets, tf.sigmoid(logits), axis=(1, 2)))

    def validate(self, predict: Predict, size: int) -> dict[str, float]:
        part = self.job.validation
        shrunk = (
            np.array([self.shrink(pixels, size) for pixels in batch], np.float32) for batch in batches(part)
        )
        found = (logits > 0 for batch in shrunk for logits in np.array(predict(batch)))
        masks = (self.shrink(part.mask(index), size) > 127 for index in range(len(part)))
        return {"dice": float(np.mean([dice(one, other) for one, other in zip(found, masks, strict=True)]))}


def train(settings: Segmenter, job: Job) -> Record:
    job = replace(job, train=job.train.masked(), validation=job.validation.masked())
    network, curve = finetune(Outlines(settings, job), strategy())
    arrays = network.stored()
    network.restore(arrays)
    for index, backbone in enumerate(network.backbones):
        arrays |= prefixed(
            f"encoder{index}", backbone.measure(calibration(job.train, job.seed), settings.sizes[-1])
        )
    return Record(arrays, {"curve": curve})


def graph(settings: Segmenter, record: Record, int8: bool) -> Graph:
    """How likely each pixel is the lesion's, and the picture with all else black (whole, if none is)."""
    network = Outliner(settings)
    network.restore(record.arrays)

    def outputs(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        maps = [
            backbone.constant(
                picture, settings.sizes[-1], within(f"encoder{index}", record.arrays) if int8 else None
            )
            for index, backbone in enumerate(network.backbones)
        ]
        logits = tf.image.resize(constant(network.decoder)(maps), (INPUT_SIZE, INPUT_SIZE))
        inside = tf.cast(logits > 0, tf.float32)
        kept = inside + 1 - tf.reduce_max(inside, axis=(1, 2), keepdims=True)
        return {
            "scores": tf.reshape(tf.sigmoid(logits), (-1, INPUT_SIZE, INPUT_SIZE)),
            "cut_out": tf.cast(tf.cast(picture, tf.float32) * kept, tf.uint8),
        }

    return outputs
