"""The training loop of every network: CNN members, the gate and the segmenter."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..backbones.base import MOMENTUM
from ..models.base import Mode, Network
from ..recipe import Finetuned
from ..storage import Record
from .job import Job
from .optimizer import optimizer_for

CHECKPOINT_SECONDS = 60
CURVE_POINTS = 8
SHORT = 500  # Steps.
STATISTICS_BATCHES = 40
Curve = list[dict[str, float]]
Predict = Callable[[Pixels], tf.Tensor]


class Task:
    """A network's data and loss. A batch depends on the seed and step alone, so that a run can resume."""

    def __init__(self, settings: Finetuned, job: Job, epoch: int) -> None:
        """`epoch` is in pictures."""
        self.settings, self.job = settings, job
        self.steps = settings.epochs * math.ceil(epoch / settings.batch)

    def network(self) -> Network:
        raise NotImplementedError

    def examples(self, count: int, size: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
        """`count` pictures for a step at `size`, and what the network should say of them."""
        raise NotImplementedError

    def loss(self, network: Any, pictures: tf.Tensor, targets: tf.Tensor, mode: Mode) -> tf.Tensor:
        raise NotImplementedError

    def validate(self, predict: Predict) -> dict[str, float]:
        raise NotImplementedError

    def size(self, step: int) -> int:
        sizes = self.settings.sizes
        return sizes[min((step + 1) * len(sizes) // (self.steps + 1), len(sizes) - 1)]

    def batch(self, step: int, replicas: int) -> tuple[np.ndarray, ...]:
        """Pictures and targets, by replica."""
        # Another round must not repeat the last one's batches.
        earlier = [len(self.job.start.facts["curve"])] if self.job.start else []
        rng = np.random.default_rng([self.job.seed, step, *self.settings.name.encode(), *earlier])
        count = math.ceil(self.settings.batch / replicas)
        pictures, targets = zip(
            *(self.examples(count, self.size(step), rng) for _ in range(replicas)), strict=True
        )
        return np.stack([self.job.cut_out(share) for share in pictures]), np.stack(targets)


def strategy() -> tf.distribute.Strategy:
    gpus = tf.config.list_logical_devices("GPU")
    return tf.distribute.MirroredStrategy(gpus) if len(gpus) > 1 else tf.distribute.get_strategy()


def fit(task: Task, devices: tf.distribute.Strategy) -> tuple[Network, Curve]:
    """Go on from the job's checkpoint or its start, or else train from ImageNet weights."""
    settings, job, steps, replicas = task.settings, task.job, task.steps, devices.num_replicas_in_sync
    keras.utils.set_random_seed(job.seed)
    with devices.scope():
        network = task.network()
        for backbone in network.backbones:
            backbone.freeze(settings.frozen_blocks)
        optimizer = optimizer_for(settings, steps)
        optimizer.build(network.trainable_variables)
    state = [*network.variables, *optimizer.variables]
    curve: Curve = list(job.start.facts["curve"]) if job.start else []
    before = curve[-1]["epoch"] if curve else 0
    if job.checkpoint.exists():
        saved = Record.load(job.checkpoint)
        # Of a checkpoint whose optimizer kept other moments, the weights and the step count are taken.
        for index, variable in enumerate(
            state if len(saved.arrays) == len(state) else state[: len(network.variables) + 1]
        ):
            variable.assign(saved.arrays[str(index)])
        curve = saved.facts["curve"]
    elif job.start:
        network.restore(network.stored() | job.start.arrays)
    elif settings.pretrained:
        for backbone in network.backbones:
            backbone.load_imagenet(job.weights)

    update = _update(network, optimizer, task, devices)
    predict = tf.function(lambda x, size: network.forward(x, Mode(size=size))["scores"], autograph=False)
    first, losses, saved_at = int(optimizer.iterations.numpy()), [], time.monotonic()
    progress = tqdm(range(first, steps), settings.name, steps, initial=first, unit="step", smoothing=0.05)
    with ThreadPoolExecutor(1) as loader, progress:
        upcoming = loader.submit(task.batch, first, replicas)
        for step in progress:
            batch, upcoming = upcoming.result(), loader.submit(task.batch, step + 1, replicas)
            losses.append(float(update(*batch, task.size(step))))
            if not math.isfinite(losses[-1]):
                raise SkinedgeError(f"{settings.name} diverged at step {step}: lower its learning_rate")
            if (step + 1) * CURVE_POINTS // steps > step * CURVE_POINTS // steps:
                point = {
                    "epoch": before + (step + 1) * settings.epochs / steps,
                    "loss": float(np.mean(losses)),
                }
                curve.append(point | task.validate(partial(predict, size=task.size(step))))
                progress.set_postfix(curve[-1], refresh=False)
                losses.clear()
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                arrays = {str(index): variable.numpy() for index, variable in enumerate(state)}
                Record(arrays, {"curve": curve}).save(job.checkpoint)
                saved_at = time.monotonic()
    optimizer.finalize_variable_values(network.trainable_variables)
    if steps < SHORT or settings.averaging:
        _reestimate_statistics(network, task)
    return network, curve


def _reestimate_statistics(network: Network, task: Task) -> None:
    """Measure the normalisation's statistics anew. After a short training or averaging, they lag behind."""
    statistics = network.statistics()
    for variable in statistics:
        variable.assign(tf.zeros(variable.shape))
    count = min(task.steps, STATISTICS_BATCHES)
    forward = tf.function(lambda x: network.forward(x, Mode(training=True))["scores"], autograph=False)
    for step in range(task.steps, task.steps + count):
        forward(task.batch(step, 1)[0][0])
    for variable in statistics:
        variable.assign(variable / (1 - MOMENTUM**count))


def _update(
    network: Network, optimizer: keras.optimizers.Optimizer, task: Task, devices: tf.distribute.Strategy
) -> Callable[..., tf.Tensor]:
    def on_replica(pictures: tf.Tensor, targets: tf.Tensor, size: int) -> tf.Tensor:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        with tf.GradientTape() as tape:
            loss = task.loss(network, pictures[replica], targets[replica], Mode(training=True, size=size))
            loss /= devices.num_replicas_in_sync
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)
        return loss

    @tf.function(autograph=False)
    def update(*batch: Any) -> tf.Tensor:
        return devices.reduce("SUM", devices.run(on_replica, batch), axis=None)

    return update
