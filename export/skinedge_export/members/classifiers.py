"""Fitted scikit-learn classifiers as plain arrays, and their predictions in builtin operators."""

import numpy as np
import tensorflow as tf
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

Arrays = dict[str, np.ndarray]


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


def svm_margins(x: tf.Tensor, arrays: Arrays) -> tf.Tensor:
    vectors = arrays["svm.vectors"]
    distances = tf.reduce_sum(x * x, axis=1, keepdims=True) - 2 * (x @ vectors.T) + (vectors**2).sum(axis=1)
    return tf.exp(distances * -arrays["svm.gamma"]) @ arrays["svm.coefficients"] + arrays["svm.intercepts"]


def mlp_arrays(mlp: MLPClassifier) -> Arrays:
    """Of a network with one hidden ReLU layer. For two classes, scikit-learn has one logistic output."""
    (hidden, output), (hidden_bias, output_bias) = mlp.coefs_, mlp.intercepts_
    if mlp.n_outputs_ == 1:
        output, output_bias = output * [0, 1], output_bias * [0, 1]
    arrays = {"hidden": hidden, "hidden_bias": hidden_bias, "output": output, "output_bias": output_bias}
    return {f"mlp.{name}": array.astype(np.float32) for name, array in arrays.items()}


def mlp_logits(x: tf.Tensor, arrays: Arrays) -> tf.Tensor:
    hidden = tf.nn.relu(x @ arrays["mlp.hidden"] + arrays["mlp.hidden_bias"])
    return hidden @ arrays["mlp.output"] + arrays["mlp.output_bias"]
