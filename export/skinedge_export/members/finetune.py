"""The training loop of a CNN member."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import recall_score
from tqdm import tqdm

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..data import augment
from ..recipe import Cnn
from ..storage import Record
from .job import Job
from .layers import MOMENTUM
from .network import Network, batches

CHECKPOINT_SECONDS = 60
CURVE_POINTS = 8
SHORT = 500  # Steps.
SETTLING_BATCHES = 40
Curve = list[dict[str, float]]


def strategy() -> tf.distribute.Strategy:
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus) if len(gpus) > 1 else tf.distribute.get_strategy()


def finetune(settings: Cnn, job: Job, devices: tf.distribute.Strategy) -> tuple[Network, Curve]:
    """Go on from the job's checkpoint or its start, or else train from ImageNet weights."""
    steps = settings.epochs * math.ceil(len(job.train) / settings.batch)
    keras.utils.set_random_seed(job.seed)
    with devices.scope():
        network = Network(settings.backbone, job.classes)
        network.backbone.freeze(settings.frozen_blocks)
        optimizer = _optimizer(settings, steps)
        optimizer.build(network.trainable_variables)
    state = [*network.variables, *optimizer.variables]
    curve: Curve = []
    if job.checkpoint.exists():
        saved = Record.load(job.checkpoint)
        for index, variable in enumerate(state):
            variable.assign(saved.arrays[str(index)])
        curve = saved.facts["curve"]
    elif job.start:
        network.restore(job.start.arrays)
        curve = list(job.start.facts["curve"])
    elif settings.pretrained:
        network.backbone.load_imagenet(job.weights)

    before = job.start.facts["curve"][-1]["epoch"] if job.start else 0
    feed = Feed(settings, job, steps, devices.num_replicas_in_sync)
    update = _update(network, optimizer, feed, devices)
    predict = tf.function(network, input_signature=[tf.TensorSpec((None, None, None, 3))])
    first, losses, saved_at = int(optimizer.iterations.numpy()), [], time.monotonic()
    progress = tqdm(range(first, steps), settings.name, steps, initial=first, unit="step", smoothing=0.05)
    with ThreadPoolExecutor(1) as loader, progress:
        upcoming = loader.submit(feed.batch, first)
        for step in progress:
            batch, upcoming = upcoming.result(), loader.submit(feed.batch, step + 1)
            losses.append(float(update(*batch)))
            if not math.isfinite(losses[-1]):
                raise SkinedgeError(f"{settings.name} diverged at step {step}: lower its learning_rate")
            if (step + 1) * CURVE_POINTS // steps > step * CURVE_POINTS // steps:
                point = {"epoch": before + (step + 1) * settings.epochs / steps, "loss": float(np.mean(losses))}
                curve.append(point | _validate(predict, job, feed.size(step), feed))
                progress.set_postfix(curve[-1], refresh=False)
                losses.clear()
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                arrays = {str(index): variable.numpy() for index, variable in enumerate(state)}
                Record(arrays, {"curve": curve}).save(job.checkpoint)
                saved_at = time.monotonic()
    optimizer.finalize_variable_values(network.trainable_variables)
    if steps < SHORT or settings.averaging:
        _settle(network, feed)
    return network, curve


def _settle(network: Network, feed: "Feed") -> None:
    """Measure the normalisation's statistics anew. They lag after a short training, and miss averaged weights."""
    units = [unit for unit in network.backbone.units if unit.trainable]
    statistics = [variable for unit in units for variable in (unit.mean, unit.variance)]
    for variable in statistics:
        variable.assign(tf.zeros(variable.shape))
    count = min(feed.steps, SETTLING_BATCHES)
    forward = tf.function(
        lambda pictures: network.embed(tf.cast(pictures, tf.float32), True), autograph=False
    )
    for step in range(feed.steps, feed.steps + count):
        forward(np.concatenate(feed.batch(step)[0]))
    for variable in statistics:
        variable.assign(variable / (1 - MOMENTUM**count))


