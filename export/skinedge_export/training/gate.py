"""Training the gate's network, and fitting its limits so that nearly every good picture passes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA

from skinedge.errors import SkinedgeError
from skinedge.picture import Pixels

from ..data import augment, negatives
from ..data.store import Part
from ..data.views import View, labelled
from ..models import cnn, gate
from ..recipe import Gate
from ..storage import Record
from .batching import batches, traced
from .cnn import Classification, trained
from .job import Job

SHARES = {"good": 0.5, "swapped": 0.06, "blurred": 0.06, "bare": 0.06, "clinical": 0.12, "other": 0.3}
EXPOSURE_LIMITS = np.array([-55, 0.5, -3], np.float32)  # Wider if the training pictures need it.
# The share of each modality's good pictures that a test may refuse.
FALSE_REFUSALS = {"swapped": 0.002, "blurred": 0.001, "bare": 0.0005, "clinical": 0.005, "other": 0.004}
FALSE_DISTANCE = 0.003
EPOCH = 8000
DIRECTIONS = 64
RANGE_BATCHES = 8
MEASURED = 2500  # Pictures that the distance, and then the limits, are fitted on.


def modalities_of(part: Part) -> list[Any]:
    """Both, the one that every picture is known to have, or None."""
    named = {sample.modality for sample in part.samples}
    if {"dermoscopic", "clinical"} <= named:
        return ["dermoscopic", "clinical"]
    return list(named) if len(named) == 1 else [None]


class GateViews:
    """Good pictures, labelled by their modality, and bad ones that are made from them or from negatives."""

    def __init__(self, job: Job) -> None:
        self._part, self._negatives = job.train, job.negatives
        self.modalities = modalities_of(job.train)
        if job.negatives.get("clinical") and "clinical" in self.modalities:
            raise SkinedgeError("--clinical refuses clinical photos, but the training pictures have some")
        self._masked = job.train.masked()
        available = {"bare": len(self._masked), "clinical": job.negatives.get("clinical")}
        faults = [kind for kind in gate.FAULTS if available.get(kind, True)]
        self.kinds = ["good"] * len(self.modalities) + faults
        shares = np.array([SHARES[kind] / self.kinds.count(kind) for kind in self.kinds])
        self._prior = shares / shares.sum()
        self._chances = job.train.chances(0.5)

    def draw(self, rng: np.random.Generator) -> View:
        label = int(rng.choice(len(self.kinds), p=self._prior))
        index = int(rng.choice(len(self._part), p=self._chances))
        kind, modality = self.kinds[label], self._part.samples[index].modality
        if kind == "good" and modality in self.modalities:
            label = self.modalities.index(modality)
        return labelled(augment.view(self._picture(kind, index, rng), rng), label, self._prior)

    def _picture(self, kind: str, index: int, rng: np.random.Generator) -> Pixels:
        skin, given = self._part[index], self._negatives.get(kind)
        negative = self._part.store.pictures[given[rng.integers(len(given))]] if given else None
        if negative is not None and kind == "clinical":
            return negative
        if kind == "other":
            return negatives.thing(negative, skin, rng)
        if kind == "swapped":
            return negatives.swapped(skin)
        skin = negatives.unusual(self._bare(index, rng) if kind == "bare" else skin, rng)
        return negatives.blurred(skin, rng) if kind == "blurred" else skin

    def _bare(self, index: int, rng: np.random.Generator) -> Pixels:
        skin = (
            negatives.plain_corner(self._part[index])
            if self._part.samples[index].modality == "clinical"
            else None
        )
        for other in rng.integers(len(self._masked), size=30):
            if skin is not None:
                return skin
            skin = negatives.bare(self._masked[other], self._masked.mask(other) > 0, rng)
        return np.full_like(self._part[index], self._part[index][0].mean(axis=0))


def train(settings: Gate, job: Job) -> Record:
    views = GateViews(job)
    own = replace(job, classes=len(views.kinds), validation=job.validation.where([]))
    task = Classification(settings, own, views.draw, min(EPOCH, 2 * len(job.train)))
    # Ranges from good pictures alone would clip, in int8, just what makes a bad one stand out.
    record = trained(task, (task.batch(step, 1)[0][0] for step in range(min(task.steps, RANGE_BATCHES))))
    record.facts |= {"kinds": views.kinds, "modalities": views.modalities}
    fit_limits(settings, record, job)
    return record


def fit_limits(settings: Gate, record: Record, job: Job) -> None:
    rng, arrays, count = np.random.default_rng(job.seed), record.arrays, len(gate.modalities(record))
    # The limits must hold whichever precision is exported.
    embedders = [
        traced(cnn.embedding(settings, record, int8), job.train.store.size) for int8 in (False, True)
    ]

    def measured(pictures: Iterable[Pixels]) -> tuple[np.ndarray, ...]:
        outputs = [
            (embedders[at % 2](batch), gate.exposure(batch)) for at, batch in enumerate(batches(pictures))
        ]
        return tuple(map(np.concatenate, zip(*outputs, strict=True)))

    def varied(pixels: Pixels) -> Pixels:
        return augment.process(augment.light(augment.view(pixels, rng), rng, 0.5), rng)

    drawn = rng.choice(
        len(job.train), np.clip(len(job.train), 3 * DIRECTIONS, MEASURED), p=job.train.chances(0.5)
    )
    features, exposures = measured(
        varied(job.train[index]) if at % 2 else job.train[index] for at, index in enumerate(drawn)
    )
    pca = PCA(DIRECTIONS, random_state=job.seed).fit(features)
    rest = pca.noise_variance_ + 1e-3 * pca.explained_variance_.mean() + 1e-12
    arrays["centre"] = pca.mean_.astype(np.float32)
    arrays["directions"] = pca.components_.T.astype(np.float32)
    arrays["discounts"] = (1 - rest / (pca.explained_variance_ + rest)).astype(np.float32)
    widest = np.quantile(exposures, 0.995, axis=0)
    arrays["exposure_limits"] = np.maximum(EXPOSURE_LIMITS, widest + np.array([10, 0.05, 1])).astype(
        np.float32
    )

    held_out = job.validation if len(job.validation) else job.train
    shares = [*(FALSE_REFUSALS[kind] for kind in record.facts["kinds"][count:]), FALSE_DISTANCE]
    limits = []
    for modality in {sample.modality for sample in held_out.samples}:
        part = held_out.where([sample.modality == modality for sample in held_out.samples])
        order = np.resize(rng.permutation(len(part)), np.clip(len(part), 100, MEASURED))
        features, _ = measured(
            part[index] if at < len(part) else varied(part[index]) for at, index in enumerate(order)
        )
        scores = np.hstack(gate.scores(tf.constant(features), arrays, count)[1:]).T
        tails = np.array([np.quantile(row, 1 - share) for row, share in zip(scores, shares, strict=True)])
        # Few pictures understate the tail, so the limit moves out from it.
        limits.append(tails + (tails - np.median(scores, axis=1)) * min(1, 5 / len(part)) + 0.02)
    arrays["limits"] = np.max(limits, axis=0).astype(np.float32)
