import cv2
import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from skimage.color import rgb2lab, rgb2xyz
from skimage.feature import graycomatrix, graycoprops
from sklearn.cross_decomposition import CCA
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skinedge.drawn import lesion
from skinedge_export.features import classifiers, descriptors, filters, measures, selection
from skinedge_export.recipe import Handcrafted

RGB = np.random.default_rng(0).random((2000, 3), np.float32)
COLOURS = tf.concat([RGB, measures.hsv(RGB), measures.lab(tf.constant(RGB))], axis=1).numpy()
SPANS = descriptors._NINE
REGION = np.arange(2000) % 3 == 0
WEIGHTS = (REGION / REGION.sum()).astype(np.float32)[None, None]


def test_hsv_is_opencvs_with_the_hue_turned():
    expected = cv2.cvtColor(RGB[None], cv2.COLOR_RGB2HSV)[0]
    expected[:, 0] = (expected[:, 0] + 180) % 360
    np.testing.assert_allclose(COLOURS[:, 3:6], expected, atol=1e-2)


def test_lab_is_scikit_images():
    np.testing.assert_allclose(COLOURS[:, 6:], rgb2lab(RGB), atol=0.02)


def test_histograms_are_opencvs():
    got = measures.histograms(tf.constant(COLOURS[None]), WEIGHTS, SPANS, 12).numpy().reshape(-1, 12)
    for channel, (low, high) in enumerate(SPANS.values()):
        values = COLOURS[REGION, channel].clip(low + 1e-3, high - 1e-3)
        expected = cv2.calcHist([values], [0], None, [12], [low, high]).ravel()
        np.testing.assert_allclose(got[channel] * REGION.sum(), expected, atol=0.01)


def test_moments_are_scipys():
    values = COLOURS[REGION].astype(float)
    expected = values.mean(axis=0), values.std(axis=0), scipy.stats.skew(values)
    for got, wanted in zip(
        measures.moments(tf.constant(COLOURS[None]), WEIGHTS, SPANS), expected, strict=True
    ):
        np.testing.assert_allclose(got[0, 0], wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("steps", "distance", "angles"),
    [([(0, 1), (1, 0)], 1, [0, np.pi / 2]), ([(3, -3)], 3 * 2**0.5, [3 * np.pi / 4])],
)
def test_texture_is_scikit_images(steps, distance, angles):
    levels = np.asarray(lesion().convert("L").resize((56, 56))) // 16
    counts = graycomatrix(levels, [distance], angles, 16, symmetric=True).sum(axis=3, keepdims=True)
    names = ("contrast", "energy", "correlation", "homogeneity", "entropy")
    expected = [graycoprops(counts, name).item() for name in names]
    np.testing.assert_allclose(
        measures.texture(tf.constant(levels[None], tf.float32), steps)[0], expected, rtol=1e-4
    )


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize(("name", "count"), [("regions", 400), ("colour-texture", 386)])
def test_a_flat_picture_has_finite_features(level, name, count):
    row = descriptors.DESCRIPTORS[name](tf.constant(level, tf.uint8, (1, 224, 224, 3)))
    assert row.shape == (1, count) and np.isfinite(row).all()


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
    got = classifiers.radial_sums(tf.constant(new), classifiers.svm_arrays(machines, x), "svm")
    np.testing.assert_allclose(got, np.transpose([m.decision_function(new) for m in machines]), atol=1e-4)

    mlp = MLPClassifier((9, 7), max_iter=30, random_state=0).fit(x, y)
    got = tf.nn.softmax(classifiers.mlp_logits(tf.constant(new), classifiers.mlp_arrays(mlp)))
    np.testing.assert_allclose(got, mlp.predict_proba(new), atol=1e-5)


def test_the_linear_classifier_and_the_elm_predict_as_scikit_learn():
    for classes in (2, 4):
        x, y = make_classification(200, 12, n_informative=6, n_classes=classes, random_state=0)
        x = x.astype(np.float32)
        linear = LogisticRegression().fit(x, y)
        got = classifiers.CLASSIFIERS["linear"].probabilities(
            tf.constant(x), classifiers.linear_arrays(linear)
        )
        np.testing.assert_allclose(got, linear.predict_proba(x), atol=1e-5)
        hidden = rbf_kernel(x, x[:30], 0.02)
        ridge = Ridge().fit(hidden, np.eye(classes)[y])
        got = classifiers.radial_sums(tf.constant(x), classifiers.elm_arrays(ridge, x[:30], 0.02), "elm")
        np.testing.assert_allclose(got, ridge.predict(hidden), atol=1e-4)


