"""The handcrafted voter: selected colour and texture features, judged by a forest, an SVM and an MLP."""

import warnings
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from tqdm import tqdm

from ..data import augment
from ..recipe import Handcrafted
from ..storage import Record
from . import classifiers, genetic
from .features import features
from .job import Job
from .network import batches, traced

MOST_ROWS = 16_000
# Of the member's 1 MB. The rest is the MLP, the features' constants and the graph itself.
FOREST_BYTES = 250_000
SVM_BYTES = 560_000


def train(settings: Handcrafted, job: Job) -> Record:
    rng = np.random.default_rng(job.seed)
    labels = job.train.labels
    drawn = rng.choice(len(labels), min(4 * len(labels), MOST_ROWS), p=job.train.chances(0.8))
    rows = np.concatenate([np.unique(labels, return_index=True)[1], drawn])  # No class may be missed.
    extract = traced(features)

    def varied(index: int) -> np.ndarray:
        return augment.process(augment.light(augment.view(job.train[index], rng), rng, 0.5), rng)

    chunks = tqdm(np.array_split(rows, -(-len(rows) // 16)), settings.name, unit="batch")
    x = np.concatenate([extract(np.array([varied(index) for index in chunk])) for chunk in chunks])
    groups = np.unique([job.train.samples[index].group for index in rows], return_inverse=True)[1]
    arrays = fit(settings, x, labels[rows], groups, job.seed)

    judge = tf.function(lambda row: _judge(row, arrays), autograph=False)
    logits = [judge(row[None])[0] for batch in batches(job.validation) for row in extract(batch)]
    return Record(arrays | {"validation": np.array(logits, np.float32).reshape(-1, job.classes)})


def fit(
    settings: Handcrafted, x: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    mean, deviation = x.mean(axis=0), x.std(axis=0) + 1e-3
    x = ((x - mean) / deviation).clip(-5, 5)
    fitness = genetic.discriminant_fitness(x, y, held_out=groups % 3 == 2)
    chosen = genetic.select(
        fitness, x.shape[1], settings.features, settings.population, settings.generations, seed
    )
    x, classes = x[:, chosen], y.max() + 1

    leaves = max(2, FOREST_BYTES // (settings.trees * 2 * 4 * (4 + classes)))
    forest = RandomForestClassifier(
        settings.trees, max_leaf_nodes=leaves, max_depth=12, class_weight="balanced", random_state=seed
    ).fit(x, y)
    # The rows are in random order, and the first hold every class.
    few = slice(max(classes, SVM_BYTES // (4 * (len(chosen) + classes + 1))))
    machines = [
        SVC(C=2, gamma=0.7 / len(chosen), class_weight="balanced").fit(x[few], y[few] == label)
        for label in range(classes)
    ]
    mlp = MLPClassifier(
        (settings.hidden_units,), alpha=0.5, max_iter=40 + 40_000 // len(x), random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp.fit(x, y, sample_weight=len(y) / classes / np.bincount(y)[y])
    return {
        "chosen": chosen.astype(np.int32),
        "mean": mean[chosen],
        "deviation": deviation[chosen],
        **classifiers.forest_arrays(forest),
        **classifiers.svm_arrays(machines, x[few]),
        **classifiers.mlp_arrays(mlp),
    }


def graph(settings: Handcrafted, record: Record, int8: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    return lambda picture: _judge(features(picture), record.arrays)


def _judge(row: tf.Tensor, arrays: dict[str, np.ndarray]) -> tf.Tensor:
    """The three vote with their probabilities: a count of three votes could not be calibrated."""
    x = tf.clip_by_value(
        (tf.gather(row, arrays["chosen"], axis=1) - arrays["mean"]) / arrays["deviation"], -5, 5
    )
    total = (
        classifiers.forest_probabilities(x, arrays)
        + tf.nn.softmax(2 * classifiers.svm_margins(x, arrays))
        + tf.nn.softmax(classifiers.mlp_logits(x, arrays))
    )
    return tf.math.log(total / 3 + 1e-4)
