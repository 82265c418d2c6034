"""A new model beside the one that it started from, on pictures that neither was fitted on."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from skinedge.text import table

from .data.dataset import Sample
from .evaluation import metrics
from .run import Calibration, Description, Run
from .training import calibration
from .training.pipeline import Finished
from .training.predictions import Predictions, assign_folds, predict

RESAMPLES = 500


class Answers(NamedTuple):
    """For each picture."""

    right: np.ndarray
    malignancy: np.ndarray
    refer: np.ndarray


def answers(predictions: Predictions, description: Description, calibrations: list[Calibration]) -> Answers:
    rows, decided = np.arange(len(predictions.truth)), []
    for one in calibrations:
        decision = calibration.decide(predictions, description, one)
        decided.append(
            [predictions.truth[rows, decision.scores.argmax(axis=1)], decision.malignancy, decision.refer]
        )
    right, malignancy, refer = np.array(decided)[predictions.modalities, :, rows].T
    return Answers(right > 0, malignancy, refer > 0)


def out_of_fold(
    samples: list[Sample],
    predictions: Predictions,
    description: Description,
    initial: list[Calibration | None],
) -> Answers:
    """Each picture's answer under a calibration and threshold that were fitted without its fold.

    A modality whose calibration is still the `initial` one was not fitted at all.
    """
    assigned, found = assign_folds(samples, description.recipe.seed), np.zeros((3, len(samples)))
    needed = calibration.least_malignant(description.sensitivity)
    for fold in np.unique(assigned):
        refitted = []
        for index, (final, start) in enumerate(zip(description.calibrations, initial, strict=True)):
            own = predictions.modalities == index
            enough = calibration.malignant_lesions(predictions.where(own), description) >= needed
            others = predictions.where(own & (assigned != fold))
            refitted.append(
                final
                if final == start
                else calibration.fit(others, description, final.modality, start, enough)
            )
        found[:, assigned == fold] = answers(predictions.where(assigned == fold), description, refitted)
    return Answers(found[0] > 0, found[1], found[2] > 0)


def compare(samples: list[Sample], before: Answers, after: Answers) -> dict[str, Any]:
    """The figures of both, and the gain in AUC with its 95% interval from resampling patients or lesions."""
    malignant, labels = np.array([bool(s.malignant) for s in samples]), np.array([s.label for s in samples])
    groups = np.unique([sample.group for sample in samples], return_inverse=True)[1]

    def auc(scores: np.ndarray, weights: np.ndarray | None = None) -> float | None:
        present = malignant if weights is None else malignant[weights > 0]
        return (
            float(roc_auc_score(malignant, scores, sample_weight=weights)) if len(set(present)) == 2 else None
        )

    def figures(model: Answers) -> dict[str, Any]:
        return {
            "sensitivity": metrics.sensitivity(malignant, model.refer, groups),
            "specificity": metrics.specificity(malignant, model.refer, groups),
            "auc": auc(model.malignancy),
            "balanced_accuracy": float(
                np.mean([model.right[labels == label].mean() for label in set(labels)])
            ),
        }

    count = groups.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, groups]
    pairs = [(auc(before.malignancy, weights), auc(after.malignancy, weights)) for weights in draws]
    gains = [new - old for old, new in pairs if old is not None and new is not None]
    gain = (
        dict(zip(("low", "high"), np.quantile(gains, [0.025, 0.975]).tolist(), strict=True))
        if gains
        else None
    )
    return {"pictures": len(samples), "before": figures(before), "after": figures(after), "auc_gain": gain}


def of_fine_tuning(new: Finished, start: Run) -> dict[str, Any] | None:
    """None where the two cannot be compared."""
    old, samples = start.read(), new.held_out.samples
    if not old.calibrations or old.recipe.input_size != new.held_out.store.size or not samples:
        return None
    initial = [calibration.inherited(new.description, one.modality) for one in new.description.calibrations]
    before = answers(predict(start, old, new.held_out), old, old.calibrations)
    return compare(samples, before, out_of_fold(samples, new.predictions, new.description, initial))


def as_table(comparison: dict[str, Any]) -> str:
    rows = [["", "sensitivity", "specificity", "malignancy AUC", "balanced accuracy"]]
    for name in ("before", "after"):
        own = comparison[name]
        plain = ("-" if own[key] is None else f"{own[key]:.3f}" for key in ("auc", "balanced_accuracy"))
        rows.append([name, metrics.as_text(own["sensitivity"]), metrics.as_text(own["specificity"]), *plain])
    return f"On {comparison['pictures']:,} held-out pictures, out of fold, with 95% intervals:\n{table(rows)}"


def verdict(comparison: dict[str, Any]) -> str:
    """Whether fine-tuning helped, in plain words."""
    gain = comparison["auc_gain"]
    if gain is None:
        return (
            "These pictures cannot tell whether the new model is better: it takes benign and malignant ones."
        )
    change = comparison["after"]["auc"] - comparison["before"]["auc"]
    detail = f"its AUC differs by {change:+.3f} ({gain['low']:+.3f} to {gain['high']:+.3f})"
    if gain["low"] > 0:
        return f"The new model is better than the one it started from: {detail}."
    how = "worse" if gain["high"] < 0 else "no better, as far as these pictures show,"
    return (
        f"The new model is {how} than the one it started from: {detail}. Consider skinedge calibrate instead."
    )
