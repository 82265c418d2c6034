"""Training a CNN to classify."""

from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
from sklearn.metrics import recall_score

from skinedge.picture import Pixels

from ..data import augment
from ..data.views import View, Views
from ..models.base import Mode
from ..models.cnn import Classifier
from ..recipe import Cnn
from ..storage import Record
from .batching import batches, representative
from .distillation import numbered_view
from .job import Job
from .loop import Predict, Task, fit, strategy

Draw = Callable[[np.random.Generator], View]


class Classification(Task):
    """Augmented views with their classes.

    At the last size a fifth of a batch repeats other views, photographed differently, for the consistency
    loss. A target is (3, classes): the label, the prior, and the teacher's logits or zeros.
    """

    settings: Cnn

    def __init__(self, settings: Cnn, job: Job, draw: Draw, epoch: int) -> None:
        super().__init__(settings, job, epoch)
        self._draw = draw
        self._soft = job.soft_labels if settings.distillation else None

    def network(self) -> Classifier:
        return Classifier(self.settings, self.job.classes)

    def _repeats(self, count: int, size: int | None) -> int:
        return count // 5 if self.settings.consistency and size == self.settings.sizes[-1] else 0

    def examples(self, count: int, size: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        repeats = self._repeats(count, size)
        drawn = [self._example(rng) for _ in range(count - repeats)]
        for view, _, soft in drawn[:repeats]:
            drawn.append((view, augment.photographed(view.pixels, rng, self.settings.conditions), soft))
        targets = [(view.target, view.prior, soft) for view, _, soft in drawn]
        return np.array([picture for _, picture, _ in drawn]), np.array(targets, np.float32)

    def _example(self, rng: np.random.Generator) -> tuple[View, Pixels, np.ndarray]:
        if self._soft:
            number = int(rng.integers(len(self._soft.logits)))
            view, picture = numbered_view(self._draw, self._soft.teacher, self.job.seed, number)
            return view, picture, self._soft.logits[number]
        view = self._draw(rng)
        return view, augment.photographed(view.pixels, rng, self.settings.conditions), 0 * view.prior

    def loss(self, network: Classifier, pictures: tf.Tensor, targets: tf.Tensor, mode: Mode) -> tf.Tensor:
        outputs, (labels, priors, soft) = network.forward(pictures, mode), tf.unstack(targets, axis=1)
        # With the sampling prior added here, the network's own logits assume equal priors.
        logits = outputs["scores"] + tf.math.log(priors)
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))
        if self._soft:
            heat = self._soft.teacher.temperature
            wanted = tf.nn.softmax(soft / heat)
            imitation = tf.reduce_mean(
                tf.nn.softmax_cross_entropy_with_logits(wanted, outputs["scores"] / heat)
            )
            loss += self.settings.distillation * (heat**2 * imitation - loss)
        if repeats := self._repeats(pictures.shape[0], mode.size):
            logs = tf.nn.log_softmax(network.head(outputs["embedding"]))
            one, other = logs[:repeats], logs[-repeats:]
            divergence = tf.reduce_sum((tf.exp(one) - tf.exp(other)) * (one - other)) / repeats
            loss += self.settings.consistency * divergence
        return loss

    def validate(self, predict: Predict) -> dict[str, float]:
        labels = self.job.validation.labels
        if not len(labels):
            return {}
        logits = np.concatenate([predict(self.job.cut_out(batch)) for batch in batches(self.job.validation)])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        recall = recall_score(labels, logits.argmax(1), labels=np.unique(labels), average="macro")
        return {
            "validation_loss": float(np.average(losses, weights=1 / np.bincount(labels)[labels])),
            "balanced_accuracy": recall,
        }


def task_of(settings: Cnn, job: Job) -> Classification:
    """A student draws the views that its teacher labelled, so by the teacher's settings."""
    drawing = job.soft_labels.teacher if job.soft_labels and settings.distillation else settings
    views = Views(job.train, job.classes, drawing.balance, drawing.mixup)
    return Classification(settings, job, views.draw, len(job.train))


def train(settings: Cnn, job: Job) -> Record:
    return trained(task_of(settings, job), representative(job))


def trained(task: Classification, typical: Iterable[Pixels]) -> Record:
    """With the ranges of its activations on `typical` batches, which an export to int8 needs."""
    network, curve = fit(task, strategy())
    arrays = network.stored()
    network.restore(arrays)
    pictures = (network.prepare(tf.constant(batch)).numpy() for batch in typical)
    return Record(arrays | network.backbones[0].measure(pictures, task.settings.sizes[-1]), {"curve": curve})
