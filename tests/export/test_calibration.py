from dataclasses import replace

import numpy as np
import pytest

from skinedge.vote import Voters, calibrated
from skinedge_export.exporting import modality_of
from skinedge_export.recipe import Cnn, Recipe
from skinedge_export.run import Data, Description
from skinedge_export.training import calibration
from skinedge_export.training.predictions import Predictions

CLASSES = ["bcc", "mel", "nv"]


def described(**options):
    recipe = Recipe(tuple(Cnn(name=name, backbone="mobilenetv2") for name in "ab"), **options)
    return Description("", 3, recipe, CLASSES, ["bcc", "mel"], Data("", [], {}, ""), "")


def predicted(labels, clarity=1.5, sources=None, seed=0):
    """Two members whose logits are the true log-likelihoods where `clarity` is 1.5."""
    labels, count = np.array(labels), len(labels)
    noise = np.random.default_rng(seed).standard_normal((count, 2, 3))
    logits = 1.5 * ((np.reshape(clarity, (-1, 1)) * np.eye(3)[labels])[:, None] + noise)
    ids, sources = np.arange(count), np.zeros(count) if sources is None else np.array(sources)
    return Predictions(logits, np.eye(3, dtype=bool)[labels], ids, sources, 0 * ids, ids >= 0)


def test_the_threshold_keeps_its_sensitivity_on_new_lesions():
    rng = np.random.default_rng(0)
    # Scores are uniform, so a threshold is itself the share that it misses.
    missed = np.array([calibration.threshold(rng.random(200), 200, 0.95) for _ in range(400)])
    assert np.mean(missed <= 0.05) >= 0.8
    assert missed.mean() > 0.03


@pytest.mark.parametrize(("lesions", "refers_all"), [(31, True), (32, False)])
def test_too_few_lesions_refer_everything_however_many_pictures(lesions, refers_all):
    predictions = predicted([0] * 500 + [2] * 100)
    predictions.lesions[:500] %= lesions
    assert (calibration.fit(predictions, described(), None).thresholds["a,b"] == 0) == refers_all


@pytest.mark.parametrize("hard", ["source", "melanoma"])
def test_the_sensitivity_holds_in_the_worst_source_and_for_melanoma(hard):
    labels = [0] * 3000 + [int(hard == "melanoma")] * 150 + [2] * 1000
    faint = (np.arange(len(labels)) >= 3000) & (np.array(labels) < 2)
    sources, description = faint & (hard == "source"), described()
    fitted = calibration.fit(predicted(labels, np.where(faint, 0.7, 2.5), sources), description, None)
    new = predicted(labels, np.where(faint, 0.7, 2.5), sources, seed=1)
    refer = calibration.decide(new, description, fitted).refer
    assert refer[faint].mean() >= 0.93 and refer[-1000:].mean() < 0.5


def test_a_class_prior_moves_the_label_toward_that_class():
    predictions = predicted([0, 1, 2] * 300, 1)

    def recall(description):
        decision = calibration.decide(
            predictions, description, calibration.fit(predictions, description, None)
        )
        return np.mean(decision.scores.argmax(axis=1)[1::3] == 1)

    assert recall(described(priors={"Melanoma": 3.0})) > recall(described()) + 0.08


def test_calibration_undoes_overconfidence_and_a_prior_and_discounts_noise():
    rng = np.random.default_rng(0)
    honest = predicted(rng.choice(3, 6000, p=[0.8, 0.15, 0.05]))
    logits = np.stack([2 * honest.logits[:, 0] + [1, 0, -1], rng.standard_normal((6000, 3))], axis=1)
    scales, biases, weights = calibration.calibrate(logits, honest.truth)
    assert scales[0, 0] == pytest.approx(0.5, abs=0.08)
    assert biases[0] == pytest.approx([-0.5, 0, 0.5], abs=0.15)
    assert weights[0] > 0.9


def test_a_class_with_no_picture_keeps_its_calibration():
    predictions = predicted([1, 2] * 300)
    assert calibration.calibrate(predictions.logits, predictions.truth).biases[:, 0] == pytest.approx(
        0, abs=1e-4
    )


def test_no_validation_pictures_leave_members_as_they_are_and_refer_everything():
    fitted = calibration.fit(predicted([0]).where(np.array([False])), described(), None)
    assert fitted.thresholds == {"a": 0, "b": 0, "a,b": 0}
    assert (fitted.members["a"].scale, fitted.members["a"].bias, fitted.members["a"].weight) == (
        1,
        [0, 0, 0],
        0.5,
    )


def test_a_bundle_gives_the_second_modality_its_own_calibration():
    description, predictions = described(), predicted([0, 1, 2] * 50)
    shifted = replace(predictions, logits=3 * predictions.logits + [2, 0, -1])
    description.calibrations = [calibration.fit(p, description, None) for p in (predictions, shifted)]
    first, second = (
        calibration.Scaling.of(one).probabilities(predictions.logits) for one in description.calibrations
    )
    entry = modality_of(description.calibrations[1], description)
    tables = np.array([*entry.scales.values()])[:, None], np.array([*entry.biases.values()])
    np.testing.assert_allclose(calibrated(first, Voters(None, None, 0, None, tables)), second, atol=1e-6)
    assert np.abs(first - second).max() > 0.1