class Feed:
    """Batches that depend on the seed and the step alone, so that a resumed run sees the same ones."""

    def __init__(self, settings: Cnn, job: Job, steps: int, replicas: int) -> None:
        self.settings, self.job, self.steps, self.replicas = settings, job, steps, replicas
        # Another round must not repeat the last one's batches.
        self.salt = [*settings.name.encode(), *([len(job.start.facts["curve"])] if job.start else [])]
        self.chances = job.train.chances(settings.balance)
        self.log_priors = np.log(np.bincount(job.train.labels, self.chances)).astype(np.float32)

    def size(self, step: int) -> int:
        sizes = self.settings.sizes
        return sizes[min((step + 1) * len(sizes) // (self.steps + 1), len(sizes) - 1)]

    def shrink(self, pixels: Pixels, size: int) -> Pixels:
        """At the last size, as the exported graph does it."""
        method = cv2.INTER_LINEAR if size == self.settings.sizes[-1] else cv2.INTER_AREA
        return cv2.resize(pixels, (size, size), interpolation=method)

    def batch(self, step: int) -> tuple[Pixels, np.ndarray, int]:
        """Pictures and their class shares, by replica. The last `twins` show the first ones' views again."""
        rng = np.random.default_rng([self.job.seed, step, *self.salt])
        size, count = self.size(step), math.ceil(self.settings.batch / self.replicas)
        twins = count // 5 if self.settings.consistency and size == self.settings.sizes[-1] else 0
        chosen = rng.choice(len(self.chances), (self.replicas, count - twins), p=self.chances)
        pictures, targets = [], []
        for indices in chosen:
            lessons = [self._lesson(index, rng) for index in indices]
            lessons += lessons[:twins]
            pictures.append([self.shrink(augment.process(view, rng), size) for view, _ in lessons])
            targets.append([target for _, target in lessons])
        return np.array(pictures), np.array(targets, np.float32), twins

    def _lesson(self, index: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        train, targets = self.job.train, np.eye(self.job.classes)
        view, target = augment.view(train[index], rng), targets[train.labels[index]]
        if self.settings.mixup and rng.random() < self.settings.mixup:
            other, share = rng.choice(len(self.chances), p=self.chances), rng.beta(0.5, 0.5)
            view = cv2.addWeighted(view, 1 - share, augment.view(train[other], rng), share, 0)
            target = (1 - share) * target + share * targets[train.labels[other]]
        return augment.light(view, rng), target


def _optimizer(settings: Cnn, steps: int) -> keras.optimizers.Optimizer:
    """Muon learns these networks several times sooner than AdamW, which it keeps for the small tensors."""
    warmup = steps // 30
    rate = keras.optimizers.schedules.CosineDecay(
        0.0 if warmup else settings.learning_rate,
        steps - warmup,
        alpha=0.2 if settings.averaging else 0.0,
        warmup_target=settings.learning_rate,
        warmup_steps=warmup,
    )
    return keras.optimizers.Muon(
        rate,
        weight_decay=0.05,
        adam_weight_decay=None,
        momentum=0.9,
        ns_steps=4,
        exclude_layers=["head/"],
        use_ema=settings.averaging,
        ema_momentum=max(1 - 6 / steps, 0.0),
    )


def _update(
    network: Network, optimizer: keras.optimizers.Optimizer, feed: Feed, devices: tf.distribute.Strategy
) -> Callable[[Pixels, np.ndarray, int], tf.Tensor]:
    def on_replica(pictures: tf.Tensor, shares: tf.Tensor, twins: int) -> tf.Tensor:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        with tf.GradientTape() as tape:
            embedding = network.embed(tf.cast(pictures[replica], tf.float32), training=True)
            # With the sampling prior added here, the network's own logits assume equal priors.
            logits = network.head(network.dropout(embedding, training=True)) + feed.log_priors
            targets = shares[replica]
            loss = tf.reduce_mean(
                keras.losses.categorical_crossentropy(targets, logits, from_logits=True, label_smoothing=0.03)
            )
            if twins:
                logs = tf.nn.log_softmax(network.head(embedding))
                one, other = logs[:twins], logs[-twins:]
                divergence = tf.reduce_sum((tf.exp(one) - tf.exp(other)) * (one - other)) / twins
                loss += feed.settings.consistency * divergence
            loss /= feed.replicas
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)
        return loss

    @tf.function(autograph=False)
    def update(*batch: Any) -> tf.Tensor:
        return devices.reduce("SUM", devices.run(on_replica, batch), axis=None)

    return update


def _validate(
    predict: Callable[[np.ndarray], tf.Tensor], job: Job, size: int, feed: Feed
) -> dict[str, float]:
    labels = job.validation.labels
    if not len(labels):
        return {}
    logits = np.concatenate([
        predict(np.array([feed.shrink(pixels, size) for pixels in batch], np.float32))
        for batch in batches(job.validation)
    ])  # fmt: skip
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    return {
        "validation_loss": float(np.average(losses, weights=1 / np.bincount(labels)[labels])),
        "balanced_accuracy": recall_score(
            labels, logits.argmax(1), labels=np.unique(labels), average="macro"
        ),
    }
