"""Training a member on fixed features: extract them once, select among them, and fit its classifiers."""

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from ..backbones.base import restore, stored
from ..data import augment
from ..features import classifiers, selection
from ..features.descriptors import DESCRIPTORS
from ..features.filters import filtered
from ..models.features import extractor, reused_backbone
from ..recipe import Features
from ..storage import Arrays, Record, prefixed
from .batching import batches, representative, traced
from .job import Job

CONDITIONS = 0.5  # Fewer than a network gets: fixed features cannot learn to look past them.
UNSEEN_CLASS = -10.0  # The logit of a class with no training picture.


def train(settings: Features, job: Job) -> Record:
    rng, part = np.random.default_rng(job.seed), job.train
    present, firsts, labels = np.unique(part.labels, return_index=True, return_inverse=True)
    drawn = rng.choice(len(labels), min(4 * len(labels), settings.views), p=part.chances(0.8))
    rows = np.concatenate([firsts, drawn])  # No class may be missed.
    columns, paths = [], tuple(part.samples[index].path for index in rows)
    arrays: Arrays = {}
    for source in (*settings.descriptors, *settings.backbones):
        key = (source, settings.sizes, settings.pretrained, settings.filters, settings.segmented, paths)
        if key not in job.cache:
            job.cache[key] = _extracted(source, settings, job, rows)
        columns.append(job.cache[key][0])
        arrays |= job.cache[key][1]

    x, groups = np.hstack(columns), np.unique([part.samples[i].group for i in rows], return_inverse=True)[1]
    arrays |= selection.fit(settings, x, labels[rows], groups, job.seed)
    x = selection.selected(tf.constant(x), arrays).numpy()
    for name in settings.classifiers:
        arrays |= classifiers.CLASSIFIERS[name].fit(settings, x, labels[rows], job.seed)
    if len(present) < job.classes:
        arrays["head.weight"] = np.eye(job.classes, dtype=np.float32)[present]
        arrays["head.bias"] = UNSEEN_CLASS * (1 - arrays["head.weight"].sum(axis=0))
    return Record(arrays)


def _extracted(source: str, settings: Features, job: Job, rows: np.ndarray) -> tuple[np.ndarray, Arrays]:
    """The features of augmented views of `rows`, and the source's weights."""
    rng = np.random.default_rng([job.seed, 1])
    arrays = {} if source in DESCRIPTORS else prefixed(source, _frozen(source, settings, job))
    extract = traced(extractor(settings, arrays, (source,), int8=False), job.train.store.size)
    views = (
        augment.process(
            augment.light(augment.conditions(augment.view(job.train[index], rng), rng, CONDITIONS), rng, 0.5),
            rng,
        )
        for index in tqdm(rows, source, unit=" pictures")
    )
    return np.concatenate([extract(job.cut_out(batch)) for batch in batches(views)]), arrays


def _frozen(name: str, settings: Features, job: Job) -> Arrays:
    keras.utils.set_random_seed(job.seed)
    (size,), backbone = settings.sizes, reused_backbone(name, settings.sizes[0], fresh=True)
    pictures = [filtered(tf.constant(batch), settings.filters).numpy() for batch in representative(job)]
    if settings.pretrained:
        backbone.load_imagenet(job.weights)
    else:
        backbone.settle(tf.image.resize(pictures[0], (size, size)))
    arrays = stored(backbone.named_weights())
    restore(backbone.named_weights(), arrays)
    return arrays | backbone.measure(pictures, size)
