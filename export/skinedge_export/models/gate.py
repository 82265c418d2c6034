"""The gate: a graph that tells whether the members can judge a picture, and if not, why.

It has three tests: limits on exposure and colour; a small network trained on good and spoiled pictures
and on the user's negatives; and the distance of that network's features from the training pictures',
which needs no negatives and catches what the network never saw.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from skinedge.picture import Pixels

from ..data import augment, spoil
from ..data.store import Part
from ..recipe import INPUT_SIZE, Gate
from ..storage import Record
from . import cnn
from .batching import traced
from .job import Graph, Job

REFUSALS = {  # Where several hold, the first is told.
    "dark": "too dark: add light and take it again",
    "bright": "too bright: use less light or exposure and take it again",
    "grey": "without colour: use a colour picture",
    "blurred": "badly blurred: hold the camera still, focus, and take it again",
    "bare": "bare skin, with no lesion in view: centre the lesion and take it again",
    "clinical": "not taken through a dermatoscope: this model judges dermoscopic pictures only",
    "other": "not a skin lesion as this model knows them: fill the frame with one lesion, "
    "taken as the model's training pictures were",
}
SHARES = {"good": 0.5, "blurred": 0.08, "bare": 0.08, "clinical": 0.12, "other": 0.22}
LIMITS = np.array([-55, 0.5, -3], np.float32)  # Of `_exposure`. Wider if the training pictures need it.
# The share of good pictures that each test may refuse.
FALSE_REFUSALS = {"blurred": 0.001, "bare": 0.002, "clinical": 0.005, "other": 0.003, "distance": 0.002}
EPOCH = 8000
DIRECTIONS = 64


@dataclass(frozen=True)
class Lessons(Part):
    """Training pictures and negatives, labelled by `kinds` and spoiled to match when they are asked for."""

    kinds: list[str]
    negatives: dict[str, list[Path]]
    seed: int

    def __len__(self) -> int:
        return len(self.labels)

    def chances(self, balance: float) -> NDArray[np.float64]:
        return np.full(len(self), 1 / len(self))

    def __getitem__(self, index: int) -> Pixels:
        rng = np.random.default_rng([self.seed, index])
        kind = self.kinds[self.labels[index]]
        skin = self.store[self.samples[rng.integers(len(self.samples))].path]
        if given := self.negatives.get(kind):
            negative = self.store[given[rng.integers(len(given))]]
        if kind == "clinical":
            return negative
        if kind == "other":
            draw = spoil.fur if rng.random() < 0.5 else spoil.clutter
            thing = negative if given and rng.random() < 0.7 else draw(INPUT_SIZE, rng)
            return spoil.disguised(thing, skin, rng)
        if kind == "bare":
            skin = self._bare(rng)
        skin = spoil.unusual(augment.light(skin, rng), rng)
        return spoil.blurred(skin, rng) if kind == "blurred" else skin

    def _bare(self, rng: np.random.Generator) -> Pixels:
        for index in rng.integers(len(self.samples), size=30):
            if (path := self.samples[index].path) in self.store.masks:
                skin = spoil.bare(self.store[path], self.store.masks[path] > 0, rng)
                if skin is not None:
                    return skin
        return np.full((INPUT_SIZE, INPUT_SIZE, 3), self.store[path][0].mean(axis=0), np.uint8)


def train(settings: Gate, job: Job) -> Record:
    available = {
        "bare": len(job.train.masked()),
        "clinical": job.negatives.get("clinical"),
    }
    kinds = [kind for kind in SHARES if available.get(kind, True)]
    count = min(EPOCH, 2 * len(job.train))
    labels = np.repeat(np.arange(len(kinds)), [1 + int(SHARES[kind] * count) for kind in kinds])
    # The epochs run as one long one, because each index is spoiled in one way only.
    lessons = Lessons(
        job.train.samples, np.tile(labels, settings.epochs), job.train.store, kinds, job.negatives, job.seed
    )
    nothing = Part([], np.empty(0, np.int64), job.train.store)
    once = msgspec.structs.replace(settings, epochs=1)
    record = cnn.train(once, replace(job, classes=len(kinds), train=lessons, validation=nothing))
    record.facts["kinds"] = kinds
    _fit_limits(settings, record, job)
    return record


def _fit_limits(settings: Gate, record: Record, job: Job) -> None:
    rng, arrays = np.random.default_rng(job.seed), record.arrays
    # The limits must hold whichever precision is exported.
    embed = traced(cnn.embedding(settings, record, int8=False))
    embed_int8 = traced(cnn.embedding(settings, record, int8=True))

    def measured(part: Part, count: int, vary: Callable[[Pixels], Pixels]) -> tuple[np.ndarray, np.ndarray]:
        """Of `count` pictures: as they are while they last, then varied."""
        order = rng.permutation(len(part))
        outputs: list[tuple[tf.Tensor, tf.Tensor]] = []
        for indices in np.array_split(np.arange(count), -(-count // 16)):
            batch = np.array(
                [part[order[i]] if i < len(part) else vary(part[order[i % len(part)]]) for i in indices]
            )
            features = (embed_int8 if len(outputs) % 2 else embed)(batch)
            outputs.append((features, _exposure(batch)))
        features, exposures = map(np.concatenate, zip(*outputs, strict=True))
        return features, exposures

    def turned(pixels: Pixels) -> Pixels:
        return augment.process(augment.light(augment.view(pixels, rng), rng, 0.5), rng)

    features, exposures = measured(job.train, int(np.clip(len(job.train), 3 * DIRECTIONS, 2500)), turned)
    pca = PCA(DIRECTIONS, random_state=job.seed).fit(features)
    rest = pca.noise_variance_ + 1e-3 * pca.explained_variance_.mean() + 1e-12
    arrays["centre"] = pca.mean_.astype(np.float32)
    arrays["directions"] = pca.components_.T.astype(np.float32)
    arrays["discounts"] = (1 - rest / (pca.explained_variance_ + rest)).astype(np.float32)

    held_out = job.validation if len(job.validation) else job.train
    features, _ = measured(held_out, int(np.clip(len(held_out), 100, 2500)), turned)
    scores = np.hstack(_scores(tf.constant(features), arrays)).T
    tests = [*record.facts["kinds"][1:], "distance"]
    tails = np.array(
        [np.quantile(row, 1 - FALSE_REFUSALS[test]) for row, test in zip(scores, tests, strict=True)]
    )
    # Few pictures understate the tail, so the limit moves out from it.
    margins = (tails - np.median(scores, axis=1)) * min(1, 5 / len(held_out)) + 0.02
    arrays["limits"] = (tails + margins).astype(np.float32)
    widest = np.quantile(exposures, 0.995, axis=0)
    arrays["exposure_limits"] = np.maximum(LIMITS, widest + np.array([10, 0.05, 1])).astype(np.float32)


def _exposure(pixels: tf.Tensor | Pixels) -> tf.Tensor:
    """(N, 3), each higher when worse: darkness of the brightest area, share blown out, and greyness."""
    small = tf.nn.avg_pool2d(tf.cast(pixels, tf.float32), 8, 8, "VALID")
    highest, lowest = tf.reduce_max(small, axis=3, keepdims=True), tf.reduce_min(small, axis=3, keepdims=True)
    brightest = tf.reduce_max(tf.nn.avg_pool2d(highest, 7, 7, "VALID"), axis=(1, 2))
    blown = tf.reduce_mean(tf.sigmoid(lowest - 235), axis=(1, 2))
    return tf.concat([-brightest, blown, tf.reduce_mean(lowest - highest, axis=(1, 2))], axis=1)


def _scores(features: tf.Tensor, arrays: dict[str, np.ndarray]) -> tuple[tf.Tensor, tf.Tensor]:
    """Each fault's log odds against a good picture, and the log of the Mahalanobis distance."""
    kernel, bias = arrays["head.weight"].astype(np.float32), arrays["head.bias"]
    faults = features @ (kernel[:, 1:] - kernel[:, :1]) + (bias[1:] - bias[0])
    offset = features - arrays["centre"]
    along = offset @ arrays["directions"]
    distance = tf.reduce_sum(offset * offset, axis=1, keepdims=True)
    distance -= tf.reduce_sum(along * along * arrays["discounts"], axis=1, keepdims=True)
    return faults, tf.math.log(tf.maximum(distance, 1e-9))


