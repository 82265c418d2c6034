import numpy as np
import pytest

from skinedge_export.training import calibration as tuning


def test_the_threshold_keeps_its_sensitivity_on_new_lesions():
    rng = np.random.default_rng(0)
    # Scores are uniform, so a threshold is itself the share that it misses.
    missed = np.array([tuning.threshold(rng.random(200), 200) for _ in range(400)])
    assert np.mean(missed <= 0.05) >= 0.8
    assert missed.mean() > 0.03


def test_too_few_lesions_refer_everything_however_many_pictures():
    assert tuning.threshold(np.full(500, 0.9), lesions=31) == 0
    assert tuning.threshold(np.full(500, 0.9), lesions=32) == 0.9


def test_calibration_undoes_overconfidence_and_a_prior_and_discounts_noise():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 6000, p=[0.8, 0.15, 0.05])
    honest = 1.5 * (1.5 * np.eye(3)[labels] + rng.standard_normal((6000, 3)))  # The true log-likelihoods.
    logits = np.stack([2 * honest + [1, 0, -1], rng.standard_normal((6000, 3))], axis=1)
    scales, biases, weights = tuning.calibrate(logits, labels)
    assert scales[0, 0] == pytest.approx(0.5, abs=0.08)
    assert biases[0] == pytest.approx([-0.5, 0, 0.5], abs=0.15)
    assert weights[0] > 0.9


def test_no_validation_pictures_leave_members_as_they_are_and_refer_everything():
    nothing = np.empty(0, int)
    tuned = tuning.tune(
        {"a": np.empty((0, 2)), "b": np.empty((0, 2))}, nothing, nothing, np.array([True, False])
    )
    assert tuned.thresholds == {"a": 0, "b": 0, "a,b": 0}
    assert tuned.members["a"] == tuning.Calibration(1, [0, 0], 0.5)
