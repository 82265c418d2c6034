import cv2
import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from skimage.color import rgb2lab
from skimage.feature import graycomatrix, graycoprops
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from skinedge.drawn import lesion
from skinedge_export.members import classifiers, features, genetic

RGB = np.random.default_rng(0).random((2000, 3), np.float32)
COLOURS = tf.concat([RGB, features.hsv(RGB), features.lab(tf.constant(RGB))], axis=1).numpy()
REGION = np.arange(2000) % 3 == 0
WEIGHTS = (REGION / REGION.sum()).astype(np.float32)[None, None]


def test_hsv_is_opencvs_with_the_hue_turned():
    expected = cv2.cvtColor(RGB[None], cv2.COLOR_RGB2HSV)[0]
    expected[:, 0] = (expected[:, 0] + 180) % 360
    np.testing.assert_allclose(COLOURS[:, 3:6], expected, atol=1e-2)


def test_lab_is_scikit_images():
    np.testing.assert_allclose(COLOURS[:, 6:], rgb2lab(RGB), atol=0.02)


def test_histograms_are_opencvs():
    got = features.histograms(tf.constant(COLOURS[None]), WEIGHTS).numpy().reshape(-1, features.BINS)
    for channel, (low, high) in enumerate(features.CHANNELS.values()):
        values = COLOURS[REGION, channel].clip(low + 1e-3, high - 1e-3)
        expected = cv2.calcHist([values], [0], None, [features.BINS], [low, high]).ravel()
        np.testing.assert_allclose(got[channel] * REGION.sum(), expected, atol=0.01)


def test_moments_are_scipys():
    values = COLOURS[REGION].astype(float)
    expected = values.mean(axis=0), values.std(axis=0), scipy.stats.skew(values)
    for got, wanted in zip(features.moments(tf.constant(COLOURS[None]), WEIGHTS), expected, strict=True):
        np.testing.assert_allclose(got[0, 0], wanted, rtol=1e-3, atol=1e-3)


def test_texture_is_scikit_images():
    levels = np.asarray(lesion().convert("L").resize((56, 56))) // 16
    counts = graycomatrix(levels, [1], [0, np.pi / 2], 16, symmetric=True).sum(axis=3, keepdims=True)
    names = ("contrast", "energy", "correlation", "homogeneity", "entropy")
    expected = [graycoprops(counts, name).item() for name in names]
    np.testing.assert_allclose(
        features.texture(tf.constant(levels[None], tf.float32))[0], expected, rtol=1e-4
    )


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_picture_has_finite_features(level):
    assert np.isfinite(features.features(tf.constant(level, tf.uint8, (1, 224, 224, 3)))).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_the_graphs_predict_as_scikit_learn(classes):
    x, y = make_classification(240, 12, n_informative=6, n_classes=classes, random_state=0)
    x, new, y = x[:200].astype(np.float32), x[200:].astype(np.float32), y[:200]

    forest = RandomForestClassifier(7, max_leaf_nodes=20, random_state=0).fit(x, y)
    arrays = classifiers.forest_arrays(forest)
    got = [classifiers.forest_probabilities(tf.constant(row[None]), arrays)[0] for row in new]
    np.testing.assert_allclose(got, forest.predict_proba(new), atol=1e-6)

    machines = [SVC(gamma=0.05).fit(x, y == label) for label in range(classes)]
    got = classifiers.svm_margins(tf.constant(new), classifiers.svm_arrays(machines, x))
    np.testing.assert_allclose(got, np.transpose([m.decision_function(new) for m in machines]), atol=1e-4)

    mlp = MLPClassifier((9,), max_iter=30, random_state=0).fit(x, y)
    got = tf.nn.softmax(classifiers.mlp_logits(tf.constant(new), classifiers.mlp_arrays(mlp)))
    np.testing.assert_allclose(got, mlp.predict_proba(new), atol=1e-5)


def test_the_genetic_search_finds_the_features_that_matter():
    rng = np.random.default_rng(0)
    x, labels, useful = rng.standard_normal((900, 60)), rng.integers(2, size=900), [3, 17, 31, 44, 58]
    x[:, useful] += labels[:, None]
    fitness = genetic.discriminant_fitness(x, labels, np.arange(900) % 3 == 0)
    assert genetic.select(fitness, 60, 5, population=30, generations=40, seed=0).tolist() == useful
