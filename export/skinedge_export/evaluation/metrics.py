"""Measures with 95% intervals. Each is computed for many weightings of the pictures at once.

`counts` is (resamples, pictures): how often each picture was drawn. Its first row is the data as it is.
"""

import warnings
from typing import Any, TypedDict

import numpy as np

RESAMPLES = 500
BINS = 10
_Z = 1.959964  # Of a 95% interval.


class Estimate(TypedDict):
    """None where the data cannot tell."""

    value: float | None
    low: float | None
    high: float | None


def proportion(hits: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of true values in a boolean array, with Wilson's interval.

    `groups` names each picture's lesion or patient. Pictures of one group are not independent, so the
    interval is that of the effective sample size: the number of pictures over the design effect.
    """
    hits = np.asarray(hits, bool)
    if not hits.size:
        return _rounded(np.nan, np.nan, np.nan)
    share, size = hits.mean(), float(hits.size)
    if groups is not None:
        index = np.unique(groups, return_inverse=True)[1]
        # Where all pictures agree, nothing shows a group's pictures to be more than copies.
        residuals = (hits - share) / hits.std() if 0 < share < 1 else np.ones(hits.size)
        size /= max(1, np.mean(np.bincount(index, residuals)[index] * residuals))
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * np.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)
    return _rounded(share, max(0, centre - half), centre + half)


def sensitivity(malignant: np.ndarray, refer: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of the malignant pictures that are referred. Both arrays are boolean."""
    malignant = np.asarray(malignant, bool)
    return proportion(np.asarray(refer)[malignant], None if groups is None else np.asarray(groups)[malignant])


def specificity(malignant: np.ndarray, refer: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of the other pictures that are not referred."""
    return sensitivity(np.logical_not(malignant), np.logical_not(refer), groups)


def as_text(estimate: Estimate) -> str:
    """Such as "0.950 (0.83-0.99)"."""
    return "-" if estimate["value"] is None else "{value:.3f} ({low:.2f}-{high:.2f})".format(**estimate)


def _rounded(value: float, low: float, high: float) -> Estimate:
    if np.isnan(value):
        return {"value": None, "low": None, "high": None}
    return {"value": round(float(value), 4), "low": round(float(low), 4), "high": round(float(high), 4)}


def resample(groups: np.ndarray, seed: int = 0) -> np.ndarray:
    """Draw whole lesions, since pictures of one lesion are not independent."""
    names, index = np.unique(groups, return_inverse=True)
    drawn = np.random.default_rng(seed).multinomial(
        len(names), np.full(len(names), 1 / len(names)), RESAMPLES
    )
    return np.vstack([np.ones(len(names)), drawn]).astype(np.float32)[:, index]


def estimate(values: np.ndarray) -> Estimate:
    if np.isnan(values[0]):
        return {"value": None, "low": None, "high": None}
    low, high = np.nanquantile(values, [0.025, 0.975])
    return {"value": round(float(values[0]), 4), "low": round(float(low), 4), "high": round(float(high), 4)}


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def share(counts: np.ndarray, hits: np.ndarray, among: np.ndarray) -> np.ndarray:
    return ratio(counts @ (hits & among), counts @ among)


def dice(one: np.ndarray, other: np.ndarray) -> float:
    """Of two boolean masks. Two empty ones agree."""
    both = int(one.sum() + other.sum())
    return 2 * int((one & other).sum()) / both if both else 1.0


def auc(counts: np.ndarray, scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative. A tie counts half."""
    order = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    below = np.pad(np.cumsum(counts[:, order], axis=1), ((0, 0), (1, 0)))
    beaten = sum(
        below[:, np.searchsorted(scores[order], scores[positive], side)] for side in ("left", "right")
    )
    return ratio(
        (counts[:, positive] * beaten).sum(axis=1) / 2, counts[:, positive].sum(axis=1) * below[:, -1]
    )


def reliability(counts: np.ndarray, truth: np.ndarray, probabilities: np.ndarray) -> list[np.ndarray]:
    """For each bin of the top probability: its weight, and that weight's confidence and correctness."""
    totals = counts @ np.eye(probabilities.shape[1], dtype=np.float32)[truth]
    weights = counts / np.maximum(totals, 1)[:, truth]  # Every class weighs the same.
    confidence = probabilities.max(axis=1)
    bins = np.eye(BINS, dtype=np.float32)[np.minimum(confidence * BINS, BINS - 1).astype(int)]
    right = probabilities.argmax(axis=1) == truth
    return [weights @ (bins * values[:, None]) for values in (np.ones(len(truth)), confidence, right)]


def classification(
    counts: np.ndarray, truth: np.ndarray, labels: np.ndarray, probabilities: np.ndarray, classes: list[str]
) -> dict[str, Any]:
    """Means are over the classes that the data has, each weighing the same."""
    size = len(classes)
    actual, said = (counts @ np.eye(size, dtype=np.float32)[x] for x in (truth, labels))
    right = counts @ (np.eye(size, dtype=np.float32)[truth] * (truth == labels)[:, None])
    total, absent = actual.sum(axis=1, keepdims=True), np.where(actual > 0, 0, np.nan)
    by_class = {
        "precision": right / np.maximum(said, 1) + absent,
        "recall": ratio(right, actual),
        "specificity": 1 - ratio(said - right, total - actual) + absent,
        "f1": ratio(2 * right, actual + said) + absent,
        "auc": np.column_stack([auc(counts, probabilities[:, c], truth == c) for c in range(size)]),
    }
    weight, confidence, correct = reliability(counts, truth, probabilities)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of no classes, and of log 0.
        overall = {name: np.nanmean(values, axis=1) for name, values in by_class.items()}
        geometric_mean = np.exp(np.nanmean(np.log(by_class["recall"]), axis=1))
    measures = {
        "accuracy": ratio(right.sum(axis=1), total[:, 0]),
        "balanced_accuracy": overall["recall"],
        **overall,
        "geometric_mean": geometric_mean,
        "calibration_error": ratio(np.abs(confidence - correct).sum(axis=1), weight.sum(axis=1)),
    }
    return {name: estimate(values) for name, values in measures.items()} | {
        "classes": {
            label: {name: estimate(values[:, c]) for name, values in by_class.items()}
            for c, label in enumerate(classes)
        },
        "confusion": np.bincount(truth * size + labels, minlength=size**2).reshape(size, size).tolist(),
    }


def referral(
    counts: np.ndarray, sick: np.ndarray, malignancy: np.ndarray, refer: np.ndarray
) -> dict[str, Estimate]:
    return {
        "malignancy_auc": estimate(auc(counts, malignancy, sick)),
        "referral_sensitivity": estimate(share(counts, refer, sick)),
        "referral_specificity": estimate(share(counts, ~refer, ~sick)),
    }
