"""The vote. It uses only what numpy and `keras.ops` share, so that an export can trace it into a graph."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .manifest import EarlyExit

RULES = ("max", "soft", "weighted")

Array = Any  # Of numpy or of Keras, as `xp` is.
_NUDGE = 1e-6  # Gives an exact tie to a malignant class. Just above float32's resolution.
_TINY = np.float32(1e-30)


class Voters(NamedTuple):
    """Of M members and C classes."""

    weights: np.ndarray
    malignant: np.ndarray
    """(C,): true for the malignant classes."""
    threshold: float
    ties: np.ndarray | None = None
    """(M, C), from 0 to below 1: a tie goes to the ballot that is highest here. None: to the highest mean."""
    calibration: tuple[np.ndarray, np.ndarray] | None = None
    """(M, 1) scales and (M, C) biases, for `calibrated`. None where the graphs' outputs are calibrated."""

    def first(self) -> "Voters":
        """The first member alone, with the same threshold."""
        calibration = self.calibration and (self.calibration[0][:1], self.calibration[1][:1])
        return Voters(self.weights[:1], self.malignant, self.threshold, None, calibration)


class Decision(NamedTuple):
    """For N pictures, M members and C classes."""

    ballots: Array
    """(N, M, C): one for the class that each member chose."""
    scores: Array
    """(N, C): the top one is the label."""
    probabilities: Array
    """(N, C): the members' weighted mean, whatever the rule."""
    malignancy: Array
    refer: Array


def calibrated(members: Array, voters: Voters, xp: ModuleType = np) -> Array:
    """From the graphs' (N, M, C) probabilities to those for the voters' modality."""
    if voters.calibration is None:
        return members
    scales, biases = voters.calibration
    logits = xp.log(xp.maximum(members, _TINY)) * scales + biases
    odds = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def vote(members: Array, voters: Voters, rule: str, xp: ModuleType = np) -> Decision:
    """Decide from (N, M, C) calibrated probabilities."""
    weights, malignant, threshold, ties, _ = voters
    shares = (weights / weights.sum()).astype(np.float32)
    malignant = malignant.astype(np.float32)

    def tops(values: Array) -> Array:
        return xp.where(values >= xp.max(values, axis=-1, keepdims=True), np.float32(1), np.float32(0))

    mean = xp.mean(members, axis=1)
    pool = xp.sum(members * shares[:, None], axis=1)
    # A member that is torn between classes sides with the others.
    ballots = tops(tops(members) * (1 + xp.expand_dims(mean, 1) + _NUDGE * malignant))
    if rule == "max":
        casting = mean if ties is None else xp.max(ballots * ties, axis=1)  # Less than one vote.
        scores = (xp.sum(ballots, axis=1) + casting + 4 * _NUDGE * malignant) / (len(weights) + 1)
    else:
        scores = (mean if rule == "soft" else pool) + _NUDGE * malignant
    malignancy = xp.minimum(xp.sum(pool * malignant, axis=-1), np.float32(1))
    refer = xp.logical_or(malignancy >= threshold, xp.sum(tops(scores) * malignant, axis=-1) > 0)
    return Decision(ballots, scores, pool, malignancy, refer)


def settles(first: np.ndarray, rule: EarlyExit, malignant: np.ndarray) -> np.ndarray:
    """(N,): whether the first member's (N, C) calibrated probabilities make the others needless."""
    label, malignancy = first.argmax(axis=-1), first @ malignant
    clear = malignant[label] | (malignancy < rule.below) | (malignancy > rule.above)
    return clear & (first.max(axis=-1) >= np.take(rule.confidence, label))


def narrowed(rule: EarlyExit, change: float) -> EarlyExit:
    """What still holds of `rule` when `change` is added to the threshold that it was fitted for.

    Under a lower threshold it no longer settles "not referred"; under a higher one, only a malignant label
    settles "referred".
    """
    return EarlyExit(rule.confidence, rule.below if change >= 0 else -1, rule.above if change <= 0 else 2)