@pytest.mark.parametrize(
    ("select", "least"), [("genetic", 5), ("whale", 4), ("information", 5), ("fused", 5)]
)
def test_a_selection_finds_the_features_that_matter(select, least):
    rng = np.random.default_rng(0)
    x, labels, useful = (
        rng.standard_normal((900, 60), np.float32),
        rng.integers(2, size=900),
        [3, 17, 31, 44, 58],
    )
    x[:, useful] = rng.uniform(0, 2, (900, 5)) + labels[:, None]
    settings = Handcrafted(name="a", select=select, features=5, population=30, generations=40)
    arrays = selection.fit(settings, x, labels, np.arange(900), seed=0)
    assert len(set(arrays["chosen"]) & set(useful)) >= least
    assert selection.selected(tf.constant(x), arrays).shape[1] == (6 if select == "fused" else 5)


def test_canonical_correlations_are_scikit_learns():
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((2000, 2)) * [1, 0.4]
    one, other = (scale(shared @ rng.standard_normal((2, 5)) + rng.standard_normal((2000, 5))) for _ in "12")
    left, right = selection.canonical(one, other, 2)

    def correlations(a, b):
        return np.corrcoef(a.T, b.T).diagonal(2)

    expected = correlations(*CCA(2).fit_transform(one, other))
    np.testing.assert_allclose(correlations(one @ left, other @ right), expected, atol=2e-3)


def test_hsl_xyz_and_cmyk_are_opencvs_scikit_images_and_a_printers():
    np.testing.assert_allclose(
        measures.hsl(RGB)[:, 1:], cv2.cvtColor(RGB[None], cv2.COLOR_RGB2HLS)[0, :, :0:-1], atol=1e-3
    )
    np.testing.assert_allclose(
        measures.xyz(tf.constant(RGB)) * [0.95047, 1, 1.08883], rgb2xyz(RGB), atol=1e-3
    )
    np.testing.assert_allclose(measures.cmyk(tf.constant([0.8, 0.4, 0.2])), [0, 0.5, 0.75, 0.2], atol=1e-6)


PICTURE = np.asarray(lesion(1).resize((224, 224)))
GREY = cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY)


@pytest.mark.parametrize(
    ("name", "picture", "expected"),
    [
        ("grey", PICTURE, np.dstack([GREY] * 3)),
        ("gaussian", PICTURE, cv2.GaussianBlur(PICTURE, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)),
        ("median", PICTURE, cv2.medianBlur(PICTURE, 3)),
        ("equalise", np.dstack([GREY] * 3), np.dstack([cv2.equalizeHist(GREY)] * 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_filter_is_opencvs(name, picture, expected):
    error = np.abs(filters.filtered(tf.constant(picture[None]), [name])[0].numpy() - expected.astype(int))
    assert error.max() <= 1 and error.mean() < 0.01


def test_slopes_and_edges_are_opencvs():
    even = cv2.equalizeHist(GREY)
    x = tf.constant(even[None, ..., None], tf.float32)
    for got, order in zip(filters.slopes(x), [(1, 0), (0, 1)], strict=True):
        expected = cv2.Sobel(even, cv2.CV_32F, *order, borderType=cv2.BORDER_REPLICATE)
        np.testing.assert_array_equal(got[0, ..., 0], expected)
    got, expected = filters.edges(x)[0, ..., 0].numpy() > 0, cv2.Canny(even, *filters.CANNY_LIMITS) > 0
    assert not (got & ~expected).any() and got.sum() > 0.93 * expected.sum()


def test_contrast_moves_pixels_away_from_the_mean():
    two_tones = tf.constant(np.repeat([100, 140], 24).reshape(1, 4, 4, 3), tf.uint8)
    assert np.unique(filters.filtered(two_tones, ["contrast"])).tolist() == [91, 149]  # 20 tanh(20 / 41) = 9