def graph(settings: Gate, record: Record, int8: bool) -> Graph:
    """Scores for acceptance and for each of `REFUSALS`. The top one is the verdict."""
    embed, arrays = cnn.embedding(settings, record, int8), record.arrays
    faults: Sequence[str] = record.facts["kinds"][1:]
    places = np.array([[refusal == fault for refusal in REFUSALS] for fault in faults], np.float32)
    other = np.array([refusal == "other" for refusal in REFUSALS], np.float32)
    ranks = np.linspace(1, 0.6, len(REFUSALS), dtype=np.float32)

    def above(values: tf.Tensor, limits: tf.Tensor | np.ndarray) -> tf.Tensor:
        return tf.cast(values >= limits, tf.float32)

    def verdict(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        odds, distance = _scores(embed(picture), arrays)
        faulty = tf.reduce_max(above(odds, arrays["limits"][:-1]), axis=1, keepdims=True)
        found = (faulty * above(odds, tf.reduce_max(odds, axis=1, keepdims=True))) @ places
        found += above(distance, arrays["limits"][-1]) * other
        found += above(_exposure(picture), arrays["exposure_limits"]) @ np.eye(
            3, len(REFUSALS), dtype=np.float32
        )
        return {"scores": tf.concat([np.full((1, 1), 0.5, np.float32), tf.minimum(found, 1) * ranks], axis=1)}

    return verdict
