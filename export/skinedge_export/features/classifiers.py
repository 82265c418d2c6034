"""Classifiers of features: fitted by scikit-learn, stored as plain arrays, run in builtin operators."""

import warnings
from collections.abc import Callable
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from ..recipe import Features
from ..storage import Arrays

# Of each megabyte that a member may take. The rest is for the MLP, the features' constants and the graph.
FOREST_BYTES = 250_000
SVM_BYTES = 560_000


def _balanced(y: np.ndarray) -> np.ndarray:
    return len(y) / (y.max() + 1) / np.bincount(y)[y]


def _forest(settings: Features, x: np.ndarray, y: np.ndarray, seed: int) -> Arrays:
    leaves = max(2, int(FOREST_BYTES * settings.megabytes) // (settings.trees * 2 * 4 * (5 + y.max())))
    forest = RandomForestClassifier(
        settings.trees, max_leaf_nodes=leaves, max_depth=12, class_weight="balanced", random_state=seed
    )
    return forest_arrays(forest.fit(x, y))


def _svm(settings: Features, x: np.ndarray, y: np.ndarray, seed: int) -> Arrays:
    classes = y.max() + 1
    # The rows are in random order, and the first hold every class.
    few = slice(max(classes, int(SVM_BYTES * settings.megabytes) // (4 * (x.shape[1] + classes + 1))))
    machines = [
        SVC(C=2, gamma=0.7 / x.shape[1], class_weight="balanced").fit(x[few], y[few] == label)
        for label in range(classes)
    ]
    return svm_arrays(machines, x[few])


def _mlp(settings: Features, x: np.ndarray, y: np.ndarray, seed: int) -> Arrays:
    layers = (settings.hidden_units,) * settings.hidden_layers
    mlp = MLPClassifier(layers, alpha=0.5, max_iter=40 + 40_000 // len(x), random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mlp_arrays(mlp.fit(x, y, sample_weight=_balanced(y)))


def _linear(settings: Features, x: np.ndarray, y: np.ndarray, seed: int) -> Arrays:
    model = LogisticRegression(C=3 / x.shape[1], class_weight="balanced", max_iter=200)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return linear_arrays(model.fit(x, y))


def _elm(settings: Features, x: np.ndarray, y: np.ndarray, seed: int) -> Arrays:
    """An extreme learning machine: radial units at random rows, and output weights by least squares."""
    centres = np.random.default_rng(seed).permutation(x)[: settings.hidden_units]
    gamma = 0.5 / x.var(axis=0).sum().clip(1e-6)
    ridge = Ridge(0.3).fit(rbf_kernel(x, centres, gamma), np.eye(y.max() + 1)[y], _balanced(y))
    return elm_arrays(ridge, centres, gamma)


def forest_arrays(forest: RandomForestClassifier) -> Arrays:
    """All trees' nodes in one list. A leaf leads to itself."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])

    def children(side: str) -> np.ndarray:
        return np.concatenate([
            root + np.where(tree.feature < 0, np.arange(tree.node_count), getattr(tree, side))
            for root, tree in zip(roots, trees, strict=True)
        ]).astype(np.int32)  # fmt: skip

    return {
        "forest.roots": roots.astype(np.int32),
        "forest.left": children("children_left"),
        "forest.right": children("children_right"),
        "forest.feature": np.concatenate([tree.feature.clip(0) for tree in trees]).astype(np.int32),
        "forest.threshold": np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
        "forest.value": np.concatenate([tree.value[:, 0] for tree in trees]).astype(np.float32),
        "forest.depth": np.array(max(tree.max_depth for tree in trees)),
    }


def forest_probabilities(x: tf.Tensor, arrays: Arrays) -> tf.Tensor:
    """For one row, (1, features). Every node decides at once; then the trees are walked together."""
    goes_left = tf.gather(x[0], arrays["forest.feature"]) <= arrays["forest.threshold"]
    following = tf.where(goes_left, arrays["forest.left"], arrays["forest.right"])
    nodes = arrays["forest.roots"]
    for _ in range(arrays["forest.depth"]):
        nodes = tf.gather(following, nodes)
    return tf.reduce_mean(tf.gather(arrays["forest.value"], nodes), axis=0, keepdims=True)


def svm_arrays(machines: list[SVC], x: np.ndarray) -> Arrays:
    """One RBF machine for each class against the rest, all fitted on `x` with one `gamma`."""
    coefficients = np.zeros((len(x), len(machines)), np.float32)
    for column, machine in enumerate(machines):
        coefficients[machine.support_, column] = machine.dual_coef_[0]
    used = coefficients.any(axis=1)
    return {
        "svm.vectors": x[used].astype(np.float32),
        "svm.coefficients": coefficients[used],
        "svm.intercepts": np.array([machine.intercept_[0] for machine in machines], np.float32),
        "svm.gamma": np.array(machines[0].gamma, np.float32),
    }


def elm_arrays(ridge: Ridge, centres: np.ndarray, gamma: float) -> Arrays:
    arrays = {
        "vectors": centres,
        "coefficients": ridge.coef_.T,
        "intercepts": ridge.intercept_,
        "gamma": gamma,
    }
    return {f"elm.{name}": np.array(array, np.float32) for name, array in arrays.items()}


def radial_sums(x: tf.Tensor, arrays: Arrays, name: str) -> tf.Tensor:
    """The margins of "svm", or the outputs of "elm"."""
    vectors, gamma = arrays[f"{name}.vectors"], arrays[f"{name}.gamma"]
    distances = tf.reduce_sum(x * x, axis=1, keepdims=True) - 2 * (x @ vectors.T) + (vectors**2).sum(axis=1)
    return tf.exp(distances * -gamma) @ arrays[f"{name}.coefficients"] + arrays[f"{name}.intercepts"]


def _dense(name: str, kernel: np.ndarray, bias: np.ndarray, last: bool) -> Arrays:
    if last and len(bias) == 1:  # For two classes, scikit-learn has one logistic output.
        kernel, bias = kernel * [0, 1], bias * [0, 1]
    return {name: kernel.astype(np.float32), f"{name}_bias": bias.astype(np.float32)}


def linear_arrays(model: LogisticRegression) -> Arrays:
    return _dense("linear", model.coef_.T, model.intercept_, last=True)


def _hidden_name(layer: int) -> str:
    return f"mlp.hidden{layer or ''}"


def mlp_arrays(mlp: MLPClassifier) -> Arrays:
    """Of a network with hidden ReLU layers."""
    *hidden, output = zip(mlp.coefs_, mlp.intercepts_, strict=True)
    arrays = _dense("mlp.output", *output, last=True)
    for layer, (kernel, bias) in enumerate(hidden):
        arrays |= _dense(_hidden_name(layer), kernel, bias, last=False)
    return arrays


def mlp_logits(x: tf.Tensor, arrays: Arrays) -> tf.Tensor:
    for name in takewhile(arrays.__contains__, map(_hidden_name, count())):
        x = tf.nn.relu(x @ arrays[name] + arrays[f"{name}_bias"])
    return x @ arrays["mlp.output"] + arrays["mlp.output_bias"]


class Classifier(NamedTuple):
    fit: Callable[[Features, np.ndarray, np.ndarray, int], Arrays]
    probabilities: Callable[[tf.Tensor, Arrays], tf.Tensor]
    """Only roughly: the member is calibrated later."""


CLASSIFIERS = {
    "forest": Classifier(_forest, forest_probabilities),
    "svm": Classifier(_svm, lambda x, arrays: tf.nn.softmax(2 * radial_sums(x, arrays, "svm"))),
    "mlp": Classifier(_mlp, lambda x, arrays: tf.nn.softmax(mlp_logits(x, arrays))),
    "linear": Classifier(
        _linear, lambda x, arrays: tf.nn.softmax(x @ arrays["linear"] + arrays["linear_bias"])
    ),
    "elm": Classifier(_elm, lambda x, arrays: tf.nn.softmax(6 * radial_sums(x, arrays, "elm"))),
}
