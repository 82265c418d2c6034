"""The gate: a graph that tells whether the members can judge a picture, and if not, why.

It has three tests: limits on exposure and colour; a small network trained on good pictures, bad ones and
the user's negatives; and the distance of that network's features from the training pictures', which needs
no negatives and catches what the network never saw.

A record's facts have `modalities`, which the network's first outputs stand for; `accepted`, those of them
that this model judges; and `kinds`, the names of all outputs.
"""

import numpy as np
import tensorflow as tf

from skinedge.manifest import ModalityName, ReasonCode
from skinedge.picture import Pixels

from ..recipe import Gate
from ..storage import Arrays, Record
from . import cnn
from .base import Graph

FAULTS: dict[str, ReasonCode] = {
    "swapped": "swapped_channels",
    "blurred": "blurred",
    "bare": "bare_skin",
    "clinical": "wrong_modality",
    "other": "not_a_lesion",
}
OTHER_MODALITY = 2.0  # The log odds from which a picture counts as of a modality that is not accepted.


def modalities(record: Record) -> list[ModalityName | None]:
    """Those that the network tells apart. One None where the training pictures' was not known."""
    return record.facts.get("modalities", [None])


def accepted(record: Record) -> list[ModalityName | None]:
    return record.facts.get("accepted", modalities(record))


def refusals(record: Record) -> dict[ReasonCode, str]:
    """In the order of the scores. Where several hold, the first is told."""
    return {
        "too_dark": "too dark: add light and take it again",
        "too_bright": "too bright: use less light or exposure and take it again",
        "no_colour": "without colour: use a colour picture",
        "swapped_channels": "red and blue look swapped, as in OpenCV's BGR: convert it to RGB, "
        "or take it again in white light",
        "blurred": "badly blurred: hold the camera still, focus, and take it again",
        "bare_skin": "bare skin, with no lesion in view: centre the lesion and take it again",
        "wrong_modality": "taken through a dermatoscope: this model judges clinical photos only"
        if accepted(record) == ["clinical"]
        else "not taken through a dermatoscope: this model judges dermoscopic pictures only",
        "not_a_lesion": "not a skin lesion as this model knows them: fill the frame with one lesion, "
        "taken as the model's training pictures were",
    }


def exposure(pixels: tf.Tensor | Pixels) -> tf.Tensor:
    """(N, 3), each higher when worse: darkness of the brightest area, share blown out, and greyness."""
    step = pixels.shape[1] // 28
    small = tf.nn.avg_pool2d(tf.cast(pixels, tf.float32), step, step, "VALID")
    highest, lowest = tf.reduce_max(small, axis=3, keepdims=True), tf.reduce_min(small, axis=3, keepdims=True)
    brightest = tf.reduce_max(tf.nn.avg_pool2d(highest, 7, 7, "VALID"), axis=(1, 2))
    blown = tf.reduce_mean(tf.sigmoid(lowest - 235), axis=(1, 2))
    return tf.concat([-brightest, blown, tf.reduce_mean(lowest - highest, axis=(1, 2))], axis=1)


def scores(features: tf.Tensor, arrays: Arrays, count: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The `count` modalities' logits, the faults' log odds against them, and a log Mahalanobis distance."""
    kernel, bias = arrays["head.weight"].astype(np.float32), arrays["head.bias"]
    good = features @ kernel[:, :count] + bias[:count]
    faults = features @ kernel[:, count:] + bias[count:] - tf.reduce_max(good, axis=1, keepdims=True)
    offset = features - arrays["centre"]
    along = offset @ arrays["directions"]
    distance = tf.reduce_sum(offset * offset, axis=1, keepdims=True)
    distance -= tf.reduce_sum(along * along * arrays["discounts"], axis=1, keepdims=True)
    return good, faults, tf.math.log(tf.maximum(distance, 1e-9))


def graph(settings: Gate, record: Record, int8: bool) -> Graph:
    """Scores for acceptance and for each of `refusals`, of which the top one is the verdict.

    With two accepted modalities, it also has a "modality" score for each.
    """
    embed, arrays = cnn.embedding(settings, record, int8), record.arrays
    known, judged, codes = modalities(record), accepted(record), list(refusals(record))
    places = np.eye(len(codes) + 1, dtype=np.float32)[1:]
    place = dict(zip(codes, places, strict=True))
    fault_places = np.array([place[FAULTS[kind]] for kind in record.facts["kinds"][len(known) :]])
    ranks = np.linspace(1, 0.6, len(codes) + 1, dtype=np.float32)
    acceptance = 0.5 * (1 - places.sum(axis=0))

    def above(values: tf.Tensor, limits: tf.Tensor | np.ndarray | float) -> tf.Tensor:
        return tf.cast(values >= limits, tf.float32)

    def verdict(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        good, odds, distance = scores(embed(picture), arrays, len(known))
        faulty = tf.reduce_max(above(odds, arrays["limits"][:-1]), axis=1, keepdims=True)
        found = (faulty * above(odds, tf.reduce_max(odds, axis=1, keepdims=True))) @ fault_places
        found += above(distance, arrays["limits"][-1]) * place["not_a_lesion"]
        found += above(exposure(picture), arrays["exposure_limits"]) @ places[:3]
        if len(judged) < len(known):
            signs = np.array([[-1 if name in judged else 1] for name in known], np.float32)
            otherwise_good = 1 - tf.minimum(tf.reduce_max(found, axis=1, keepdims=True), 1)
            found += otherwise_good * above(good @ signs, OTHER_MODALITY) * place["wrong_modality"]
        outputs = {"scores": tf.minimum(found, 1) * ranks + acceptance}
        return outputs | ({"modality": tf.nn.softmax(good)} if len(judged) > 1 else {})

    return verdict
