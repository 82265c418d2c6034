"""A member that judges fixed features: handcrafted ones, those of frozen backbones, or both joined."""

from collections.abc import Callable

import tensorflow as tf

from .. import backbones
from ..backbones.base import restore
from ..features import classifiers, selection
from ..features.descriptors import DESCRIPTORS, described
from ..features.filters import filtered
from ..recipe import Features
from ..storage import Arrays, Record, within
from .base import Graph

Extractor = Callable[[tf.Tensor], tf.Tensor]

_BUILT: dict[tuple[str, int], backbones.Backbone] = {}


def reused_backbone(name: str, size: int, fresh: bool = False) -> backbones.Backbone:
    """A large network takes ten seconds to build, so one serves all. Unless `fresh`, set its weights."""
    if fresh or (name, size) not in _BUILT:
        _BUILT[name, size] = backbones.build(name, size)
    return _BUILT[name, size]


def extractor(settings: Features, arrays: Arrays, sources: tuple[str, ...], int8: bool) -> Extractor:
    """From pictures to the (N, features) of the named descriptors and backbones."""
    (size,) = settings.sizes
    built = {name: reused_backbone(name, size) for name in sources if name not in DESCRIPTORS}
    for name, backbone in built.items():  # Weights that do not fit are found now, not while tracing.
        restore(backbone.named_weights(), within(name, arrays))

    def extract(name: str, pixels: tf.Tensor) -> tf.Tensor:
        if name in DESCRIPTORS:
            return described(pixels, name)
        with tf.init_scope():
            restore(built[name].named_weights(), within(name, arrays))
        maps = built[name].constant(pixels, size, within(name, arrays) if int8 else None)
        return tf.reduce_mean(maps[-1], axis=(1, 2))

    def features(picture: tf.Tensor) -> tf.Tensor:
        pixels = filtered(picture, settings.filters)
        return tf.concat([extract(name, pixels) for name in sources], axis=1)

    return features


def embedding(settings: Features, record: Record, int8: bool) -> Extractor:
    """The log of the classifiers' mean probabilities: a count of a few votes could not be calibrated."""
    arrays = record.arrays
    features = extractor(settings, arrays, (*settings.descriptors, *settings.backbones), int8)

    def judge(rows: tf.Tensor) -> tf.Tensor:
        x = selection.selected(rows, arrays)
        total = sum(classifiers.CLASSIFIERS[name].probabilities(x, arrays) for name in settings.classifiers)
        return tf.math.log(total / len(settings.classifiers) + 1e-4)

    def judged(picture: tf.Tensor) -> tf.Tensor:
        rows = features(picture)
        # A forest is walked for one row at a time.
        return judge(rows) if picture.shape[0] == 1 else tf.map_fn(lambda row: judge(row[None])[0], rows)

    return judged


def graph(settings: Features, record: Record, int8: bool) -> Graph:
    """It has a head only where it was fine-tuned, or where its training pictures lacked a class."""
    judged, arrays = embedding(settings, record, int8), record.arrays
    if "head.weight" not in arrays:
        return lambda picture: {"scores": judged(picture)}
    return lambda picture: {"scores": judged(picture) @ arrays["head.weight"] + arrays["head.bias"]}
