"""Choosing features: a genetic algorithm, whale optimisation, mutual information, or the last two fused."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.stats
import tensorflow as tf
from numpy.typing import NDArray
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.repair import Repair
from pymoo.operators.crossover.pntx import SinglePointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.optimize import minimize
from pymoo.problems.functional import FunctionalProblem
from scipy.special import entr, log_softmax
from sklearn.metrics import mutual_info_score

from ..recipe import Features
from ..storage import Arrays

Mask = NDArray[np.bool_]
Fitness = Callable[[Mask], float]

MUTATIONS = 2  # Genes flipped in a child, on average.
LIMIT = 5  # Standard deviations.


def fit(settings: Features, x: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> Arrays:
    """What `selected` needs. Rows of one group are of one lesion."""
    mean, deviation = x.mean(axis=0), x.std(axis=0) + 1e-3
    x = ((x - mean) / deviation).clip(-LIMIT, LIMIT)
    total, count, arrays = x.shape[1], settings.features, {}

    def searched(search: Callable[..., Mask]) -> Mask:
        fitness = discriminant_fitness(x, labels, held_out=groups % 3 == 2)
        return search(fitness, total, count, settings.population, settings.generations, seed)

    if settings.select == "all" or count >= total:
        chosen = np.ones(total, bool)
    elif settings.select == "information":
        chosen = informative(x, labels, count)
    elif settings.select == "fused":
        one, other = searched(whales), informative(x, labels, count)
        chosen, pairs = one | other, -(-count // 2)
        projection = np.zeros((total, 2, pairs), np.float32)
        projection[one, 0], projection[other, 1] = canonical(x[:, one], x[:, other], pairs)
        arrays["projection"] = projection[chosen].reshape(-1, 2 * pairs)
    else:
        chosen = searched(genetic if settings.select == "genetic" else whales)
    return arrays | {
        "chosen": np.flatnonzero(chosen).astype(np.int32),
        "mean": mean[chosen],
        "deviation": deviation[chosen],
    }


def selected(rows: tf.Tensor, arrays: Arrays) -> tf.Tensor:
    if len(arrays["chosen"]) < rows.shape[1]:
        rows = tf.gather(rows, arrays["chosen"], axis=1)
    x = tf.clip_by_value((rows - arrays["mean"]) / arrays["deviation"], -LIMIT, LIMIT)
    return x @ arrays["projection"] if "projection" in arrays else x


def _top(scores: np.ndarray, count: int) -> Mask:
    return np.argsort(np.argsort(-scores, axis=-1), axis=-1) < count


def genetic(fitness: Fitness, total: int, count: int, population: int, generations: int, seed: int) -> Mask:
    """The fittest `count` of `total` features, by tournaments, one-point crossover and mutation."""
    rng = np.random.default_rng(seed)

    class Exactly(Repair):
        def _do(self, problem: Any, genes: np.ndarray, **_: Any) -> Mask:
            """Drop or add genes at random until `count` are on."""
            return _top(genes + rng.random(genes.shape), count)

    algorithm = GA(
        population,
        sampling=_top(rng.random((population, total)), count),
        crossover=SinglePointCrossover(),
        mutation=BitflipMutation(prob_var=MUTATIONS / total),
        repair=Exactly(),
        eliminate_duplicates=False,
    )
    problem = FunctionalProblem(total, lambda genes: -fitness(genes.astype(bool)), xl=0, xu=1, vtype=bool)
    return minimize(problem, algorithm, ("n_gen", generations), seed=seed, copy_algorithm=False).X.astype(
        bool
    )


def whales(fitness: Fitness, total: int, count: int, population: int, generations: int, seed: int) -> Mask:
    """The same by whale optimisation. A whale's place scores each feature, and keeps the top ones."""
    rng = np.random.default_rng(seed)
    places = moved = rng.standard_normal((population, total))
    scores = np.full(population, -np.inf)
    for reach in np.linspace(2, 0, generations):
        found = np.array([fitness(mask) for mask in _top(moved, count)])
        # A whale stays unless its new place is better, which keeps the pod from collapsing early.
        places, scores = np.where((found > scores)[:, None], moved, places), np.maximum(found, scores)
        best = places[scores.argmax()]
        step, pull = reach * rng.uniform(-1, 1, places.shape), rng.uniform(0, 2, places.shape)
        turn, spirals = rng.uniform(-1, 1, (population, 1)), rng.random((population, 1)) < 0.5
        guide = np.where(np.abs(step) < 1, best, places[rng.integers(population, size=population)])
        around = best + np.abs(best - places) * np.exp(turn) * np.cos(2 * np.pi * turn)
        moved = np.where(spirals, around, guide - step * np.abs(pull * guide - places))
        moved = scipy.stats.zscore(moved, axis=1)  # Only the order counts.
    return _top(best, count)


def informative(x: np.ndarray, labels: np.ndarray, count: int) -> Mask:
    """By information on the class. The quarter with the most fuzzy entropy, the vaguest, come last."""
    membership = (x - x.min(axis=0)) / (np.ptp(x, axis=0) + 1e-9)
    entropy = (entr(membership) + entr(1 - membership)).mean(axis=0)
    deciles = (scipy.stats.rankdata(x, "min", axis=0) - 1) * 10 // len(x)
    information = np.array([mutual_info_score(labels, column) for column in deciles.T.astype(int)])
    return _top(information + np.log(labels.max() + 1) * (entropy <= np.quantile(entropy, 0.75)), count)


def canonical(one: np.ndarray, other: np.ndarray, pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """For two sets of standardised columns, the `pairs` directions in which they correlate most."""
    ridge = 0.01 * len(one)
    left, right = (x.T @ x + ridge * np.eye(x.shape[1]) for x in (one, other))
    cross = one.T @ other
    coupling = np.block([[np.zeros_like(left), cross], [cross.T, np.zeros_like(right)]])
    # Regularised CCA is this eigenproblem. scikit-learn's has no ridge, and the two sets share columns.
    _, vectors = scipy.linalg.eigh(coupling, scipy.linalg.block_diag(left, right) / (2 * len(one)))
    top = vectors[:, ::-1][:, :pairs]
    return top[: len(left)], top[len(left) :]


def discriminant_fitness(x: np.ndarray, labels: np.ndarray, held_out: Mask) -> Fitness:
    """The class-balanced log-likelihood of the held-out rows under a linear discriminant of the others.

    The covariance is computed once, so that a subset costs one small solve.
    """
    classes = np.unique(labels[~held_out])
    means = np.array([x[~held_out & (labels == label)].mean(axis=0) for label in classes])
    residuals = x[~held_out] - means[np.searchsorted(classes, labels[~held_out])]
    covariance = residuals.T @ residuals / len(residuals) + 0.05 * np.eye(x.shape[1])
    scored = held_out & np.isin(labels, classes)
    if not scored.any():
        scored = ~held_out
    columns, truth = np.ascontiguousarray(x[scored].T), np.searchsorted(classes, labels[scored])
    weights = 1 / np.bincount(truth)[truth]

    def fitness(mask: Mask) -> float:
        directions = np.linalg.solve(covariance[np.ix_(mask, mask)], means[:, mask].T).T
        logits = directions @ columns[mask] - (directions * means[:, mask]).sum(axis=1, keepdims=True) / 2
        return float(np.average(log_softmax(logits, axis=0)[truth, np.arange(len(truth))], weights=weights))

    return fitness
