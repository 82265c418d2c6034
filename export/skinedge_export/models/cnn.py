"""A fine-tuned network as a member."""

from collections.abc import Callable

import cv2
import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import recall_score

from skinedge.picture import Pixels

from ..backbones.base import constant
from ..data import augment
from ..recipe import Cnn
from ..storage import Record
from .batching import batches, calibration, traced
from .finetune import Course, Predict, finetune, strategy
from .job import Graph, Job
from .network import Network


def centre(pixels, side):
    start = (pixels.shape[-2] - side) // 2
    return pixels[..., start : start + side, start : start + side, :] if side else pixels


class Classes(Course):
    """Varied views with their classes. At the last size, some views come twice, processed differently."""

    settings: Cnn

    def __init__(self, settings: Cnn, job: Job) -> None:
        super().__init__(settings, job)
        self.chances = job.train.chances(settings.balance)
        sources = job.train.sources()
        drawn = np.zeros((sources.max() + 1, job.classes))
        np.add.at(drawn, (sources, job.train.labels), self.chances)
        priors = 0.9 * drawn / drawn.sum(axis=1, keepdims=True) + 0.1 * drawn.sum(axis=0)
        self.priors = priors[sources]

    def network(self) -> Network:
        return Network(self.settings, self.job.classes)

    def _twins(self, count: int, size: int) -> int:
        return count // 5 if self.settings.consistency and size == self.settings.sizes[-1] else 0

    def lessons(self, count: int, size: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        twins = self._twins(count, size)
        views = [
            self._view(index, rng) for index in rng.choice(len(self.chances), count - twins, p=self.chances)
        ]
        views += views[:twins]
        s = self.settings
        taken = (augment.light(augment.conditions(view, rng, s.conditions), rng) for view, _ in views)
        pictures = [self.shrink(centre(augment.process(view, rng), s.crop), size) for view in taken]
        return np.array(pictures), np.array([target for _, target in views], np.float32)

    def _view(self, index: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        train, targets = self.job.train, np.eye(self.job.classes)
        view, target = (
            augment.view(train[index], rng),
            np.stack([targets[train.labels[index]], self.priors[index]]),
        )
        if self.settings.mixup and rng.random() < self.settings.mixup:
            other, share = rng.choice(len(self.chances), p=self.chances), rng.beta(0.5, 0.5)
            view = cv2.addWeighted(view, 1 - share, augment.view(train[other], rng), share, 0)
            target = (1 - share) * target + share * np.stack(
                [targets[train.labels[other]], self.priors[other]]
            )
        return view, target

    def loss(self, network: Network, pictures: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        embedding = network.embed(pictures, training=True)
        # With the sampling prior added here, the network's own logits assume equal priors.
        logits = network.head(network.dropout(embedding, training=True)) + tf.math.log(targets[:, 1])
        loss = tf.reduce_mean(
            keras.losses.categorical_crossentropy(
                targets[:, 0], logits, from_logits=True, label_smoothing=0.03
            )
        )
        if twins := self._twins(*pictures.shape[:2]):
            logs = tf.nn.log_softmax(network.head(embedding))
            one, other = logs[:twins], logs[-twins:]
            divergence = tf.reduce_sum((tf.exp(one) - tf.exp(other)) * (one - other)) / twins
            loss += self.settings.consistency * divergence
        return loss

    def validate(self, predict: Predict, size: int) -> dict[str, float]:
        labels = self.job.validation.labels
        logits = np.concatenate([
            predict(np.array([self.shrink(centre(pixels, self.settings.crop), size) for pixels in batch], np.float32))
            for batch in batches(self.job.validation)
        ])  # fmt: skip
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        return {
            "validation_loss": float(np.average(losses, weights=1 / np.bincount(labels)[labels])),
            "balanced_accuracy": recall_score(
                labels, logits.argmax(1), labels=np.unique(labels), average="macro"
            ),
        }


def train(settings: Cnn, job: Job) -> Record:
    network, curve = finetune(Classes(settings, job), strategy())
    arrays = network.stored()
    # An export needs from real pictures: measured activations, and logits to calibrate.
    network.restore(arrays)
    measured = network.backbones[0].measure(
        (centre(b, settings.crop) for b in calibration(job.train, job.seed)), settings.sizes[-1]
    )
    outputs = traced(_graph(settings, network, Record(arrays), int8=False))
    logits = [outputs(batch)["scores"] for batch in batches(job.validation)]
    validation = np.concatenate([np.empty((0, job.classes), np.float32), *logits])
    return Record(arrays | measured | {"validation": validation}, {"curve": curve})


def graph(settings: Cnn, record: Record, int8: bool) -> Graph:
    return _graph(settings, _restored(settings, record), record, int8)


def embedding(settings: Cnn, record: Record, int8: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    network, measured = _restored(settings, record), record.arrays if int8 else None
    neck = constant(network.neck)
    return lambda picture: neck(network.backbones[0].constant(picture, settings.sizes[-1], measured)[-1])[0]


def _graph(settings: Cnn, network: Network, record: Record, int8: bool) -> Graph:
    """The head stays in float, so that probabilities are not rounded to 256 steps."""
    kernel, bias = record.arrays["head.weight"].astype(np.float32), record.arrays["head.bias"]

    def outputs(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        last = network.backbones[0].constant(
            centre(picture, settings.crop), settings.sizes[-1], record.arrays if int8 else None
        )[-1]
        whole, places = constant(network.neck)(last)
        activation = tf.reshape(places @ kernel, (-1, *last.shape[1:3], len(bias)))
        return {"scores": whole @ kernel + bias, "activation": activation}

    return outputs


def _restored(settings: Cnn, record: Record) -> Network:
    network = Network(settings, len(record.arrays["head.bias"]))
    network.restore(record.arrays)
    return network
