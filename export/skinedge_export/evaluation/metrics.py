"""Measures with 95% confidence intervals.

`groups` names each picture's lesion or patient. Pictures of one group are not independent, so they narrow
an interval less than as many lesions would. Without it, every picture stands alone.
"""

from collections.abc import Callable, Iterable
from statistics import fmean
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


def as_text(estimate: Estimate) -> str:
    """Such as "0.950 (0.835-0.986)"."""
    return "-" if estimate["value"] is None else "{value:.3f} ({low:.3f}-{high:.3f})".format(**estimate)


def proportion(hits: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of true values in a boolean array, with Wilson's interval for the effective sample size."""
    hits = np.asarray(hits, bool)
    if not hits.size:
        return _estimate()
    share = hits.mean()
    if not 0 < share < 1:
        return _wilson(share, _independent(hits.size, groups))
    return _wilson(share, share * (1 - share) / _variance((hits - share) / hits.size, groups))


def sensitivity(malignant: np.ndarray, refer: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of the malignant pictures that are referred. Both arrays are boolean."""
    malignant = np.asarray(malignant, bool)
    return proportion(np.asarray(refer)[malignant], None if groups is None else np.asarray(groups)[malignant])


def specificity(malignant: np.ndarray, refer: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The share of the other pictures that are not referred."""
    return sensitivity(np.logical_not(malignant), np.logical_not(refer), groups)


def predictive_values(sensitivity: Estimate, specificity: Estimate, prevalence: float) -> dict[str, Estimate]:
    """By Bayes' rule, where `prevalence` of the lesions are malignant."""

    def right(hit: float, rejection: float, prior: float) -> float:
        said = hit * prior + (1 - rejection) * (1 - prior)
        return hit * prior / said if said else np.nan

    if sensitivity["value"] is None or specificity["value"] is None:
        return {"ppv": _estimate(), "npv": _estimate()}
    return {
        "ppv": _combined(lambda x: right(x[0], x[1], prevalence), [sensitivity, specificity]),
        "npv": _combined(lambda x: right(x[1], x[0], 1 - prevalence), [sensitivity, specificity]),
    }


def auc(positive: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The chance that a positive outscores a negative, with a tie as half.

    The interval is Wilson's, for the sample size at which a proportion would have the AUC's variance:
    DeLong's, or Hanley and McNeil's where that is larger, as it is with few cancers.
    """
    if positive.all() or not positive.any():
        return _estimate()

    def beaten(these: np.ndarray) -> np.ndarray:
        others = np.sort(scores[~these])
        below = np.searchsorted(others, scores[these]) + np.searchsorted(others, scores[these], "right")
        return below / 2 / len(others)

    wins, losses, residuals = beaten(positive), 1 - beaten(~positive), np.zeros(len(scores))
    area = wins.mean()
    residuals[positive], residuals[~positive] = (wins - area) / len(wins), (losses - area) / len(losses)
    sizes = [
        _independent(side.sum(), None if groups is None else groups[side]) for side in (positive, ~positive)
    ]
    if not 0 < area < 1:
        return _wilson(area, min(sizes))
    spread = area * (1 - area)
    shape = (1 - area) / (2 - area) + area / (1 + area)
    modelled = spread * (1 + (fmean(sizes) - 1) * shape) / np.prod(sizes)
    return _wilson(area, spread / max(modelled, _variance(residuals, groups)))


def macro_average(estimates: Iterable[Estimate]) -> Estimate:
    """Over the classes that the data has, each weighing the same."""
    return _combined(fmean, estimates)


def classification(
    truth: np.ndarray, labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, classes: list[str]
) -> dict[str, Any]:
    """From (N,) indices into `classes` and (N, C) probabilities."""
    by_class = [_one_class(truth == c, labels == c, probabilities[:, c], groups) for c in range(len(classes))]
    means = {name: macro_average(one[name] for one in by_class) for name in by_class[0]}
    size = len(classes)
    return {
        "accuracy": proportion(truth == labels, groups),
        "balanced_accuracy": means["recall"],
        **means,
        "geometric_mean": _combined(lambda x: np.prod(x) ** (1 / len(x)), [c["recall"] for c in by_class]),
        "calibration_error": calibration_error(truth, probabilities, groups),
        "classes": dict(zip(classes, by_class, strict=True)),
        "confusion": np.bincount(truth * size + labels, minlength=size**2).reshape(size, size).tolist(),
    }


def _one_class(
    actual: np.ndarray, said: np.ndarray, scores: np.ndarray, groups: np.ndarray
) -> dict[str, Estimate]:
    if not actual.any():
        return {name: _estimate() for name in ("precision", "recall", "specificity", "f1", "auc")}
    overlap = sensitivity(actual | said, actual & said, groups)
    return {
        "precision": sensitivity(said, actual, groups) if said.any() else _estimate(0, 0, 1),
        "recall": sensitivity(actual, said, groups),
        "specificity": specificity(actual, said, groups),
        "f1": _combined(lambda x: 2 * x[0] / (1 + x[0]), [overlap]),
        "auc": auc(actual, scores, groups),
    }


def reliability(counts: np.ndarray, truth: np.ndarray, probabilities: np.ndarray) -> list[np.ndarray]:
    """For each bin of the top probability: its weight, and that weight's confidence and correctness.

    `counts` is (resamples, N): how often each picture was drawn. Every class weighs the same.
    """
    totals = counts @ np.eye(probabilities.shape[1], dtype=np.float32)[truth]
    weights = counts / np.maximum(totals, 1)[:, truth]
    weights /= weights.sum(axis=1, keepdims=True)
    confidence = probabilities.max(axis=1)
    bins = np.eye(BINS, dtype=np.float32)[np.minimum(confidence * BINS, BINS - 1).astype(int)]
    right = probabilities.argmax(axis=1) == truth
    return [weights @ (bins * values[:, None]) for values in (np.ones(len(truth)), confidence, right)]


def calibration_error(truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray) -> Estimate:
    """The expected calibration error.

    Noise only adds to it, so a resample's error says little of the true one. The two differ by at most
    the sum of the noise in the bins, which resampling does tell.
    """
    if not len(truth):
        return _estimate()
    _, confidence, correct = reliability(_resample(groups), truth, probabilities)
    gaps = confidence - correct
    error, noise = np.abs(gaps[0]).sum(), np.quantile(np.abs(gaps[1:] - gaps[0]).sum(axis=1), 0.95)
    return _estimate(error, error - noise, error + noise)


def mean(values: np.ndarray, groups: np.ndarray) -> Estimate:
    """Of values from 0 to 1, with a bootstrap interval."""
    if not len(values):
        return _estimate()
    counts = _resample(groups)
    return _estimate(values.mean(), *np.quantile(counts @ values / counts.sum(axis=1), [0.025, 0.975]))


def dice(one: np.ndarray, other: np.ndarray) -> float:
    """Of two boolean masks. Two empty ones agree."""
    both = int(one.sum() + other.sum())
    return 2 * int((one & other).sum()) / both if both else 1.0


def _estimate(value: float = np.nan, low: float = 0, high: float = 1) -> Estimate:
    if np.isnan(value):
        return {"value": None, "low": None, "high": None}
    value, low, high = np.clip([value, min(low, value), max(high, value)], 0.0, 1.0).round(6).tolist()
    return {"value": value, "low": low, "high": high}


def _wilson(share: float, size: float) -> Estimate:
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * np.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)
    return _estimate(share, centre - half, centre + half)


def _variance(residuals: np.ndarray, groups: np.ndarray | None) -> float:
    """Of a sum of residuals. Groups can only raise it."""
    grouped = (
        residuals if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    )
    return float(max(residuals @ residuals, grouped @ grouped))


def _independent(size: int, groups: np.ndarray | None) -> float:
    """The effective sample size if a group's pictures were copies."""
    return size if groups is None else size**2 / (np.unique(groups, return_counts=True)[1] ** 2).sum()


def _combined(function: Callable[[np.ndarray], float], estimates: Iterable[Estimate]) -> Estimate:
    """A function that rises with each known estimate. Their margins are squared and added (Newcombe)."""
    known = np.array([[e["value"], e["low"], e["high"]] for e in estimates if e["value"] is not None], float)
    if not len(known):
        return _estimate()
    values, lows, highs = known.T
    value = function(values)

    def margin(limits: np.ndarray) -> float:
        moved = np.where(np.eye(len(values), dtype=bool), limits, values)
        # A product with two factors of zero moves only when both do.
        return float(np.linalg.norm([function(x) - value for x in moved])) or abs(function(limits) - value)

    return _estimate(value, value - margin(lows), value + margin(highs))


def _resample(groups: np.ndarray) -> np.ndarray:
    """(1 + RESAMPLES, N): how often each picture is drawn with its group. Row 0 is the data as it is."""
    names, index = np.unique(groups, return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    return np.vstack([np.ones(len(names)), drawn]).astype(np.float32)[:, index]
