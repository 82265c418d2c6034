"""What is fitted on validation data once all members are trained: calibration, weights and thresholds."""

from itertools import combinations

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import binom

from skinedge.manifest import subset_key
from skinedge.vote import Voters, vote

SENSITIVITY = 0.95
CONFIDENCE = 0.8  # That the true sensitivity is no lower.
ALL_SUBSETS = 8  # With more members than this, only single members and all together get a threshold.
LEAST_MALIGNANT = int(np.ceil(np.log(1 - CONFIDENCE) / np.log(SENSITIVITY)))


class Calibration(msgspec.Struct):
    """A member's probabilities are softmax(scale * logits + bias)."""

    scale: float
    bias: list[float]
    weight: float


class Tuning(msgspec.Struct):
    members: dict[str, Calibration]
    thresholds: dict[str, float]
    ranking: list[str] = []
    """The members by their balanced accuracy, best first."""


def tune(
    logits: dict[str, np.ndarray], labels: np.ndarray, groups: np.ndarray, malignant: np.ndarray
) -> Tuning:
    """From each member's (N, C) validation logits, N labels and lesion groups, and C malignant flags."""
    names, stacked = list(logits), np.stack(list(logits.values()), axis=1).astype(float)
    scales, biases, weights = calibrate(stacked, labels)
    probabilities = softmax(stacked * scales + biases, axis=-1)
    sick = malignant[labels]
    sizes = range(1, len(names) + 1) if len(names) <= ALL_SUBSETS else (1, len(names))
    thresholds = {}
    for subset in (list(chosen) for size in sizes for chosen in combinations(range(len(names)), size)):
        voters = Voters(weights[subset], malignant, 1)
        scores = vote(probabilities[sick][:, subset], voters, "soft").malignancy
        thresholds[subset_key(names[index] for index in subset)] = threshold(scores, len(set(groups[sick])))
    members = {
        name: Calibration(float(scales[index, 0]), biases[index].tolist(), float(weights[index]))
        for index, name in enumerate(names)
    }
    right = (1 / np.bincount(labels)[labels]) @ (probabilities.argmax(axis=2) == labels[:, None])
    return Tuning(members, thresholds, [names[index] for index in np.argsort(-right, kind="stable")])


def ties(rule: str, tuning: Tuning, classes: int, seed: int) -> dict[str, list[float]] | None:
    """By member, what its ballot for each class counts in a tie. None leaves ties to their confidence."""
    if rule == "confidence":
        return None
    count = len(tuning.ranking)
    order = np.repeat(np.arange(count)[::-1], classes) * classes
    if rule == "random":
        order = np.random.default_rng(seed).permutation(count * classes)
    return dict(
        zip(tuning.ranking, ((order + 1) / (count * classes + 1)).reshape(count, -1).tolist(), strict=True)
    )


def threshold(malignant_scores: np.ndarray, lesions: int) -> float:
    """The highest that keeps the sensitivity, by the binomial law. With too few lesions, 0: refer all."""
    if lesions < LEAST_MALIGNANT:
        return 0.0
    misses = np.flatnonzero(binom.cdf(np.arange(lesions), lesions, 1 - SENSITIVITY) <= 1 - CONFIDENCE)[-1]
    return float(np.sort(malignant_scores)[misses * len(malignant_scores) // lesions])


def calibrate(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(M, 1) scales, (M, C) biases and M weights for (N, M, C) logits, with all classes weighing the same.

    They fit the pool and the members alike, since both are shown. A prior keeps them near no change
    when the pictures are few.
    """
    count, members, classes = logits.shape
    rarity = 1 / np.bincount(labels, minlength=classes)[labels]
    effective = rarity.sum() ** 2 / (rarity**2).sum() if count else 0

    def unpacked(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x = x.reshape(members, -1)
        return np.exp(x[:, :1]), 0.3 * x[:, 2:], softmax(x[:, 1])

    def loss(x: np.ndarray) -> float:
        scales, biases, weights = unpacked(x)
        right = softmax(logits * scales + biases, axis=-1)[np.arange(count), :, labels] + 1e-9
        losses = -0.75 * np.log(right @ weights) - 0.25 * np.log(right).mean(axis=1)
        return float(effective * np.average(losses, weights=rarity) + 2 * x @ x)

    start = np.zeros(members * (classes + 2))
    return unpacked(minimize(loss, start, method="L-BFGS-B").x if count else start)
