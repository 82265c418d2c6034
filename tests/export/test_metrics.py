import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics as reference

from skinedge_export.evaluation import metrics


def test_the_measures_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    shares = np.array(
        [rng.multinomial(10, 0.2 + 0.4 * np.eye(3)[label]) / 10 for label in truth]
    )  # With ties.
    labels = shares.argmax(axis=1)
    got = metrics.classification(truth, labels, shares, np.arange(300), list("abc"))
    expected = {
        "accuracy": reference.accuracy_score(truth, labels),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, labels),
        "precision": reference.precision_score(truth, labels, average="macro"),
        "f1": reference.f1_score(truth, labels, average="macro"),
        "auc": reference.roc_auc_score(truth, shares, multi_class="ovr"),
        "geometric_mean": reference.recall_score(truth, labels, average=None).prod() ** (1 / 3),
        "specificity": np.mean([reference.recall_score(truth != c, labels != c) for c in range(3)]),
    }
    for name, value in expected.items():
        assert got[name]["value"] == pytest.approx(value, abs=1e-4)
        assert got[name]["low"] < value < got[name]["high"]
    assert got["confusion"] == reference.confusion_matrix(truth, labels).tolist()


def test_calibration_error_weighs_classes_equally():
    truth, shares = np.array([0, 0, 0, 1]), np.array([[0.8, 0.2]] * 4)
    got = metrics.classification(truth, shares.argmax(axis=1), shares, np.arange(4), list("ab"))
    assert got["calibration_error"]["value"] == pytest.approx(0.8 - 0.5)


def test_more_pictures_of_the_same_lesions_do_not_narrow_an_interval():
    def interval(copies):
        lesions = np.repeat(np.arange(40), copies)
        return metrics.proportion(lesions % 2 == 0, lesions), metrics.auc(lesions % 2 == 0, lesions, lesions)

    assert interval(10) == interval(1)
    assert interval(1)[0]["high"] - interval(1)[0]["low"] == pytest.approx(0.31, abs=0.04)


@pytest.mark.parametrize(("hits", "size"), [(0, 1), (5, 5), (0, 40), (19, 20), (500, 1000)])
def test_a_proportion_has_wilsons_interval(hits, size):
    low, high = binomtest(hits, size).proportion_ci(method="wilson")
    expected = pytest.approx({"value": hits / size, "low": low, "high": high}, abs=1e-4)
    values = np.arange(size) < hits
    assert metrics.proportion(values) == expected
    assert metrics.proportion(values, np.arange(size)) == expected
    assert metrics.proportion(values.repeat(3), np.arange(size).repeat(3)) == expected


def test_sensitivity_and_specificity_count_their_own_pictures():
    malignant, refer = [True] * 4 + [False] * 5, [1, 1, 1, 0, 1, 1, 1, 0, 0]
    assert metrics.sensitivity(malignant, refer)["value"] == 0.75
    assert metrics.specificity(malignant, refer)["value"] == 0.4
    assert metrics.as_text(metrics.sensitivity([False], [True])) == "-"


def test_a_handful_without_a_mistake_is_not_certain():
    truth = np.array([0, 0, 0, 1, 1, 1])
    got = metrics.classification(truth, truth, np.eye(2)[truth], np.arange(6), list("ab"))
    for name in ("accuracy", "balanced_accuracy", "precision", "specificity", "f1", "auc", "geometric_mean"):
        assert got[name]["value"] == got[name]["high"] == 1 and got[name]["low"] < 0.8


def test_predictive_values_follow_bayes_rule():
    sensitivity, specificity = metrics.proportion(np.arange(10) < 9), metrics.proportion(np.arange(10) < 8)
    got = metrics.predictive_values(sensitivity, specificity, 0.1)
    assert got["ppv"]["value"] == pytest.approx(9 / (9 + 18), abs=1e-6)
    assert got["npv"]["value"] == pytest.approx(72 / (72 + 1), abs=1e-6)
    assert all(own["low"] < own["value"] < own["high"] for own in got.values())


def test_the_interval_of_a_calibrated_models_error_holds_its_value_and_zero():
    rng = np.random.default_rng(0)
    first = rng.uniform(size=1000)
    truth = (rng.uniform(size=1000) > first).astype(int)
    got = metrics.calibration_error(truth, np.c_[first, 1 - first], np.arange(1000))
    assert 0 == got["low"] < got["value"] < got["high"] < 0.1


@pytest.mark.parametrize(("cancers", "others", "views"), [(3, 100, 1), (10, 60, 1), (30, 60, 3)])
def test_the_interval_of_an_auc_covers_the_truth(cancers, others, views):
    rng, lesions = np.random.default_rng(0), np.arange(cancers + others).repeat(views)
    covered = []
    for _ in range(200):
        scores = 2 * (lesions < cancers) + rng.normal(size=cancers + others)[lesions]
        got = metrics.auc(lesions < cancers, scores, lesions)
        covered.append(got["low"] <= norm.cdf(2**0.5) <= got["high"] and got["high"] - got["low"] < 0.7)
    assert np.mean(covered) >= 0.92
