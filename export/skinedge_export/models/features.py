"""A member that judges fixed features: handcrafted ones, those of frozen backbones, or both joined."""

from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from skinedge.picture import Pixels

from .. import backbones
from ..backbones.base import restore, stored
from ..data import augment
from ..features import classifiers, selection
from ..features.descriptors import DESCRIPTORS
from ..recipe import Features
from ..storage import Arrays, Record, prefixed, within
from .batching import batches, calibration, traced
from .job import Graph, Job

Describe = Callable[[tf.Tensor], tf.Tensor]


def train(settings: Features, job: Job) -> Record:
    rng, labels = np.random.default_rng(job.seed), job.train.labels
    drawn = rng.choice(len(labels), min(4 * len(labels), settings.views), p=job.train.chances(0.8))
    rows = np.concatenate([np.unique(labels, return_index=True)[1], drawn])  # No class may be missed.
    computed = []
    arrays: Arrays = {}
    for source in (*settings.descriptors, *settings.backbones):
        key = (source, settings.sizes, settings.pretrained, settings.views, job.train.store)
        if key not in job.computed:
            job.computed[key] = _computed(source, settings, job, rows)
        computed.append(job.computed[key][0])
        arrays |= prefixed(source, job.computed[key][1])
    x, validation = np.split(np.hstack(computed), [len(rows)])

    groups = np.unique([job.train.samples[index].group for index in rows], return_inverse=True)[1]
    arrays |= selection.fit(settings, x, labels[rows], groups, job.seed)
    x = selection.selected(tf.constant(x), arrays).numpy()
    for name in settings.classifiers:
        arrays |= classifiers.CLASSIFIERS[name].fit(settings, x, labels[rows], job.seed)
    judge = tf.function(lambda row: _judge(row, settings, arrays), autograph=False)
    logits = [judge(row[None])[0] for row in validation]
    return Record(arrays | {"validation": np.array(logits, np.float32).reshape(-1, job.classes)})


def _computed(source: str, settings: Features, job: Job, rows: np.ndarray) -> tuple[np.ndarray, Arrays]:
    """The features of varied views of `rows`, then of the validation pictures; and the source's weights."""
    rng = np.random.default_rng([job.seed, 1])

    def views() -> Iterator[Pixels]:
        for chunk in np.array_split(rows, -(-len(rows) // 16)):
            varied = (augment.light(augment.view(job.train[index], rng), rng, 0.5) for index in chunk)
            yield np.array([augment.process(view, rng) for view in varied])
        yield from batches(job.validation)

    describe, arrays = (DESCRIPTORS[source], {}) if source in DESCRIPTORS else _frozen(source, settings, job)
    extract, found = traced(describe), []
    with tqdm(desc=source, total=len(rows) + len(job.validation), unit=" pictures") as progress:
        for batch in views():
            found.append(extract(batch))
            progress.update(len(batch))
    return np.concatenate(found), arrays


def _frozen(name: str, settings: Features, job: Job) -> tuple[Describe, Arrays]:
    keras.utils.set_random_seed(job.seed)
    (size,), backbone = settings.sizes, backbones.build(name, *settings.sizes)
    if settings.pretrained:
        backbone.load_imagenet(job.weights)
    else:
        backbone.settle(tf.image.resize(next(calibration(job.train, job.seed)), (size, size)))
    arrays = stored(backbone.named_weights())
    restore(backbone.named_weights(), arrays)
    return _pooled(backbone, size, None), arrays | backbone.measure(calibration(job.train, job.seed), size)


def _pooled(backbone: backbones.Backbone, size: int, measured: Arrays | None) -> Describe:
    return lambda picture: tf.reduce_mean(backbone.constant(picture, size, measured)[-1], axis=(1, 2))


def graph(settings: Features, record: Record, int8: bool) -> Graph:
    sources: list[Describe] = [DESCRIPTORS[name] for name in settings.descriptors]
    for name in settings.backbones:
        backbone, arrays = backbones.build(name, *settings.sizes), within(name, record.arrays)
        restore(backbone.named_weights(), arrays)
        sources.append(_pooled(backbone, settings.sizes[0], arrays if int8 else None))

    def outputs(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        row = tf.concat([describe(picture) for describe in sources], axis=1)
        return {"scores": _judge(row, settings, record.arrays)}

    return outputs


def _judge(row: tf.Tensor, settings: Features, arrays: Arrays) -> tf.Tensor:
    """Several classifiers vote with their probabilities: a count of a few votes could not be calibrated."""
    x = selection.selected(row, arrays)
    total = sum(classifiers.CLASSIFIERS[name].probabilities(x, arrays) for name in settings.classifiers)
    return tf.math.log(total / len(settings.classifiers) + 1e-4)
