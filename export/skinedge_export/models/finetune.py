"""The training loop of every network: CNN members, the gate and the segmenter."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..backbones.base import MOMENTUM, Backbone, restore, stored
from ..recipe import Finetuned
from ..storage import Arrays, Record
from .job import Job

CHECKPOINT_SECONDS = 60
CURVE_POINTS = 8
SHORT = 500  # Steps.
SETTLING_BATCHES = 40
Curve = list[dict[str, float]]
Predict = Callable[[np.ndarray], tf.Tensor]


class Trainee(keras.layers.Layer):
    """A network from (N, side, side, 3) values of 0 to 255, to logits."""

    backbones: list[Backbone]

    def named_weights(self) -> dict[str, keras.Variable]:
        raise NotImplementedError

    def statistics(self) -> list[keras.Variable]:
        return [variable for backbone in self.backbones for variable in backbone.statistics()]

    def stored(self) -> Arrays:
        return stored(self.named_weights())

    def restore(self, arrays: Arrays) -> None:
        restore(self.named_weights(), arrays)


class Course:
    """What a network is taught. Batches depend on the seed and step alone, so a resumed run sees the same."""

    def __init__(self, settings: Finetuned, job: Job) -> None:
        self.settings, self.job = settings, job
        self.steps = settings.epochs * math.ceil(len(job.train) / settings.batch)

    def network(self) -> Trainee:
        raise NotImplementedError

    def lessons(self, count: int, size: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        """`count` pictures of `size`, and what the network should say of them."""
        raise NotImplementedError

    def loss(self, network: Any, pictures: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def validate(self, predict: Predict, size: int) -> dict[str, float]:
        raise NotImplementedError

    def size(self, step: int) -> int:
        sizes = self.settings.sizes
        return sizes[min((step + 1) * len(sizes) // (self.steps + 1), len(sizes) - 1)]

    def shrink(self, pixels: Pixels, size: int) -> Pixels:
        """At the last size, as the exported graph does it."""
        method = cv2.INTER_LINEAR if size == self.settings.sizes[-1] else cv2.INTER_AREA
        return cv2.resize(pixels, (size, size), interpolation=method)

    def batch(self, step: int, replicas: int) -> tuple[np.ndarray, ...]:
        """Pictures and targets, by replica."""
        # Another round must not repeat the last one's batches.
        earlier = [len(self.job.start.facts["curve"])] if self.job.start else []
        rng = np.random.default_rng([self.job.seed, step, *self.settings.name.encode(), *earlier])
        count = math.ceil(self.settings.batch / replicas)
        shares = [self.lessons(count, self.size(step), rng) for _ in range(replicas)]
        return tuple(map(np.stack, zip(*shares, strict=True)))


def strategy() -> tf.distribute.Strategy:
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus) if len(gpus) > 1 else tf.distribute.get_strategy()


def finetune(course: Course, devices: tf.distribute.Strategy) -> tuple[Trainee, Curve]:
    """Go on from the job's checkpoint or its start, or else train from ImageNet weights."""
    settings, job, steps, replicas = course.settings, course.job, course.steps, devices.num_replicas_in_sync
    keras.utils.set_random_seed(job.seed)
    with devices.scope():
        network = course.network()
        for backbone in network.backbones:
            backbone.freeze(settings.frozen_blocks)
        optimizer = _optimizer(settings, steps)
        optimizer.build(network.trainable_variables)
    state = [*network.variables, *optimizer.variables]
    curve: Curve = list(job.start.facts["curve"]) if job.start else []
    before = curve[-1]["epoch"] if curve else 0
    if job.checkpoint.exists():
        saved = Record.load(job.checkpoint)
        for index, variable in enumerate(state):
            variable.assign(saved.arrays[str(index)])
        curve = saved.facts["curve"]
    elif job.start:
        network.restore(network.stored() | job.start.arrays)
    elif settings.pretrained:
        for backbone in network.backbones:
            backbone.load_imagenet(job.weights)

    update = _update(network, optimizer, course, devices)
    predict = tf.function(network, autograph=False)
    first, losses, saved_at = int(optimizer.iterations.numpy()), [], time.monotonic()
    progress = tqdm(range(first, steps), settings.name, steps, initial=first, unit="step", smoothing=0.05)
    with ThreadPoolExecutor(1) as loader, progress:
        upcoming = loader.submit(course.batch, first, replicas)
        for step in progress:
            batch, upcoming = upcoming.result(), loader.submit(course.batch, step + 1, replicas)
            losses.append(float(update(*batch)))
            if not math.isfinite(losses[-1]):
                raise SkinedgeError(f"{settings.name} diverged at step {step}: lower its learning_rate")
            if (step + 1) * CURVE_POINTS // steps > step * CURVE_POINTS // steps:
                point = {
                    "epoch": before + (step + 1) * settings.epochs / steps,
                    "loss": float(np.mean(losses)),
                }
                curve.append(
                    point | (course.validate(predict, course.size(step)) if len(job.validation) else {})
                )
                progress.set_postfix(curve[-1], refresh=False)
                losses.clear()
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                arrays = {str(index): variable.numpy() for index, variable in enumerate(state)}
                Record(arrays, {"curve": curve}).save(job.checkpoint)
                saved_at = time.monotonic()
    optimizer.finalize_variable_values(network.trainable_variables)
    if steps < SHORT or settings.averaging:
        _settle(network, course)
    return network, curve


def _settle(network: Trainee, course: Course) -> None:
    """Measure the normalisation's statistics anew. After a short training or averaging, they lag behind."""
    statistics = network.statistics()
    for variable in statistics:
        variable.assign(tf.zeros(variable.shape))
    count = min(course.steps, SETTLING_BATCHES)
    forward = tf.function(lambda x: network(tf.cast(x, tf.float32), training=True), autograph=False)
    for step in range(course.steps, course.steps + count):
        forward(course.batch(step, 1)[0][0])
    for variable in statistics:
        variable.assign(variable / (1 - MOMENTUM**count))


def _optimizer(settings: Finetuned, steps: int) -> keras.optimizers.Optimizer:
    """Muon learns the mobile networks much sooner than AdamW, which it keeps for all but matrices."""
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
        exclude_layers=[r"(^|/)head/"],
        use_ema=settings.averaging,
        ema_momentum=max(1 - 6 / steps, 0.0),
    )


def _update(
    network: Trainee, optimizer: keras.optimizers.Optimizer, course: Course, devices: tf.distribute.Strategy
) -> Callable[..., tf.Tensor]:
    def on_replica(pictures: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        with tf.GradientTape() as tape:
            loss = course.loss(network, tf.cast(pictures[replica], tf.float32), targets[replica])
            loss /= devices.num_replicas_in_sync
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)
        return loss

    @tf.function(autograph=False)
    def update(*batch: Any) -> tf.Tensor:
        return devices.reduce("SUM", devices.run(on_replica, batch), axis=None)

    return update
