"""What is fitted on held-out predictions: each member's calibration and weight, and the threshold."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import binom

from skinedge.manifest import ModalityName, subset_key
from skinedge.vote import Decision, Voters, vote

from ..data.diagnoses import code_of
from ..run import Calibration, Description, MemberCalibration
from .early_exit import fit_early_exit
from .predictions import Predictions

CONFIDENCE = 0.8  # That the true sensitivity is no lower.
ALL_SUBSETS = 8  # With more members than this, only single members and all together get a threshold.
LEAST_STRATUM = 10  # Malignant lesions, from which a source, or melanoma, must reach the sensitivity itself.


class Scaling(NamedTuple):
    """(M, 1) scales, (M, C) biases and M weights."""

    scales: np.ndarray
    biases: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, calibration: Calibration) -> "Scaling":
        members = calibration.members.values()
        return cls(*map(np.array, zip(*(([m.scale], m.bias, m.weight) for m in members), strict=True)))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits * self.scales + self.biases, axis=-1)


def least_malignant(sensitivity: float) -> int:
    """How many malignant lesions it takes to show this sensitivity."""
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log(sensitivity)))


def is_malignant(predictions: Predictions, description: Description) -> np.ndarray:
    return predictions.truth @ np.isin(description.classes, description.malignant)


def malignant_lesions(predictions: Predictions, description: Description) -> int:
    return len(set(predictions.lesions[is_malignant(predictions, description)]))


def class_priors(description: Description) -> np.ndarray:
    named = {code_of(label): weight for label, weight in description.recipe.priors.items()}
    return np.array([named.get(code_of(label), 1.0) for label in description.classes])


def inherited(description: Description, modality: ModalityName | None) -> Calibration | None:
    """The starting run's calibration, where the members are still nearly that run's."""
    start, members = description.start, description.recipe.members
    if not start or list(map(code_of, start.classes)) != list(map(code_of, description.classes)):
        return None
    unchanged = [member.name for member in members if member.head_only]
    fitting = (c for c in start.calibrations if c.modality == modality and list(c.members) == unchanged)
    return next(fitting, None) if len(unchanged) == len(members) else None


def fit(
    predictions: Predictions,
    description: Description,
    modality: ModalityName | None,
    initial: Calibration | None = None,
    enough: bool | None = None,
) -> Calibration:
    """For one modality's predictions. Few pictures keep it near `initial`.

    Without `enough` malignant lesions, the thresholds are 0, which refers every picture.
    """
    names, log_priors = (
        [member.name for member in description.recipe.members],
        np.log(class_priors(description)),
    )
    start = None
    if initial:
        start = Scaling.of(initial)
        start = start._replace(biases=start.biases - log_priors)
    scaling = calibrate(predictions.logits, predictions.truth, start)
    scaling = scaling._replace(biases=scaling.biases + log_priors)
    probabilities, malignant = (
        scaling.probabilities(predictions.logits),
        np.isin(description.classes, description.malignant),
    )
    lesions = malignant_lesions(predictions, description)
    if enough is None:
        enough = lesions >= least_malignant(description.sensitivity)
    strata = _strata(predictions, description) if enough else []

    thresholds = {}
    sizes = range(1, len(names) + 1) if len(names) <= ALL_SUBSETS else (1, len(names))
    for subset in (list(chosen) for size in sizes for chosen in combinations(range(len(names)), size)):
        scores = vote(
            probabilities[:, subset], Voters(scaling.weights[subset], malignant, 1), "soft"
        ).malignancy
        # One stratum's lowest scores are noisy, and the least of several is a margin by itself.
        found = [float(np.quantile(scores[s], 1 - description.sensitivity, method="lower")) for s in strata]
        if strata:
            found.append(threshold(scores[strata[0]], lesions, description.sensitivity))
        thresholds[subset_key(names[index] for index in subset)] = min(found, default=0.0)
    members = {
        name: MemberCalibration(float(scale), bias.tolist(), float(weight))
        for name, (scale,), bias, weight in zip(names, *scaling, strict=True)
    }
    calibration = Calibration(modality, members, thresholds)
    if strata:
        labels, voters = predictions.truth.argmax(axis=1), _voters(calibration, description)
        calibration.early_exit = fit_early_exit(probabilities, labels, voters, description.recipe.vote)
    return calibration


def decide(predictions: Predictions, description: Description, calibration: Calibration) -> Decision:
    probabilities = Scaling.of(calibration).probabilities(predictions.logits)
    return vote(probabilities, _voters(calibration, description), description.recipe.vote)


def _voters(calibration: Calibration, description: Description) -> Voters:
    table = ties(description)
    return Voters(
        Scaling.of(calibration).weights,
        np.isin(description.classes, description.malignant),
        calibration.thresholds[subset_key(calibration.members)],
        np.array([table[name] for name in calibration.members], np.float32) if table else None,
    )


def _strata(predictions: Predictions, description: Description) -> list[np.ndarray]:
    """The malignant pictures, and those sets of them in which the sensitivity must hold too."""
    malignant = is_malignant(predictions, description)
    mel = np.array([code_of(label) == "mel" for label in description.classes])
    melanoma = malignant & (predictions.truth == mel).all(axis=1)
    places = [True, *(predictions.sources == source for source in set(predictions.sources))]
    sets = [kind & place for kind in (malignant, melanoma) for place in places]
    return [malignant] * bool(malignant.any()) + [
        s for s in sets if len(set(predictions.lesions[s])) >= LEAST_STRATUM
    ]


def threshold(malignant_scores: np.ndarray, lesions: int, sensitivity: float) -> float:
    """The highest that keeps the sensitivity, by the binomial law. With few lesions, the lowest score."""
    misses = max(0, np.sum(binom.cdf(np.arange(lesions), lesions, 1 - sensitivity) <= 1 - CONFIDENCE) - 1)
    return float(np.sort(malignant_scores)[misses * len(malignant_scores) // lesions])


def _rarity(truth: np.ndarray) -> np.ndarray:
    """Weights under which each label counts the same."""
    _, labels, counts = np.unique(truth, axis=0, return_inverse=True, return_counts=True)
    return 1 / counts[labels.ravel()]


def calibrate(logits: np.ndarray, truth: np.ndarray, start: Scaling | None = None) -> Scaling:
    """For (N, M, C) logits and (N, C) allowed classes, with all labels weighing the same.

    It fits the members' weighted mean and each member alike, since both are shown. A prior keeps it near
    `start`, or no change, when the pictures are few. A class with no picture takes no part.
    """
    count, members, classes = logits.shape
    start = start or Scaling(
        np.ones((members, 1)), np.zeros((members, classes)), np.full(members, 1 / members)
    )
    if not count:
        return start
    rarity, present = _rarity(truth), truth.any(axis=0)
    effective = rarity.sum() ** 2 / (rarity**2).sum()

    def changed(x: np.ndarray) -> Scaling:
        x = x.reshape(members, -1)
        scale, weights = np.exp(x[:, :1]), softmax(np.log(start.weights) + x[:, 1])
        return Scaling(start.scales * scale, start.biases * scale + 0.3 * x[:, 2:], weights)

    def loss(x: np.ndarray) -> float:
        scaling = changed(x)
        shares = softmax((logits * scaling.scales + scaling.biases)[..., present], axis=-1)
        right = np.einsum("nmc,nc->nm", shares, truth[:, present]) + 1e-9
        losses = -0.75 * np.log(right @ scaling.weights) - 0.25 * np.log(right).mean(axis=1)
        return float(effective * np.average(losses, weights=rarity) + 2 * x @ x)

    return changed(minimize(loss, np.zeros(members * (classes + 2)), method="L-BFGS-B").x)


def ranking(predictions: Predictions, description: Description) -> list[str]:
    """The members by their balanced accuracy, best first."""
    right = _rarity(predictions.truth) @ np.take_along_axis(
        predictions.truth, predictions.logits.argmax(axis=2), 1
    )
    return [description.recipe.members[index].name for index in np.argsort(-right, kind="stable")]


def ties(description: Description) -> dict[str, list[float]] | None:
    """By member, what its ballot for each class counts in a tie. None leaves ties to their confidence."""
    recipe, count, classes = description.recipe, len(description.ranking), len(description.classes)
    if recipe.ties == "confidence":
        return None
    order = np.repeat(np.arange(count)[::-1], classes) * classes
    if recipe.ties == "random":
        order = np.random.default_rng(recipe.seed).permutation(count * classes)
    rows = ((order + 1) / (count * classes + 1)).reshape(count, -1).tolist()
    return dict(zip(description.ranking, rows, strict=True))
