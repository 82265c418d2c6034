"""Training the segmenter on pictures with masks."""

from dataclasses import replace

import cv2
import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import f1_score

from skinedge.picture import Pixels

from ..data import augment
from ..features.filters import filtered
from ..models.base import Mode
from ..models.segmenter import SegmentationNetwork
from ..recipe import Segmenter
from ..storage import Record, prefixed
from .batching import batches, representative
from .job import Job
from .loop import Predict, Task, fit, strategy


class Segmentation(Task):
    """Augmented views with their masks. A small data set's pictures are drawn more often."""

    settings: Segmenter

    def __init__(self, settings: Segmenter, job: Job) -> None:
        super().__init__(settings, job, len(job.train))
        sources = job.train.sources()
        weights = np.bincount(sources)[sources] ** -0.5
        self.chances = weights / weights.sum()

    def network(self) -> SegmentationNetwork:
        return SegmentationNetwork(self.settings)

    def examples(self, count: int, size: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        train, pictures, masks = self.job.train, [], []
        for index in rng.choice(len(train), count, p=self.chances):
            both = augment.view(np.dstack([train[index], train.mask(index)]), rng)
            pictures.append(augment.photographed(cv2.cvtColor(both, cv2.COLOR_RGBA2RGB), rng, 0))
            masks.append(both[..., 3])
        return np.array(pictures), np.array(masks, np.float32) / 255

    def loss(
        self, network: SegmentationNetwork, pictures: tf.Tensor, targets: tf.Tensor, mode: Mode
    ) -> tf.Tensor:
        logits = network.forward(pictures, mode)["scores"]
        entropy = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))
        return entropy + tf.reduce_mean(keras.losses.dice(targets, tf.sigmoid(logits), axis=(1, 2)))

    def validate(self, predict: Predict) -> dict[str, float]:
        """The Dice coefficient is the F1 score of a picture's pixels."""
        part = self.job.validation
        found = (logits > 0 for batch in batches(part) for logits in np.array(predict(batch)))
        scores = [
            f1_score(part.mask(index)[::2, ::2].ravel() > 127, outline[::2, ::2].ravel(), zero_division=1)
            for index, outline in enumerate(found)
        ]
        return {"dice": float(np.mean(scores))} if scores else {}


def train(settings: Segmenter, job: Job) -> Record:
    job = replace(job, train=job.train.masked(), validation=job.validation.masked())
    network, curve = fit(Segmentation(settings, job), strategy())
    arrays = network.stored()
    network.restore(arrays)
    for index, backbone in enumerate(network.backbones):
        pictures = (filtered(tf.constant(batch), settings.filters).numpy() for batch in representative(job))
        arrays |= prefixed(f"encoder{index}", backbone.measure(pictures, settings.sizes[-1]))
    return Record(arrays, {"curve": curve})
